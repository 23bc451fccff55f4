import io
import json

import pytest

from tests.sources.litellm_samples import (
    KEY_HASH,
    QUESTION,
    SPAN,
    failure,
    payload,
    tool_call,
    without_usage,
)
from tests.sources.span_samples import START, export, span
from tests.support.engine import apply_event
from wastewatch.pricing.pricer import Pricer
from wastewatch.schemas.codec import encode_event
from wastewatch.schemas.event import Usage
from wastewatch.services.scanner import scan
from wastewatch.sources.files.reader import read_file
from wastewatch.sources.litellm import read_payload
from wastewatch.sources.otlp import read_traces
from wastewatch.sources.settings import CaptureSettings
from wastewatch.streams.engine.engine import Engine
from wastewatch.streams.engine.settings import EngineSettings
from wastewatch.streams.engine.state import State

COUNTS = Usage(6500, 34, 5000, 300, 200)
TAGS = {"team": "search", "key": KEY_HASH[:12], "customer": "acme"}
REDACTED = [{"role": "user", "content": "redacted-by-litellm"}]


def read(fields, **settings):
    return read_payload(fields, CaptureSettings(**settings))


def cost(event):
    return float(Pricer(EngineSettings()).price_as(event, event.model).total)


def paged(payloads):
    engine, state = Engine(EngineSettings()), State()
    found = [each for fields in payloads for each in apply_event(engine, state, read(fields))]
    return {each.rule for each in found if each.severity != "info"}


def test_a_call_has_its_real_model_usage_owner_and_reply():
    event = read(payload())
    assert (event.execution_id, event.id, event.tags, event.api) == ("ticket-42", "chatcmpl-0", TAGS, "litellm")
    assert (event.provider, event.model, event.usage, cost(event)) == (
        "anthropic",
        "claude-sonnet-4-6",
        COUNTS,
        0.007185,
    )
    assert (event.timestamp, event.duration_seconds, event.tools.count) == (START, 2, 1)
    assert (event.prompt.text, [call.name for call in event.tool_calls]) == ("Where is my parcel?", ["track"])
    assert read(payload(session_id="session-1")).execution_id == "session-1"


@pytest.mark.parametrize(
    ("fields", "provider", "model"),
    [
        ({"model": "openai/gpt-4o", "response": {"model": "gpt-4o-2024-05-13"}}, "openai", "gpt-4o-2024-05-13"),
        ({"model": "azure/east-1", "model_map_information": {"model_map_key": "azure/gpt-4o"}}, "azure", "gpt-4o"),
        ({"model": "bedrock/us.amazon.nova-pro-v1:0", "response": {"model": "nova"}}, "aws", "us.amazon.nova-pro-v1:0"),
        ({"model": "openai/deepseek-chat", "api_base": "https://api.deepseek.com/v1"}, "deepseek", "deepseek-chat"),
        ({"model": "vertex_ai/gemini-2.5-pro"}, "google", "gemini-2.5-pro"),
    ],
)
def test_the_model_is_the_one_that_is_billed(fields, provider, model):
    event = read(payload(custom_llm_provider=fields["model"].partition("/")[0], **fields))
    assert (event.provider, event.model) == (provider, model)


STEPS = {
    "acompletion": lambda n: [
        {"role": "assistant", "tool_calls": [tool_call(n)]},
        {"role": "tool", "tool_call_id": f"call_{n}", "content": "no such parcel"},
    ],
    "anthropic_messages": lambda n: [
        {"role": "assistant", "content": [{"type": "tool_use", "id": f"call_{n}", "name": "track", "input": {}}]},
        {"role": "user", "content": [{"type": "tool_result", "tool_use_id": f"call_{n}", "content": "no such parcel"}]},
    ],
    "aresponses": lambda n: [
        {"type": "function_call", "call_id": f"call_{n}", "name": "track", "arguments": "{}"},
        {"type": "function_call_output", "call_id": f"call_{n}", "output": "no such parcel"},
    ],
}


@pytest.mark.parametrize("call_type", STEPS)
def test_a_loop_pages_through_each_chat_api(call_type):
    histories = [QUESTION + [message for n in range(count) for message in STEPS[call_type](n)] for count in range(8)]
    calls = [payload(n, call_type=call_type, messages=messages) for n, messages in enumerate(histories)]
    assert (read(calls[2]).usage, [result.call_id for result in read(calls[2]).tool_results]) == (COUNTS, ["call_1"])
    assert "tool_loop" in paged(calls)


def test_requests_whose_text_is_not_logged_are_not_taken_for_repeats():
    picture = {"type": "image_url", "image_url": {"url": "data:image/png;base64,[base64_data truncated: 1.2MB]"}}
    answer = {"choices": [{"message": {"content": "A cat."}}]}
    assert "loops" in paged([payload(n, response=answer) for n in range(8)])
    assert paged([payload(n, messages=REDACTED) for n in range(8)]) == set()
    pictures = [{"role": "user", "content": [picture]}]
    assert paged([payload(n, messages=pictures, response=answer) for n in range(8)]) == set()
    sizes = [{"usage_object": {"prompt_tokens": 100 + n, "completion_tokens": 5}} for n in range(8)]
    assert (
        paged([payload(n, size, call_type="anthropic_messages", response=answer) for n, size in enumerate(sizes)])
        == set()
    )
    assert read(payload(messages=REDACTED)).usage == COUNTS


def test_a_messages_call_says_when_its_system_prompt_may_be_missing():
    with_system = [{"role": "system", "content": "Be brief."}, *QUESTION]
    assert read(payload(call_type="anthropic_messages")).cache_miss_reason == "system_not_logged"
    assert read(payload(call_type="anthropic_messages", messages=with_system)).cache_miss_reason == ""
    assert read(payload()).cache_miss_reason == ""


def test_other_kinds_of_call():
    eight = {"usage_object": {"prompt_tokens": 8, "completion_tokens": 0, "total_tokens": 8}}
    texts = [{"role": "user", "content": text} for text in ("a", "b")]
    embedding = read(payload(0, eight, call_type="aembedding", messages=texts, response={"data": []}))
    assert (embedding.kind, embedding.usage, len(embedding.inputs)) == ("embedding", Usage(8, 0), 2)
    speech = read(without_usage(call_type="aspeech"))
    assert (speech.kind, speech.usage.characters) == ("speech", len("Where is my parcel?"))
    billed = {"meta": {"billed_units": {"search_units": 1}}}
    rerank = read(without_usage(call_type="arerank", response=billed))
    assert (rerank.kind, rerank.usage.rerank_searches, rerank.request_hash) == ("rerank", 1, "")
    video = read(without_usage(call_type="avideo_generation", response_cost=0.4))
    assert (video.kind, video.usage, video.reported_cost_usd) == ("other", None, 0.4)
    assert read(payload(call_type="aget_responses", response_cost=0)) is None


def test_a_hit_in_the_proxys_cache_is_a_free_call_of_its_own():
    first, hit = read(payload()), read(payload(cache_hit=True, litellm_call_id="request-1"))
    assert (cost(hit), hit.usage, hit.id != first.id) == (0, Usage(0, 0), True)


def test_a_failure_does_not_hide_the_fallback_that_shares_its_id():
    failed, fallback = read(failure()), read(payload(id="request-0"))
    assert (failed.status, failed.error, failed.usage, failed.id != fallback.id) == (429, "RateLimitError", None, True)


@pytest.mark.parametrize("secret", ["sk-live-0123456789", "no-usual-prefix", "ab" * 32])
def test_a_refused_key_is_never_a_tag(secret):
    event = read(failure(model_id="", metadata={"user_api_key_hash": secret}))
    assert "key" not in event.tags
    assert secret[:12].encode() not in encode_event(event)


def test_a_requests_tags_are_kept_but_not_its_secrets_nor_its_word_for_the_team():
    listed = ["feature: search", "beta", "team:other", "x-api-key: 12345", "note:sk-live-0123456789", None, "a" * 99]
    tags = read(payload(0, {"user_api_key_alias": "nightly"}, request_tags=listed)).tags
    assert tags == TAGS | {"key": "nightly", "feature": "search", "beta": "true", "a" * 64: "true"}
    crowded = read(payload(request_tags=[f"tag-{n}" for n in range(99)])).tags
    assert (len(crowded), crowded.items() >= TAGS.items()) == (32, True)


def test_a_person_is_named_only_when_a_setting_asks():
    fields = payload(end_user="customer@example.com")
    assert not any(text in encode_event(read(fields)) for text in (b"example.com", b"account-7"))
    assert read(fields).tags["customer"] != read(payload(end_user="other@example.com")).tags["customer"]
    assert read(fields, user_tag="id").tags["user"] == "account-7"
    assert (
        read(fields, user_tag="email").tags.items()
        >= {"user": "someone@example.com", "customer": fields["end_user"]}.items()
    )
    assert "customer" not in read(payload(end_user='{"device_id":"7","account_uuid":"8"}')).tags


@pytest.mark.parametrize(
    "write", [json.dumps, lambda items: json.dumps(items, indent=2), lambda items: "\n".join(map(json.dumps, items))]
)
def test_saved_payloads_are_a_file_format_and_count_once(write):
    data = write([payload(0), payload(1, startTime=None), payload(2), payload(0)]).encode()
    items = list(read_file(io.BytesIO(data), "saved.json", CaptureSettings()))
    assert [getattr(item, "id", None) for item in items] == ["chatcmpl-0", None, "chatcmpl-2", "chatcmpl-0"]
    assert items[1].reason.endswith("startTime is missing")
    assert [row["calls"] for row in scan(items, EngineSettings()).executions] == [2]


def from_span(**changes):
    body = json.dumps(export(span(SPAN | changes))).encode()
    [event] = read_traces(body, protobuf=False, settings=CaptureSettings())
    return event


def test_a_span_has_what_its_payload_has():
    event = from_span()
    assert (event.execution_id, event.id, event.tags) == ("ticket-42", "chatcmpl-0", TAGS | {"beta": "true"})
    assert (event.provider, event.model, event.usage) == ("anthropic", "claude-sonnet-4-6", COUNTS)
    assert [call.name for call in event.tool_calls] == ["track", "refund"]


def test_a_span_may_be_a_cache_hit_redacted_or_oddly_printed():
    assert cost(from_span(hidden_params=json.dumps({"cache_key": "c3bf", "response_cost": 0.0}))) == 0
    hidden = json.dumps([{"role": "user", "parts": [{"type": "text", "content": "redacted-by-litellm"}]}])
    assert from_span(**{"gen_ai.input.messages": hidden}).request_hash == ""
    for odd in ("{'a': Usage(b=1)}", "{" + "(" * 5000, "{[]: 1}", "{'a': 1e999, 2: {3}}"):
        assert from_span(**{"metadata.usage_object": odd}).usage == Usage(6500, 34, cache_unknown=True)


def test_empty_replies_and_requests_that_are_too_large_are_marked():
    empty = {"choices": [{"message": {"content": None, "tool_calls": None}}]}
    calls = [payload(response=empty), payload(), payload(response=empty, messages=REDACTED), payload(response={})]
    assert [read(fields).empty_reply for fields in calls] == [True, False, False, False]
    error = {"error_code": "429", "error_message": "Request too large for gpt-4o"}
    assert [read(fields).too_large for fields in (failure(error_information=error), failure())] == [True, False]
