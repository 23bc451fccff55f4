import gzip
import json
from pathlib import Path

import pytest
import zstandard

from tests.sources import span_samples
from tests.support.processes import wastewatch
from wastewatch.sources.files.folders import candidates, logs_in


def call(name="run"):
    event = {"model": "gpt-4o", "usage": {"input_tokens": 10, "output_tokens": 1}}
    return json.dumps({"execution_id": name, "timestamp": 1793613600, "event": event}).encode() + b"\n"


def make(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)
    return folder


def names(paths, folder):
    return [str(path.relative_to(folder)) for path in paths]


def test_logs_are_found_at_any_depth_in_the_order_of_their_names(tmp_path):
    logs = {
        "a/calls.jsonl.1.gz": gzip.compress(call()),
        "a/deep/calls.jsonl.zst": zstandard.compress(call()),
        "b.ndjson": b'{"cut": \n' + call(),
        "traces.json": json.dumps(span_samples.export(span_samples.DIALECTS["current"]), indent=1).encode(),
    }
    others = {
        "usage.csv": b"date,model\n",
        "package.json": b'{"name": "shop"}',
        "server.jsonl": b'{"event": "started"}\n',
        "detections.jsonl": b'{"execution_id": "run", "rule": "zombie"}\n',
        "empty.jsonl": b"",
        "damaged.jsonl.zst": zstandard.FRAME_HEADER + b"\xff" * 20,
        ".git/calls.jsonl": call(),
    }
    make(tmp_path, others | dict(reversed(logs.items())))
    (tmp_path / "a" / "circle").symlink_to(tmp_path)
    assert names(logs_in(tmp_path), tmp_path) == list(logs)


@pytest.mark.parametrize("home", [".claude", ".codex", "copy"])
def test_only_the_logs_of_an_agents_home_are_ever_opened(tmp_path, home):
    private = [".credentials.json", "auth.json", "history.jsonl", "plugins/sample.jsonl", "projects/a/notes.json"]
    logs = ["archived_sessions/a.jsonl", "projects/a/b.jsonl", "sessions/2026/a.jsonl"]
    make(tmp_path / home, dict.fromkeys(private + logs, call()))
    assert names(candidates(tmp_path), tmp_path / home) == logs


def test_credentials_elsewhere_are_not_opened(tmp_path):
    private = ["auth.json", ".credentials.json", "service-account.json", "client_secret.json", ".env"]
    make(tmp_path, dict.fromkeys([*private, "monkey.json"], b"{}"))
    assert names(candidates(tmp_path), tmp_path) == ["monkey.json"]


def test_scan_reads_a_folder_without_a_word_on_the_other_files(tmp_path):
    files = {"a.jsonl": call("a"), "b/b.jsonl.zst": zstandard.compress(call("b")), "notes.json": b"{"}
    done = wastewatch("scan", make(tmp_path / "logs", files), "--json")
    assert (done.returncode, done.stderr) == (0, "")
    assert sorted(row["execution_id"] for row in json.loads(done.stdout)["executions"]) == ["a", "b"]


def test_a_folder_without_logs_is_refused_alone_and_named_beside_others(tmp_path, monkeypatch):
    monkeypatch.chdir(make(tmp_path, {"empty/notes.json": b"{}", "logs/a.jsonl": call()}))
    alone, beside = wastewatch("scan", Path("empty")), wastewatch("scan", "empty", "logs")
    assert (alone.returncode, beside.returncode) == (2, 0)
    assert "empty holds no logs" in alone.stderr
    assert "empty holds no logs" in beside.stderr
