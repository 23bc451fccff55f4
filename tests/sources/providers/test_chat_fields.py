import json
import tracemalloc

import pytest

from tests.sources.wire_samples import chat, read, user
from tests.support.spoiling import spoiled
from wastewatch.schemas.codec import encode_event
from wastewatch.schemas.event import MAX_EVENT_BYTES
from wastewatch.schemas.hashes import digest
from wastewatch.sources.providers.texts import said_hash


def assistant(content=None):
    return {"role": "assistant", "content": content}


def result(content, call_id="c1"):
    return {"role": "tool", "tool_call_id": call_id, "content": content}


def using(line, *arguments, name="edit"):
    calls = [{"id": name, "function": {"name": name, "arguments": text}} for text in arguments]
    line["response"]["choices"][0]["message"]["tool_calls"] = calls
    return line


def test_key_order_streaming_and_metadata_do_not_make_another_request():
    plain = read(chat([user("Hi")], seed=1))
    dressed = chat([{"content": "Hi", "role": "user"}], stream=True, user="u7", metadata={"try": 2}, seed=1)
    assert read(dressed).request_hash == plain.request_hash


@pytest.mark.parametrize("change", [{"seed": 2}, {"temperature": 0.5}, {"model": "gpt-5"}, {"tools": [{"name": "f"}]}])
def test_any_other_part_of_the_body_does(change):
    first, second = read(chat([user("Hi")])), read(chat([user("Hi")], **change))
    assert first.request_hash != second.request_hash
    assert first.stable_hash != second.stable_hash


def test_drift_anywhere_changes_the_request_but_not_its_stable_hash():
    def attempt(n, task="Summarise the report."):
        system = {"role": "system", "content": f"It is 2026-06-23T14:2{n}:01Z. Be brief."}
        return read(chat([system, assistant(), result("ok", f"call_{n}"), user(f"Step {n}: {task}")]))

    first, second = attempt(1), attempt(2)
    assert first.request_hash != second.request_hash
    assert (first.stable_hash, first.system_hash, first.prompt) == (
        second.stable_hash,
        second.system_hash,
        second.prompt,
    )
    assert attempt(1, "Translate the report.").stable_hash != first.stable_hash


def test_the_prompt_is_the_last_user_text_cut_to_the_setting():
    text = "word " * 1000 + "end"
    prompt = read(chat([user("First."), assistant("Yes?"), user(text), user(" ")]), prompt_chars=100).prompt
    assert (prompt.text, prompt.hash, prompt.length) == (text[:100], digest(text[:2048]), len(text))
    assert read(chat([user("Step 4")])).prompt is None


def test_only_results_after_the_last_assistant_message_are_new():
    event = read(chat([assistant(), result("old"), assistant(), result("a", "c2"), result("b", "c3"), user("Go on.")]))
    assert [(item.call_id, item.hash) for item in event.tool_results] == [("c2", digest("a")), ("c3", digest("b"))]


def test_a_result_is_new_by_its_numbers_but_not_by_its_times_or_cache_marks():
    def hashed(content):
        return read(chat([assistant(), result(content)])).tool_results[0].hash

    assert hashed("done at 2026-06-23T14:21:01Z") == hashed("done at 2026-06-23T15:00:00Z")
    assert hashed([{"type": "text", "text": "done", "cache_control": {"type": "ephemeral"}}]) == hashed("done")
    assert hashed("3. failed") != hashed("2. failed")


def test_arguments_are_sorted_json_cut_short_but_hashed_whole():
    whole = json.dumps({"a": "é", "patch": "x" * 5000})
    valid, broken, empty = read(using(chat([]), '{"patch":"%s","a":"é"}' % ("x" * 5000), '{"a": ', "")).tool_calls
    assert (valid.arguments, valid.arguments_hash) == (whole[:4096], digest(whole))
    assert valid.value_lengths == {"a": 8, "patch": 5002}
    assert (broken.arguments, empty.arguments) == (json.dumps('{"a": '), "{}")


def test_tool_definitions_are_measured_as_compact_json():
    tools = [{"type": "function", "function": {"name": f"t{n}", "description": "x" * n}} for n in range(8)]
    found = read(chat([], tools=tools)).tools
    assert (found.count, found.bytes) == (8, len(json.dumps(tools, separators=(",", ":"))))
    assert [tool.name for tool in found.largest] == ["t7", "t6", "t5", "t4", "t3"]


def test_turns_appear_once_a_user_has_answered_the_assistant():
    assert read(chat([user("Write it."), assistant("Draft.")])).turns == []
    turns = read(chat([user("Write it."), assistant("Not yet."), user("No, that isn\u2019t it.")] * 10)).turns
    assert len(turns) == 21
    assert [(turn.role, turn.text, turn.keywords) for turn in turns[-3:]] == [
        ("assistant", "Not yet.", []),
        ("user", "No, that isn\u2019t it.", ["no", "isn't"]),
        ("assistant", "Done.", []),
    ]


def test_the_system_prompt_is_excerpted_only_beside_an_answer():
    messages = [{"role": "developer", "content": "Classify it."}, user("Is this a cat?")]
    answered, stepping = read(chat(messages)), read(using(chat(messages), "{}"))
    assert (answered.system_text, stepping.system_text) == ("Classify it.", "")
    assert answered.keywords == stepping.keywords == ["classify", "is this a"]


def test_the_fullest_event_fits_the_brokers_limit():
    wide = "\U0001f600" * 1500
    arguments = json.dumps({f"{n:02}{wide[:300]}": 1 for n in range(20)})
    messages = [{"role": "system", "content": wide}, *[assistant(wide), user(wide)] * 15, user(wide * 50)]
    messages += [result("r", wide) | {"name": wide}] * 100
    line = using(chat(messages, wide, model=wide), *[arguments] * 100, name=wide)
    event = read(line | {"tags": {f"{n:02}{wide[:62]}": wide[:256] for n in range(32)}}, prompt_chars=65536)
    assert (len(event.tool_calls), len(event.tool_results), len(event.turns)) == (64, 64, 21)
    assert MAX_EVENT_BYTES / 2 < len(encode_event(event)) < MAX_EVENT_BYTES


def test_hashing_a_message_of_short_words_takes_little_more_memory_than_its_text():
    text = "an ox " * 100_000
    tracemalloc.start()
    try:
        found, (_, peak) = said_hash(text), tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert found == digest("anox" * 100_000)
    assert peak < 10 * len(text)


def called_with(arguments):
    return read(using(chat([user("Look around.")]), json.dumps(arguments), name="agent")).tool_calls[0]


@pytest.mark.parametrize("key", ["command", "cmd"])
@pytest.mark.parametrize(("command", "only_reads"), [(["sh", "-c", "ls"], True), (["rm"], False), ([], False)])
def test_a_command_may_be_a_list_of_any_length(key, command, only_reads):
    assert called_with({key: command}).only_reads == only_reads


def test_arguments_of_any_shape_give_a_call():
    usual = {"command": ["ls"], "cmd": "ls", "reason": "To see.", "timeout": 5, "task": {"text": "Look around " * 3}}
    for arguments in [each for key, value in usual.items() for each in spoiled({key: value})] + [*spoiled(usual)]:
        assert json.loads(called_with(arguments).arguments) == arguments
