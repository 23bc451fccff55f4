"""By no way in does an event carry a secret, and the rules tell calls apart as they would without masking."""

import json

import msgspec
import pytest

import wastewatch
from tests.sources import agent_record_samples as records
from tests.sources import litellm_samples, span_samples
from tests.sources.wire_samples import call, chat, read, user
from tests.support import agent_logs
from tests.support.engine import apply_event
from tests.support.secrets import EMAIL, KEY, PASSWORD, noise, pieces_in
from wastewatch.schemas.codec import Origin, decode_event, encode_event
from wastewatch.schemas.errors import InvalidEventError
from wastewatch.schemas.event import ARGUMENT_CHARS, PROMPT_CHARS, TURN_CHARS, Event
from wastewatch.services.scanner import scan
from wastewatch.settings import load_settings
from wastewatch.sources.notices import Rejected
from wastewatch.streams.engine.engine import Engine
from wastewatch.streams.engine.state import State

TEXT = f"Deploy with {KEY} to postgres://app:{PASSWORD}@db/shop, and tell {EMAIL}."
ARGUMENTS = {"command": f"cd app\n{TEXT}", "password": PASSWORD, EMAIL: "admin", KEY: 1}
URL = "https://api.openai.com/v1/chat/completions"
ORIGIN = Origin("calls", 0, 0, 0)


def assert_masked(data):
    text = msgspec.json.encode(data).decode()
    assert [pieces_in(text, secret) for secret in (KEY[8:], PASSWORD, EMAIL)] == [[], [], []]
    assert "[secret#" in text


def asking(number, arguments):
    function = {"name": "shell", "arguments": json.dumps(arguments)}
    return {"role": "assistant", "tool_calls": [{"id": f"c{number}", "type": "function", "function": function}]}


def steps(arguments, result=TEXT):
    """The call log of an agent that calls one tool with each of the arguments."""
    messages, lines = [{"role": "system", "content": TEXT}, user(TEXT)], []
    for number, given in enumerate(arguments):
        usage = {"prompt_tokens": 2000 + number, "completion_tokens": 20}
        reply = {"id": f"r{number}", "choices": [{"message": asking(number, given)}], "usage": usage}
        lines.append(call(URL, {"model": "gpt-4o", "messages": messages}, reply, timestamp=1_793_613_600 + number))
        messages = [*messages, asking(number, given), {"role": "tool", "tool_call_id": f"c{number}", "content": result}]
    return lines


LOOP = steps([ARGUMENTS] * 8)
TALK = chat([{"role": "system", "content": TEXT}, user(TEXT), {"role": "assistant", "content": TEXT}, user(TEXT)], TEXT)
READY = {
    "execution_id": "run",
    "timestamp": 1_793_613_600,
    **dict.fromkeys(("model", "error", "name", "thread", "voice", "system_text"), TEXT),
    "tags": {"note": KEY, KEY: "yes"},
    "prompt": {"text": TEXT},
    "turns": [{"role": "user", "length": 9, "text": TEXT}],
    "tool_calls": [{"name": KEY, "arguments": json.dumps(ARGUMENTS), "value_lengths": {EMAIL: 7}}],
    "tool_results": [{"hash": "ab", "name": KEY, "text": TEXT}],
    "tools": {"count": 1, "bytes": 9, "largest": [{"name": KEY, "bytes": 9}]},
    "carried": {KEY: 5},
}
HEAD = {"execution_id": "run", "timestamp": 1_793_613_600}
SPAN = {
    "gen_ai.system_instructions": TEXT,
    "gen_ai.input.messages": json.dumps(LOOP[2]["request"]["messages"]),
    "gen_ai.output.messages": json.dumps([asking(2, ARGUMENTS)]),
}
FILES = {
    "call log": [*LOOP, TALK],
    "marks": [HEAD | {"checkpoint": {"name": "x " * 120 + KEY}}, HEAD | {"end": TEXT}],
    "ready event": [{"event": READY}],
    "litellm": [
        litellm_samples.payload(messages=line["request"]["messages"], response=line["response"]) for line in LOOP
    ],
    "spans": [span_samples.export(span_samples.span(span_samples.MODEL | span_samples.USAGE | SPAN))],
    "claude code's records": [records.log_export(records.claude_call(1), records.claude_step(1, KEY, ARGUMENTS))],
    "codex's records": [records.log_export(records.codex_call(1), records.codex_step(1, TEXT, TEXT))],
    "claude code": agent_logs.ClaudeLog().user(TEXT).step("a", KEY, ARGUMENTS, TEXT).step("b", "ls", {}, TEXT).lines,
    "codex": agent_logs.CodexLog().user(TEXT).step(TEXT, TEXT).step(TEXT, TEXT).answer().lines,
}


def events_in(lines, folder):
    (path := folder / "calls.jsonl").write_text("".join(json.dumps(line) + "\n" for line in lines))
    return agent_logs.read(path)


def warned_by(events):
    return {found.rule for found in scan(events, load_settings()).detections if found.severity != "info"}


@pytest.mark.parametrize("name", FILES)
def test_no_reader_leaves_a_secret_in_an_event(name, tmp_path):
    events = events_in(FILES[name], tmp_path)
    assert_masked(events)
    assert [decode_event(encode_event(event), ORIGIN) for event in events] == events


def test_the_emitter_writes_no_secret_and_the_loop_is_still_found(tmp_path):
    path = tmp_path / "out.jsonl"
    with wastewatch.Watch(file=path, tags={"note": KEY}) as watch, watch.execution("run") as run:
        for line in LOOP:
            watch.record(url=URL, request=line["request"], response=line["response"])
        watch.record(model="gpt-4o", status=401, error=f"{'Refused. ' * 26}{TEXT}")
        run.checkpoint(TEXT, {"key": KEY})
        run.end(TEXT)
    assert_masked(path.read_text())
    assert len(events := agent_logs.read(path)) == len(LOOP) + 3
    assert "tool_loop" in warned_by(events)


@pytest.mark.parametrize("encode", [msgspec.json.encode, encode_event])
def test_what_another_producer_or_an_older_emitter_sent_is_masked_when_it_is_read(encode):
    engine, state = Engine(load_settings()), State()
    for number in range(4):
        sent = msgspec.convert(READY | {"id": str(number), "error": ""}, Event)
        assert_masked(event := decode_event(encode(sent), ORIGIN))
        apply_event(engine, state, event)
    assert_masked(state)


@pytest.mark.parametrize("limit", [TURN_CHARS, PROMPT_CHARS, ARGUMENT_CHARS])
@pytest.mark.parametrize("secret", [KEY, EMAIL, f"postgres://app:{PASSWORD}@db"], ids=["key", "email", "url"])
def test_a_secret_at_the_end_of_an_excerpt_leaves_no_part(limit, secret):
    for before in range(limit - 45, limit, 3):
        text = f"{KEY} {'word ' * 1000}"[: before - 1] + f" {secret} and more"
        talk = chat(
            [{"role": "system", "content": text}, user(text), {"role": "assistant", "content": text}, user(text)], text
        )
        assert_masked([read(talk), *map(read, steps([{"a": text}] * 3, text))])


def test_a_tag_keeps_its_address_and_an_execution_its_id():
    event = read(TALK | {"execution_id": EMAIL, "tags": {"user": EMAIL, "api_key": "team-a"}})
    assert (event.execution_id, event.tags) == (EMAIL, {"user": EMAIL, "api_key": "team-a"})


def test_by_no_way_in_does_a_tag_keep_the_secret_that_its_name_announces(tmp_path):
    tags = {"db_password": PASSWORD, "api_key": noise(32, alphabet="0123456789abcdef"), "key": "frontend-prod"}
    attributes = {f"wastewatch.tags.{name}": value for name, value in tags.items()}
    span = span_samples.export(span_samples.span(span_samples.MODEL | span_samples.USAGE | attributes))
    with wastewatch.Watch(file=tmp_path / "out.jsonl", tags=tags) as watch, watch.execution("run"):
        watch.record(model="gpt-4o")
    emitted = json.loads((tmp_path / "out.jsonl").read_text().splitlines()[0])["event"]["tags"]
    sent = decode_event(json.dumps(HEAD | {"tags": tags}).encode(), ORIGIN)
    expected = {"db_password": emitted["db_password"], "api_key": emitted["api_key"], "key": "frontend-prod"}
    assert [value[:8] for value in expected.values()] == ["[secret#", "[secret#", "frontend"]
    for event in (read(TALK | {"tags": tags}), events_in([span], tmp_path)[0], sent):
        assert {name: event.tags[name] for name in tags} == expected


def test_a_batch_over_many_addresses_is_no_loop_but_one_address_again_and_again_is():
    batch = [{"to": f"customer{number}@example.com"} for number in range(50)]
    assert warned_by(map(read, steps(batch, "sent"))) == set()
    assert "tool_loop" in warned_by(map(read, steps(batch[:1] * 50, "sent")))


def test_events_without_hashes_are_told_apart_by_their_placeholders():
    def sent(addresses):
        for number, address in enumerate(addresses):
            calls = [{"name": "send", "id": str(number), "arguments": json.dumps({"to": address})}]
            yield read(HEAD | {"event": {"id": str(number), "tool_calls": calls}})

    assert warned_by(sent(f"customer{number}@example.com" for number in range(50))) == set()
    assert "tool_loop" in warned_by(sent([EMAIL] * 50))


def test_calls_that_differ_in_a_long_key_do_not_become_similar():
    checks = [{"command": f"./check-key --verbose --region europe-west sk-{noise(48, seed)}"} for seed in range(10)]
    assert "tool_loop" not in {found.rule for found in scan(map(read, steps(checks)), load_settings()).detections}


def test_evidence_names_parameters_but_no_data_that_arguments_are_keyed_by():
    arguments = {"path": 1, "Ann Lee, room 4": 2, "/home/ann/notes": 3, EMAIL: 4}
    found = scan(map(read, steps([arguments] * 8)), load_settings()).detections
    sample = next(each for each in found if each.rule == "tool_loop").evidence["sample_args"][0]
    assert [name for name in sample["keys"] if not name.startswith("#")] == ["path"]
    assert list(sample["value_lengths"]) == sample["keys"]
    assert len(sample["keys"]) == 4


@pytest.mark.parametrize("value", [KEY, "private words", 'it\'s "private"\n'])
@pytest.mark.parametrize("field", ["kind", "timestamp", "turns", "usage", "passes"])
def test_why_a_message_is_refused_names_the_field_and_no_value(field, value):
    wrong = {"turns": [{"role": value, "length": 1}], "usage": {value: 1}, "passes": [{value: 1}]}.get(field, value)
    with pytest.raises(InvalidEventError, match=field) as refusal:
        decode_event(json.dumps(HEAD | {field: wrong}).encode(), ORIGIN)
    assert not pieces_in(str(refusal.value), value)


@pytest.mark.parametrize("wrong", [{"timestamp": KEY}, {"timestamp": EMAIL}, {"tags": {KEY: []}}])
def test_why_a_line_is_rejected_holds_no_secret(wrong, tmp_path):
    (rejected,) = events_in([TALK | wrong], tmp_path)
    assert isinstance(rejected, Rejected)
    assert not pieces_in(rejected.reason, KEY) + pieces_in(rejected.reason, EMAIL)
