"""`scan` and `report` with helper processes: the same results, and nothing left behind."""

import gzip
import json
import os
import pty
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import pytest

from tests.support.agent_logs import ClaudeLog, CodexLog
from tests.support.processes import COMMAND, Service, wait_for
from wastewatch.services import process_pool

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
_DRIVER = Path(__file__).parents[1] / "support/on_cores.py"


def on_cores(cores, method=process_pool.START_METHOD):
    return [sys.executable, "-P", str(_DRIVER), str(cores), method]


def outcome(command, *words, stdin=b""):
    done = subprocess.run([*command, *words], input=stdin, capture_output=True)
    return done.returncode, done.stdout.decode(), done.stderr.decode()


def calls(name, count=30):
    event = {"model": "gpt-4o", "request_hash": "same", "usage": {"input_tokens": 50_000, "output_tokens": 10}}
    lines = [{"execution_id": f"{name}-{n % 3}", "id": str(n), "timestamp": 1e9 + n} for n in range(count)]
    return "".join(json.dumps(line | {"event": event}) + "\n" for line in lines)


def background(response, *, fetched=False):
    line = {"execution_id": "slow", "timestamp": 1e9 + fetched, "url": "/v1/responses", "request": {"input": "Hi"}}
    reply = {"id": response, "status": "queued", "background": True, "model": "gpt-4o"}
    if fetched:
        line |= {"execution_id": "poller", "url": f"/v1/responses/{response}", "request": None}
        reply |= {"status": "completed", "output": [], "usage": {"input_tokens": 1000, "output_tokens": 5}}
    return json.dumps(line | {"response": reply}) + "\n"


def span(name, parent, **attributes):
    values = [{"key": key, "value": {"stringValue": value}} for key, value in attributes.items()]
    fields = {"traceId": "ab" * 16, "spanId": name * 16, "parentSpanId": parent * 16, "attributes": values}
    fields |= {"startTimeUnixNano": 10**18, "endTimeUnixNano": 10**18 + 1}
    return json.dumps({"resourceSpans": [{"scopeSpans": [{"spans": [fields]}]}]}) + "\n"


@pytest.fixture
def logs():
    """Whatever cannot be read line by line, or file by file."""
    folder = Path("logs")
    claude, codex = ClaudeLog().user(), CodexLog().user()
    for step in range(8):
        claude.step(f"step-{step}", "Bash", {"command": "make"}, "Error: no rule", read=90_000, stop=step > 0)
        codex.step("make", "Error: no rule", sent=90_000)
    resumed = ClaudeLog("resumed", claude.at + 60)
    resumed.lines = [line | {"sessionId": "resumed"} for line in claude.lines]
    for name, log in {"claude": claude, "a-resumed": resumed.user().reply("more"), "codex": codex}.items():
        log.save(folder / f"{name}.jsonl")
    usage = {"gen_ai.operation.name": "chat", "gen_ai.request.model": "gpt-4o", "gen_ai.usage.input_tokens": "70"}
    texts = {
        "broken": f'{calls("a")}{{"cut": \n\n{calls("b").replace(chr(10), chr(13))}\n{calls("c")}[1]\n{calls("a")}no',
        "indented": calls("d") + json.dumps(json.loads(calls("e", 1)), indent=1) + f"\nno\n{calls('f')}",
        "mixed": calls("g") + CodexLog().user().answer().text() + "no\n" + calls("h"),
        "started": calls("i") + background("resp_1") + background("resp_2") + calls("j"),
        "fetched": background("resp_1", fetched=True),
        "span-1": span("1", "", **{"gen_ai.conversation.id": "traced"}),
        "span-2": span("2", "1", **usage),
    }
    for name, text in texts.items():
        (folder / f"{name}.jsonl").write_text(text, newline="")
    (folder / "packed.jsonl.gz").write_bytes(gzip.compress(f"{calls('k', 600)}no\n".encode(), 0))
    return folder


def test_scan_gives_the_same_on_any_number_of_cores(logs):
    words, piped = ("scan", "--json", logs, "-"), (calls("a") + calls("piped")).encode()
    alone = outcome(on_cores(1), *words, stdin=piped)
    assert outcome(on_cores(3), *words, stdin=piped) == alone
    assert outcome(on_cores(2, "spawn"), *words, stdin=piped) == alone

    result = json.loads(alone[1])
    counts = {row["execution_id"]: row["calls"] for row in result["executions"]}
    assert counts.items() >= {"session-1": 8, "resumed": 1, "a-0": 10, "piped-0": 10, "slow": 1, "traced": 1}.items()
    lines = [(Path(each["file"]).stem, each["line"]) for each in result["rejected"]]
    assert lines[:3] == [("broken", 31), ("broken", 93), ("broken", 124)]
    assert len(result["notices"]) == 3 and result["detections"]


def test_report_gives_the_same_on_several_cores_and_forks_before_any_thread(logs):
    alone = outcome(on_cores(1), "report", "--json", logs)
    assert outcome(on_cores(2), "report", "--json", logs) == alone
    assert json.loads(alone[1])["savings"]
    assert sys.platform != "linux" or Path("threads-at-fork").read_text().split() == ["1", "1"]


def test_excerpts_of_results_are_made_for_the_project_that_keeps_them(logs):
    Path("wastewatch.toml").write_text("[projects.default.rules.excerpts]\nkeep = true\n")
    assert "Error: no rule" in outcome(on_cores(2), "scan", "--json", logs / "claude.jsonl")[1]


def test_a_terminal_is_shown_each_stage(logs):
    ours, theirs = pty.openpty()
    with subprocess.Popen([*COMMAND, "scan", logs / "codex.jsonl"], stdout=subprocess.DEVNULL, stderr=theirs):
        os.close(theirs)
        shown = b""
        with suppress(OSError), os.fdopen(ours, "rb", buffering=0) as terminal:
            while more := terminal.read(4096):
                shown += more
    assert shown.index(b"Reading") < shown.index(b"Judging") < shown.index(b"100%", shown.index(b"Judging"))


def is_running(pid):
    with suppress(FileNotFoundError, ProcessLookupError):
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0] != "Z"
    return False


def children(service):
    return list(map(int, Path(f"/proc/{service.process.pid}/task/{service.process.pid}/children").read_text().split()))


@linux_only
@pytest.mark.parametrize("end", ["Ctrl-C", "kill -9"])
def test_an_interrupted_report_leaves_no_process_and_no_file(logs, tmp_path, end):
    os.mkfifo("silent")
    (scratch := tmp_path / "scratch").mkdir()
    environment = {"TMPDIR": str(scratch)}
    with Service(tmp_path / "log", "report", logs, "silent", command=on_cores(2), env=environment) as report:
        # Opening it returns once the report has come as far.
        with Path("silent").open("w"):
            helpers = children(report)
            assert len(helpers) == 3 and any(scratch.iterdir())
            if end == "Ctrl-C":
                os.killpg(report.process.pid, signal.SIGINT)
            else:
                report.process.kill()
            assert report.process.wait() != 0
        wait_for(lambda: not any(map(is_running, helpers)))
    assert not any(scratch.iterdir()) and "Traceback" not in report.output


@linux_only
def test_a_helper_that_dies_is_one_line_and_no_result(logs, tmp_path):
    os.mkfifo("silent")
    with Service(tmp_path / "log", "scan", "--json", logs / "codex.jsonl", "silent", command=on_cores(2)) as scan:
        with Path("silent").open("w"):
            for helper in children(scan):
                os.kill(helper, signal.SIGKILL)
        assert scan.process.wait() == 1
    assert scan.output == "wastewatch: a helper process has ended by signal 9, perhaps for lack of memory\n"


@linux_only
@pytest.mark.parametrize(
    ("files", "cores"),
    [
        ({}, 8),
        ({"cpu.max": "max 100000"}, 8),
        ({"cpu.max": "250000 100000"}, 3),
        ({"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"}, 8),
        ({"cpu/cpu.cfs_quota_us": "50000", "cpu/cpu.cfs_period_us": "100000"}, 1),
    ],
)
def test_the_cores_are_those_of_the_affinity_and_the_quota(monkeypatch, tmp_path, files, cores):
    (tmp_path / "cpu").mkdir()
    for name, text in files.items():
        (tmp_path / name).write_text(f"{text}\n")
    monkeypatch.setattr(process_pool, "_CGROUPS", tmp_path)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: set(range(8)))
    assert process_pool.usable_cores() == cores
