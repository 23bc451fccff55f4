import gzip
import json
import os
import time
from contextlib import closing

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.agent_logs import START, ClaudeLog, CodexLog, read
from wastewatch.cli.inputs import read_inputs
from wastewatch.settings import load_settings
from wastewatch.sources.files.checkpoints import Checkpoints
from wastewatch.sources.files.collation import Collation
from wastewatch.sources.files.follower import Follower
from wastewatch.sources.notices import Rejected


class Run:
    """A follower of `folder/logs` that can be started again."""

    def __init__(self, folder):
        self.logs, self.checkpoints = folder / "logs", folder / "journal"
        self.logs.mkdir()
        self.collation, self.settings = None, load_settings()
        self.restart()

    def restart(self, topic="calls"):
        self.close()
        self.collation = Collation(Checkpoints(self.checkpoints, topic))
        self.follower = Follower([self.logs], self.settings, self.collation, lambda _: None)

    def append(self, name, text):
        (self.logs / name).parent.mkdir(exist_ok=True)
        with (self.logs / name).open("ab") as file:
            file.write(text.encode() if isinstance(text, str) else text)
        # However slow the test is, the file is not quiet until a round says so.
        os.utime(self.logs / name, (time.time() + 3600,) * 2)

    def round(self, quiet=0, commit=True):
        for path in self.logs.rglob("*") if quiet else ():
            os.utime(path, (time.time() - quiet,) * 2)
        items = list(self.follower.round())
        if commit:
            self.collation.checkpoints.commit()
        return items

    def close(self):
        if self.collation:
            self.collation.close()


@pytest.fixture
def run(tmp_path):
    with closing(Run(tmp_path)) as run:
        yield run


def call(name):
    return json.dumps({"execution_id": "run", "id": name, "timestamp": START, "event": {"model": "gpt-4o"}}) + "\n"


def ids(items):
    return [item.line if isinstance(item, Rejected) else item.id for item in items]


def outputs(events):
    return [(event.id, event.usage.output_tokens) for event in events]


CLAUDE = ClaudeLog().user().step("a", "Read", {}, "text", outputs=(1, 1, 70)).reply("b", outputs=(2, 80))
CLAUDE.user().reply("c", outputs=(3, 4), stop=False).user().reply("d", outputs=(5, 6), stop=False)
CODEX = CodexLog().user().step("ls", "a.py").answer(sent=2000).fork().user().step("ls", "b.py").answer(sent=3000)


@given(
    text=st.sampled_from([CLAUDE.text(), CODEX.text(), "".join(map(call, "abcdef"))]),
    steps=st.lists(st.tuples(st.integers(1, 1200), st.sampled_from([0, 5]), st.booleans(), st.booleans()), max_size=12),
)
def test_any_growth_with_restarts_and_lost_rounds_gives_the_events_of_one_reading(tmp_path_factory, text, steps):
    with closing(Run(tmp_path_factory.mktemp("follow"))) as run:
        events = []
        for size, quiet, restarts, is_lost in steps:
            run.append("a.jsonl", text[:size])
            text = text[size:]
            items = run.round(quiet, commit=not is_lost)
            events += [] if is_lost else items
            if restarts or is_lost:
                run.restart()
        run.append("a.jsonl", text)
        assert events + run.round(quiet=700) == read(run.logs)
        run.restart()
        assert run.round() == []


def test_a_reply_waits_for_its_last_line_and_no_longer(run):
    *start, last = ClaudeLog().user().reply("a", outputs=(1, 90)).text().splitlines(keepends=True)
    run.append("a.jsonl", "".join(start))
    assert run.round(quiet=60) == []
    run.append("a.jsonl", last)
    assert outputs(run.round(quiet=3)) == [("req_a", 90)]


def test_a_parents_report_does_not_go_ahead_of_the_sub_agents_own_count(run):
    agent = ClaudeLog(isSidechain=True, agentId="helper").user().reply("x", outputs=(1, 90)).user().reply("y")
    run.append("main.jsonl", ClaudeLog().relay("helper", [agent.lines[1], agent.lines[4]]).text())
    assert run.round() == []
    run.append("main/agent-helper.jsonl", agent.text())
    assert outputs(run.round(quiet=3)) == [("req_x", 90), ("req_y", 50)]


def test_a_resumed_copy_counts_nothing_again_even_once_the_original_is_gone(run):
    first = ClaudeLog("first").user().reply("a")
    run.append("first.jsonl", first.text())
    assert ids(run.round(quiet=3)) == ["req_a"]
    first.user().reply("b")
    run.append("second.jsonl", first.text().replace('"first"', '"second"'))
    (run.logs / "first.jsonl").unlink()
    run.restart()
    assert [(event.execution_id, event.id) for event in run.round(quiet=3)] == [("second", "req_b")]
    run.restart(topic="another")
    assert [(event.execution_id, event.id) for event in run.round()] == [("first", "req_a"), ("second", "req_b")]


def test_a_call_log_is_followed_through_rotation_and_truncation(run):
    run.append("calls.jsonl", call("a"))
    assert ids(run.round()) == ["a"]
    run.append("calls.jsonl", call("b") + "broken\n")
    (run.logs / "calls.jsonl").rename(run.logs / "calls.jsonl.1")
    run.append("calls.jsonl", call("c"))
    assert ids(run.round()) == [3, "b", "c"]
    (run.logs / "calls.jsonl").write_text(call("d") + call("e"))
    assert ids(run.round()) == ["d", "e"]


def test_a_named_file_is_read_to_its_end_after_it_was_rotated_and_its_neighbours_are_not(run):
    run.follower = Follower([run.logs / "calls.jsonl"], run.settings, run.collation, lambda _: None)
    run.append("calls.jsonl.2", call("from before"))
    run.append("calls.jsonl", call("a"))
    assert ids(run.round()) == ["a"]
    run.append("calls.jsonl", call("b"))
    (run.logs / "calls.jsonl").rename(run.logs / "calls.jsonl.1")
    run.append("calls.jsonl", call("c"))
    assert (ids(run.round()), run.round()) == (["b", "c"], [])


def test_a_compressed_file_is_read_once_when_it_is_whole(run):
    packed = gzip.compress((call("a") + call("b")).encode())
    run.append("calls.jsonl.gz", packed[:-10])
    assert run.round() == []
    run.append("calls.jsonl.gz", packed[-10:])
    assert (ids(run.round(quiet=3)), run.round(quiet=700)) == (["a", "b"], [])


def test_a_last_line_that_never_ends_is_rejected_in_time(run):
    run.append("calls.jsonl", call("a") + call("b")[:20])
    assert (ids(run.round(quiet=3)), ids(run.round(quiet=700))) == (["a"], [2])


def test_one_send_leaves_a_reply_that_is_being_written_for_the_next(tmp_path):
    log = ClaudeLog(at=time.time() - 20).user().reply("a").user().reply("b", outputs=(1,), stop=False)
    path, notices = log.save(tmp_path / "a.jsonl"), []
    assert ids(read_inputs([path], load_settings(), notices, checkpoints=Checkpoints(tmp_path / "journal"))) == [
        "req_a"
    ]
    assert "may still be growing" in notices[0].text
    assert ids(read(path)) == ["req_a", "req_b"]
