"""`report FILE_OR_FOLDER…` as a user runs it."""

import csv
import json
import os
from operator import itemgetter
from pathlib import Path

import pytest

from tests.support.processes import Service, wait_for, wastewatch
from tests.support.simulated_agent import Setup, log_lines, tasks
from tests.support.spend import HAIKU, M, claude


@pytest.mark.slow
def test_a_file_gives_the_list_that_the_pipeline_gives_and_nothing_is_kept(call_log, tmp_path):
    scratch = tmp_path / "scratch"
    scratch.mkdir()
    with call_log.open("a") as log:
        log.writelines(json.dumps(line | {"project": "sample"}) + "\n" for line in log_lines(tasks(1), Setup()))
    done = wastewatch("report", call_log, "--json", env={"TMPDIR": str(scratch), "WASTEWATCH_KAFKA": "127.0.0.1:1"})
    direct = json.loads(done.stdout)
    assert (done.returncode, direct["project"]) == (0, "sample")
    assert {"repeated_request", "cache_miss", "tool_loop"} <= {s["rule"] for s in direct["savings"]}
    assert not Path(os.environ["WASTEWATCH_DATA_DIR"]).exists() and not any(scratch.iterdir())

    def stored():
        return json.loads(wastewatch("report", "--project", "sample", "--json").stdout)

    with Service(tmp_path / "up.log", "up", "--port", 0) as up:
        up.wait_for_output("wastewatch is up")
        assert wastewatch("send", call_log, call_log).returncode == 0
        wait_for(
            lambda: itemgetter("cost_usd", "avoidable_usd")(stored()) == (direct["cost_usd"], direct["avoidable_usd"])
        )
        assert up.stop() == 0
    piped, keys = stored(), ("savings", "trade_offs", "reducible_usd")
    assert direct["trade_offs"] and [piped[key] for key in keys] == [direct[key] for key in keys]
    changes = ("--compact-at", "150k", "--cache-lifetime", "1h", "--stable-prefix", "--json")
    asked = [wastewatch("what-if", *subject, *changes).stdout for subject in ([call_log], ["--project", "sample"])]
    assert json.loads(asked[0])["saving_usd"] > 0 and asked[0] == asked[1]


def test_a_folder_of_logs_and_exports_is_one_report_that_says_what_it_left_out(call_log, tmp_path):
    (tmp_path / "bills").mkdir()
    (tmp_path / "bills/usage.CSV").write_text(claude((0, HAIKU, M)))
    (tmp_path / "contacts.csv").write_text("name,phone\n")
    other = {"project": "tiny", "execution_id": "a", "timestamp": 1, "event": {"model": "gpt-4o"}}
    with call_log.open("a") as log:
        log.write(f"{json.dumps(other)}\nnot a call\n")
    done = wastewatch("report", tmp_path)
    text = " ".join(done.stdout.split())
    assert done.returncode == 1
    assert text.index("What to fix first") < text.index("Where input dollars go") < text.index("Signals")
    assert HAIKU in text and "Not read: 1 rejected line." in text and text.startswith("Projects sample, tiny,")


def test_the_list_as_csv_keeps_users_text_from_being_a_formula(tmp_path):
    event = {"model": "gpt-4o", "request_hash": "same", "usage": {"input_tokens": M, "output_tokens": 0}}
    lines = [
        {"execution_id": f"{n}", "timestamp": 1.8e9 + n, "tags": {"service": "=1+1"}, "event": event} for n in (1, 2)
    ]
    done = wastewatch("report", "-", "--csv", "--by", "saving", input="\n".join(map(json.dumps, lines)))
    (row,) = csv.DictReader(done.stdout.splitlines())
    assert (row["rule"], row["service"], row["usd"], row["pattern"]) == ("repeated_request", "'=1+1", "2.5", "new")


def test_a_table_that_is_no_export_is_named_with_the_cause(tmp_path):
    (tmp_path / "contacts.csv").write_text("name,phone\n")
    done = wastewatch("report", "contacts.csv")
    assert done.returncode == 1 and "contacts.csv" in done.stderr and "Traceback" not in done.stderr


def test_an_agent_that_is_not_installed_is_left_out_and_any_other_missing_name_is_refused(call_log):
    assert "left out" in wastewatch("scan", call_log, ".codex").stderr
    assert [wastewatch("scan", *names).returncode for names in ([".claude", ".codex"], [call_log, "typo"])] == [2, 2]
