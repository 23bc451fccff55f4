"""The same lines give the same events, however they are ordered or spread over files."""

import io
import json
import os
import random
import sys
import tracemalloc
from pathlib import Path
from types import SimpleNamespace

import pytest

from tests.sources.providers.test_background import Job
from tests.streams.stories import Story, call_at
from tests.support.conversations import START, Conversation, clock
from wastewatch.cli.inputs import read_inputs
from wastewatch.schemas.codec import json_encoder
from wastewatch.schemas.event import Prompt, ToolCall, ToolResult
from wastewatch.services.scanner import scan
from wastewatch.settings import Settings
from wastewatch.sources.files import pipes
from wastewatch.sources.files.checkpoints import Checkpoints
from wastewatch.sources.files.collation import Collation


def text(lines):
    return "".join(f"{json.dumps(line)}\n" for line in lines)


def ready(events, name):
    return [{"event": json.loads(json_encoder.encode(event)) | {"execution_id": name}} for event in events]


def ordered(events):
    collation = Collation()
    for event in events:
        collation.add_event(event)
    return [event.id for event in collation.drain()]


def traffic():
    """With pauses, ties in time, an id that is used again after its end, copies, and two projects."""
    paused = Conversation("paused").turns(6, hit=False, gap=600).lines
    times = iter(range(12))
    tied = Conversation("tied").turns(12, hit=False, gap=0, system=lambda at: clock(at + next(times))).lines
    again = Story().stuck(6, gap=0).add(kind="end", gap=0).stuck(6).events
    lines = [*paused, *tied, *ready(again, "again"), *(line | {"project": "other"} for line in paused)]
    return [*lines, paused[2], paused[3] | {"timestamp": START + 9000}, tied[0] | {"tags": {"copy": "yes"}}]


def test_any_order_and_any_split_give_the_same_events(tmp_path, monkeypatch):
    lines = traffic()
    (tmp_path / "all.jsonl").write_text(text(lines))
    expected = list(read_inputs([tmp_path / "all.jsonl"], Settings()))
    result = scan(expected, Settings())
    warned = sorted((d.execution_id, d.signature) for d in result.detections if d.severity != "info")
    assert len(expected) == len(lines) - 3
    assert warned == [
        *[("again", "loops:read_file")] * 2,
        *[("again", "tool_loop:read_file")] * 2,
        ("tied", "cache_miss:system"),
    ]
    assert [d.evidence["miss_count"] for d in result.detections if d.signature == "cache_miss:expired"] == [5, 5]

    for seed in range(12):
        dice, folder = random.Random(seed), tmp_path / str(seed)
        shuffled, parts = dice.sample(lines, len(lines)), [[] for _ in range(dice.randint(2, 5))]
        for line in shuffled:
            dice.choice(parts).append(line)
        folder.mkdir()
        for number, part in enumerate(parts[1:]):
            (folder / f"{number}.jsonl").write_text(text(part))
        monkeypatch.setattr(sys, "stdin", SimpleNamespace(buffer=io.BytesIO(text(parts[0]).encode())))
        assert list(read_inputs(dice.sample([folder, Path("-")], 2), Settings())) == expected


def test_ties_go_by_kind_then_messages_then_failure_then_the_number_in_the_id():
    events = [
        call_at("z", 0, kind="long_running"),
        call_at("y", 0, message_count=1),
        call_at("x", 0, message_count=3, status=500),
        call_at("call-9", 0, message_count=3),
        call_at("call-10", 0, message_count=3),
        call_at("b", 0, kind="checkpoint"),
        call_at("a", 0, kind="end"),
    ]
    assert ordered(events[::-1]) == [event.id for event in events]


def test_calls_that_answer_each_other_in_a_circle_are_all_kept():
    events = [
        call_at(n, n, tool_calls=[ToolCall(name="t", id=f"{n}")], tool_results=[ToolResult(hash="", call_id=f"{m}")])
        for n, m in [(0, 2), (1, 0), (2, 1), (3, 3)]
    ]
    assert sorted(ordered([*events, call_at(4, 4, kind="end")])) == list("01234")


def test_a_background_response_may_be_fetched_in_an_earlier_line_than_its_start(tmp_path):
    job, notices = Job(), []
    start = job.start() | {"execution_id": "starter", "tags": {"team": "research"}}
    (tmp_path / "calls.jsonl").write_text(text([job.poll() | {"execution_id": "poller"}, start]))
    (call,) = [event for event in read_inputs([tmp_path], Settings(), notices) if event.is_call]
    assert (call.execution_id, call.tags, call.prompt.text, notices) == ("starter", start["tags"], "Research it.", [])


def test_events_do_not_wait_in_memory():
    prompt = Prompt(text="x" * 10_000)
    tracemalloc.start()
    try:
        count = len(ordered(call_at(n, -n, prompt=prompt) for n in range(2000)))
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert (count, peak < 2_000_000) == (2000, True)


@pytest.mark.timeout(30)
def test_send_does_not_wait_for_the_end_of_a_pipe_that_stays_open(tmp_path, monkeypatch):
    monkeypatch.setattr(pipes, "PATIENCE_SECONDS", 0)
    reading, writing = os.pipe()
    with os.fdopen(reading, "rb") as source, os.fdopen(writing, "wb", buffering=0) as sink:
        monkeypatch.setattr(sys, "stdin", SimpleNamespace(buffer=source))
        items = read_inputs([Path("-")], Settings(), checkpoints=Checkpoints(tmp_path / "journal"))
        sink.write(text(ready([call_at(2, 2), call_at(1, 1)], "run")).encode())
        assert [next(items).id, next(items).id] == ["1", "2"]
        sink.write(b"broken\n" + text(ready([call_at(3, 3)], "run")).encode())
        sink.close()
        rejected, last = items
    assert (rejected.line, last.id) == (3, "3")
