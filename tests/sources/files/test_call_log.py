import io
import json
import tracemalloc

import msgspec
import pytest

from tests.sources.wire_samples import CHATS, QUESTION, chat, read, user
from tests.support.call_log import read_line
from wastewatch.schemas.errors import InvalidEventError
from wastewatch.schemas.event import Event
from wastewatch.schemas.hashes import digest, state_hash
from wastewatch.sources import json_values
from wastewatch.sources.files.call_log import MAX_LINE_BYTES
from wastewatch.sources.files.reader import read_file
from wastewatch.sources.notices import Rejected
from wastewatch.sources.settings import CaptureSettings

SETTINGS = CaptureSettings()
HEAD = {"execution_id": "run-1", "timestamp": 1793613600}
END = json.dumps(HEAD | {"end": "completed"}).encode()


def test_marks_become_events():
    checkpoint = read(HEAD | {"checkpoint": {"name": "plan", "state": {"Step": "Search "}}})
    assert (checkpoint.kind, checkpoint.name, checkpoint.state_hash) == (
        "checkpoint",
        "plan",
        state_hash({"step": "search"}),
    )
    back, end = read(HEAD | {"long_running": False}), read(HEAD | {"end": "failed"})
    assert (back.kind, back.long_running, end.kind, end.name) == ("long_running", False, "end", "failed")


def test_distinct_marks_at_one_moment_have_distinct_ids():
    states = [{"p": 0.501}, {"p": 0.502}, {"p": 0.501}]
    assert len({read(HEAD | {"checkpoint": {"state": state}}).id for state in states}) == 2


def test_values_are_taken_as_people_write_them():
    loose = {"execution_id": 42, "timestamp": "2026-11-02 11:00:00+01:00", "status": "200", "project": None}
    event = read(CHATS["openai.chat"] | loose | {"tags": {"shard": 7, "beta": True, "team": None}, "end": None})
    assert (event.execution_id, event.timestamp, event.status, event.project) == ("42", 1793613600, 200, "default")
    assert event.tags == {"shard": "7", "beta": "true"}


def test_a_call_without_an_answer_has_failed():
    event = read(HEAD | {"url": CHATS["openai.chat"]["url"], "error": "ReadTimeout", "duration_seconds": 30})
    assert (event.status, event.error, event.duration_seconds, event.succeeded) == (0, "ReadTimeout", 30, False)


@pytest.mark.parametrize("form", [{"end": "completed"}, {"event": {"project": "theirs"}}, CHATS["openai.chat"]])
def test_a_given_project_overrides_the_lines(form):
    line = json.dumps(HEAD | {"project": "theirs"} | form).encode()
    assert (read_line(line, SETTINGS).project, read_line(line, SETTINGS, "ours").project) == ("theirs", "ours")


@pytest.mark.parametrize("name", CHATS)
def test_a_ready_event_passes_through_and_loses_its_text_when_asked(name):
    line = {"event": msgspec.to_builtins(read(CHATS[name]))}
    assert read(line) == read(CHATS[name])
    assert read(line, capture="hashes") == read(CHATS[name], capture="hashes")


def test_plain_usage_gets_an_id_and_hashes():
    record = {"model": "gpt-4o", "usage": {"input_tokens": 9, "cache_read_tokens": None}, "prompt": {"text": "Hi"}}
    event = read(HEAD | {"event": record}, capture="hashes")
    assert (event.usage.input_tokens, event.prompt.hash, event.prompt.text) == (9, digest("Hi"), "")
    assert event.id not in ("", read(HEAD | {"event": record | {"model": "gpt-5"}}).id)


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ({"execution_id": None}, "execution_id is missing"),
        ({"execution_id": ["a"]}, "execution_id must be text"),
        ({"execution_id": "x" * 513}, "execution_id has 513 characters; the limit is 512"),
        ({"timestamp": None}, "timestamp is missing"),
        ({"timestamp": 1793613600000}, "milliseconds"),
        ({"project": "a/b"}, "a project's name has 1 to 100 characters and no slash"),
        ({"status": "OK"}, "status must be an HTTP status"),
        ({"url": None}, "needs one of: url, checkpoint"),
        ({"url": "/v1/embeddings?" + "x" * 20_000}, "limit is 16,384"),
        ({"end": "completed"}, "both url and end"),
        ({"url": None, "checkpoint": "plan"}, "checkpoint must be an object"),
        ({"url": None, "long_running": "yes"}, "true or false"),
        ({"url": None, "event": {"usage": {"input_tokens": -1}}}, "usage.input_tokens"),
        ({"tags": ["a"]}, "tags must be an object"),
        ({"tags": dict.fromkeys(map(str, range(33)), "")}, "33 tags; the limit is 32"),
        ({"tags": {"k" * 65: ""}}, "limit is 64"),
        ({"tags": {"team": "x" * 257}}, "limit is 256"),
    ],
)
def test_a_wrong_field_is_named(change, reason):
    with pytest.raises(InvalidEventError, match=reason) as refusal:
        read(CHATS["openai.chat"] | change)
    assert QUESTION not in str(refusal.value)


@pytest.mark.parametrize("padding", [0, 5000])
@pytest.mark.parametrize("depth", [201, 100_000])
def test_nesting_has_an_exact_limit(depth, padding):
    def nested(levels):
        line = json.dumps(chat([user("HERE")])).replace('"HERE"', "[" * (levels - 4) + "]" * (levels - 4))
        return line.encode() + b" " * padding

    assert read_line(nested(200), SETTINGS).message_count == 1
    with pytest.raises(InvalidEventError, match="limit is 200 levels"):
        read_line(nested(depth), SETTINGS)


def test_millions_of_empty_arrays_are_refused_before_they_are_parsed():
    with pytest.raises(InvalidEventError, match="too many objects and arrays"):
        read_line(b"[" + b"[]," * 3_000_000 + b"[]]", SETTINGS)


def test_half_an_emoji_does_not_lose_the_call():
    line = json.dumps(chat([user("cut \ud83d, whole \U0001f600, typed \\ud83d")])).encode()
    assert read_line(line, SETTINGS).prompt.text == "cut \ufffd, whole \U0001f600, typed \\ud83d"


@pytest.mark.parametrize("padding", [0, 5000])
def test_numbers_that_only_python_writes_do_not_lose_the_call(padding):
    text = 'Why is "-Infinity" NaN? \\'
    line = chat([user(text)]) | {"duration_seconds": float("nan"), "logprobs": [float("-inf"), float("inf")]}
    event = read_line(json.dumps(line).encode() + b" " * padding, SETTINGS)
    assert (event.prompt.text, event.duration_seconds) == (text, None)


def test_a_broken_line_of_escapes_is_refused_without_holding_each_one(monkeypatch):
    monkeypatch.setattr(json_values, "_MAX_MATCHES", 1000)
    line = b'{"end": "' + b"\\\\" * 200_000 + b'",}'
    tracemalloc.start()
    with pytest.raises(InvalidEventError, match="trailing comma"):
        read_line(line, SETTINGS)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 10 * len(line)


def test_broken_lines_are_reported_and_the_rest_is_read():
    stream = io.BytesIO(b"\n".join([END, b"", END[:-9], b"[1]", b'{"end": "caf\xe9"}', END]))
    first, *rejected, last = read_file(stream, "calls.jsonl", SETTINGS)
    assert (type(first), last) == (Event, first)
    assert rejected == [
        Rejected("calls.jsonl", 3, "not valid JSON: invalid character (byte 61)"),
        Rejected("calls.jsonl", 4, "not a JSON object but a JSON array; a call log has one object on each line"),
        Rejected("calls.jsonl", 5, "not UTF-8 text; save the file as UTF-8"),
    ]


def test_a_huge_line_is_skipped_without_being_held(tmp_path):
    with (tmp_path / "huge").open("w+b") as stream:
        stream.seek(6 * MAX_LINE_BYTES)
        stream.write(b"\n" + END)
        stream.seek(0)
        tracemalloc.start()
        rejected, event = read_file(stream, "huge", SETTINGS)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    assert (rejected, event.kind) == (Rejected("huge", 1, "the line is too long; the limit is 32 MB"), "end")
    assert peak < 3 * MAX_LINE_BYTES
