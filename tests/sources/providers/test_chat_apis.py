import json

import pytest

from tests.sources.wire_samples import (
    BEDROCK,
    CHATS,
    GEMINI,
    OPENAI,
    PICTURE,
    QUESTION,
    RESULT,
    SYSTEM,
    call,
    read,
    sse,
    user,
)
from wastewatch.schemas.event import Prompt, Usage
from wastewatch.schemas.hashes import digest

ANTHROPIC = "https://api.anthropic.com/v1/messages"
CHAT = f"{OPENAI}/chat/completions"


def usage_of(url, response):
    return read(call(url, {"model": "m"}, response)).usage


@pytest.mark.parametrize("name", CHATS)
def test_every_api_tells_the_same_story(name):
    event = read(CHATS[name])

    assert (event.api, event.kind, event.succeeded, event.answered) == (name.split("/")[0], "chat", True, False)
    assert (event.usage.input_tokens, event.usage.output_tokens) == (1000, 50)
    assert event.usage.cache_read_tokens == (0 if "cohere" in name else 600)
    assert event.prompt == Prompt(text=QUESTION, hash=digest(QUESTION), length=len(QUESTION))
    assert (event.system_hash, event.keywords) == (digest(SYSTEM), ["yes or no"])
    assert [(use.name, use.arguments) for use in event.tool_calls] == [("weather", '{"city": "Bergen", "days": 2}')]
    assert [(result.hash, result.length) for result in event.tool_results] == [(digest(RESULT), len(RESULT))]
    assert (event.tools.count, event.tools.largest[0].name) == (1, "weather")
    pictures = [] if "v1" in name else [(digest(PICTURE), True)]
    assert [(image.hash, image.in_history) for image in event.images] == pictures


@pytest.mark.parametrize("name", [name for name in CHATS if name.endswith(("/stream", "/array"))])
def test_a_streamed_call_is_the_same_event_as_a_whole_one(name):
    assert read(CHATS[name] | {"id": "a"}) == read(CHATS[name.split("/")[0]] | {"id": "a"})


@pytest.mark.parametrize("name", [name for name in CHATS if isinstance(CHATS[name]["response"], str)])
def test_a_stream_cut_anywhere_is_still_a_call(name):
    text = CHATS[name]["response"]
    for end in range(0, len(text), 13):
        event = read(CHATS[name] | {"response": text[:end]})
        assert event.prompt.text == QUESTION
        assert event.usage is None or event.usage.input_tokens == 1000


@pytest.mark.parametrize(
    "change",
    [
        lambda text: text.replace("\n", "\r\n"),
        lambda text: text.replace("\n\n", "\n"),
        lambda text: text.replace("data: ", "event: chunk\ndata:"),
        lambda text: ": keep-alive\n\n" + text.rstrip(),
        lambda text: text.replace(', "model"', ',\ndata: "model"'),
        lambda text: [json.loads(line[6:]) for line in text.split("\n\n")[:-2]],
    ],
)
def test_an_event_stream_reads_the_same_however_it_was_saved(change):
    line = CHATS["openai.chat/stream"]
    assert read(line | {"response": change(line["response"])}) == read(line)


def test_a_cut_gemini_array_keeps_the_chunks_that_arrived():
    line = CHATS["gemini.generate/array"]
    assert read(line | {"response": line["response"][:-20]}).usage.input_tokens == 1000


def test_a_chat_stream_without_usage_is_unknown_not_zero():
    event = read(call(CHAT, {}, sse({"choices": [{"delta": {"content": "Hello"}}]})))
    assert (event.usage, event.answered) == (None, True)


def test_parallel_streamed_calls_are_kept_apart_by_index_or_by_id():
    def piece(index, arguments, **start):
        function = {"arguments": arguments} | ({"name": "f"} if start else {})
        return {"choices": [{"delta": {"tool_calls": [{"index": index, "function": function, **start}]}}]}

    by_index = sse(piece(0, "[", id="a"), piece(1, "[", id="b"), piece(0, "1]"), piece(1, "2]"))
    by_id = sse(piece(0, "[1]", id="a"), piece(0, "[2]", id="b"))
    for stream in (by_index, by_id):
        assert [(use.id, use.arguments) for use in read(call(CHAT, {}, stream)).tool_calls] == [
            ("a", "[1]"),
            ("b", "[2]"),
        ]


@pytest.mark.parametrize(
    ("host", "counts", "expected"),
    [
        ("api.deepseek.com", {"prompt_cache_hit_tokens": 60}, {"cache_read_tokens": 60}),
        ("api.mistral.ai", {"num_cached_tokens": 60}, {"cache_read_tokens": 60}),
        (
            "litellm.internal",
            {"prompt_tokens_details": {"cached_tokens": 60}, "cache_read_input_tokens": 60}
            | {"cache_creation_input_tokens": 30},
            {"cache_read_tokens": 60, "cache_write_tokens": 30},
        ),
        ("gateway.internal", {"cache_read_input_tokens": 900}, {"input_tokens": 1000, "cache_read_tokens": 900}),
        (
            "openrouter.ai",
            {"prompt_tokens_details": {"cached_tokens": 90, "cache_write_tokens": 90}},
            {"cache_read_tokens": 90, "cache_write_tokens": 10},
        ),
        (
            "api.openai.com",
            {"total_tokens": 110, "completion_tokens_details": {"reasoning_tokens": 8}},
            {"reasoning_tokens": 8},
        ),
        (
            "api.x.ai",
            {"total_tokens": 118, "completion_tokens_details": {"reasoning_tokens": 8}},
            {"output_tokens": 18, "reasoning_tokens": 8},
        ),
        ("generativelanguage.googleapis.com", {"total_tokens": 118}, {"output_tokens": 18, "reasoning_tokens": 8}),
        (
            "api.mistral.ai",
            {"total_tokens": 150, "prompt_tokens_details": {"audio_tokens": 40}},
            {"input_tokens": 140, "input_audio_tokens": 40},
        ),
    ],
)
def test_hosts_that_copy_openai_get_one_meaning_for_tokens(host, counts, expected):
    usage = usage_of(
        f"https://{host}/chat/completions", {"usage": {"prompt_tokens": 100, "completion_tokens": 10} | counts}
    )
    usual = {"input_tokens": 100, "output_tokens": 10, "cache_unknown": "cache_read_tokens" not in expected}
    assert usage == Usage(**usual | expected)


def test_anthropic_compaction_is_added_to_the_totals():
    answer = {"input_tokens": 200, "output_tokens": 5}
    compaction = {"type": "compaction", "input_tokens": 100, "cache_creation_input_tokens": 5000, "output_tokens": 130}
    usage = usage_of(ANTHROPIC, {"usage": answer | {"iterations": [compaction, answer | {"type": "message"}]}})
    assert usage == Usage(input_tokens=5300, output_tokens=135, cache_write_tokens=5000)


def test_an_anthropic_stream_keeps_the_hour_split_and_overwrites_counts():
    start = {"input_tokens": 5, "cache_creation_input_tokens": 90, "output_tokens": 1}
    stream = sse(
        {"message": {"usage": start | {"cache_creation": {"ephemeral_1h_input_tokens": 70}}}},
        {"usage": {"input_tokens": None, "output_tokens": 20}},
        {"usage": start | {"output_tokens": 40}},
    )
    expected = Usage(input_tokens=95, output_tokens=40, cache_write_tokens=90, cache_write_1h_tokens=70)
    assert usage_of(ANTHROPIC, stream) == expected


@pytest.mark.parametrize(("answer", "total"), [(20, 130), (90, 130)])
def test_gemini_thoughts_count_once_whether_or_not_the_answer_includes_them(answer, total):
    counts = {"promptTokenCount": 10, "toolUsePromptTokenCount": 30, "thoughtsTokenCount": 70}
    counts |= {"candidatesTokenCount": answer, "totalTokenCount": total}
    usage = usage_of(f"{GEMINI}/m:generateContent", {"usageMetadata": counts})
    assert usage == Usage(input_tokens=40, output_tokens=90, reasoning_tokens=70)


def test_the_last_usage_of_a_gemini_stream_replaces_the_earlier_ones():
    counts = [
        {"promptTokenCount": 9, "candidatesTokenCount": 21},
        {"promptTokenCount": 87, "thoughtsTokenCount": 78},
        {},
    ]
    usage = usage_of(f"{GEMINI}/m:streamGenerateContent", sse(*({"usageMetadata": item} for item in counts)))
    assert (usage.input_tokens, usage.output_tokens) == (87, 78)


def test_tools_that_the_provider_runs_are_billed_but_are_no_tool_calls():
    output = [{"type": "web_search_call", "action": {"type": action}} for action in ("search", "open_page", "search")]
    output.append({"type": "message", "content": [{"type": "output_text", "text": "Rain."}]})
    event = read(call(f"{OPENAI}/responses", {"input": "Weather?"}, {"output": output, "usage": {"input_tokens": 9}}))
    assert (event.usage.web_searches, event.tool_calls, event.answered) == (2, [], True)


def test_saying_yes_again_in_a_stored_conversation_is_another_request():
    request = {"conversation": "conv_1", "input": "yes"}
    events = [read(call(f"{OPENAI}/responses", request, {"usage": {"input_tokens": size}})) for size in (100, 200)]
    assert events[0].request_hash != events[1].request_hash


@pytest.mark.parametrize(
    ("url", "status", "response", "code"),
    [
        (
            CHAT,
            429,
            {"error": {"type": "tokens", "code": "rate_limit_exceeded", "message": QUESTION}},
            "rate_limit_exceeded",
        ),
        (CHAT, 502, "<html>Bad gateway</html>", "http_502"),
        (CHAT, 400, {"error": QUESTION}, "http_400"),
        (CHAT, 200, sse({"error": {"code": 503, "message": QUESTION}}), "503"),
        (ANTHROPIC, 200, sse({"type": "error", "error": {"type": "overloaded_error"}}), "overloaded_error"),
        (f"{OPENAI}/responses", 200, sse({"type": "error", "code": "server_error"}), "server_error"),
        (f"{OPENAI}/responses", 200, sse({"response": {"status": "failed", "error": {"code": "x"}}}), "x"),
        (f"{GEMINI}/m:streamGenerateContent", 429, [{"error": {"code": 429, "status": "EXHAUSTED"}}], "EXHAUSTED"),
        (f"{BEDROCK}/converse-stream", 200, [{"throttlingException": {"message": QUESTION}}], "throttlingException"),
        ("https://api.cohere.com/v2/chat", 200, {"finish_reason": "ERROR"}, "ERROR"),
    ],
)
def test_a_failure_keeps_its_code_and_never_its_message(url, status, response, code):
    event = read(call(url, {"messages": [user("Hi")]}, response, status))
    assert (event.error, event.succeeded, event.usage, event.answered) == (code, False, None, False)


@pytest.mark.parametrize(("name", "key"), [("openai.chat", "choices"), ("gemini", "candidates")])
def test_a_reply_whose_index_was_logged_as_text_keeps_its_tool_calls(name, key):
    line = next(line for known, line in CHATS.items() if known.startswith(name) and isinstance(line["response"], dict))
    response = line["response"] | {key: [line["response"][key][0] | {"index": "0"}]}
    assert [use.name for use in read(line | {"response": response}).tool_calls] == ["weather"]
