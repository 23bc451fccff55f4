import gzip
import json
import subprocess
from pathlib import Path

import pytest
from msgspec.structs import replace

from tests.streams.stories import Story
from tests.support.processes import COMMAND, wastewatch
from wastewatch.services import scanner
from wastewatch.streams.engine.settings import EngineSettings


def test_a_broken_line_is_named_and_the_rest_is_read(call_log):
    whole = json.loads(wastewatch("scan", call_log, "--json").stdout)
    lines = call_log.read_text().splitlines(keepends=True)
    call_log.write_text("".join([*lines[:2], '{"cut": \n', *lines[2:]]))
    done = wastewatch("scan", call_log.name, "--json")
    result = json.loads(done.stdout)
    assert (done.returncode, result | {"rejected": []}) == (1, whole)
    assert [(item["file"], item["line"]) for item in result["rejected"]] == [("calls.jsonl", 3)]
    assert done.stderr.startswith("calls.jsonl:3: not valid JSON")


def test_the_same_calls_in_a_file_and_gzipped_on_standard_input_count_once(call_log):
    once = wastewatch("scan", call_log, "--json").stdout
    packed = gzip.compress(call_log.read_bytes())
    assert subprocess.check_output([*COMMAND, "scan", call_log, "-", "--json"], input=packed).decode() == once


def test_the_table_ranks_problems_by_dollars_and_marks_noisy_rules(call_log):
    Path("tuned.toml").write_text("[rules]\nenabled = ['cost_limit', 'retry_storm']\ncost_limit.max_usd = 0.001\n")
    done = wastewatch("scan", call_log, "--config", "tuned.toml", "--fail-on", "warning", env={"COLUMNS": "120"})
    rows = [line.split() for line in done.stdout.splitlines() if line.startswith((" cost_limit", " retry_storm"))]
    assert done.returncode == 1
    assert [row[0].partition(":")[0] for row in rows] == ["cost_limit", "retry_storm"] * 2
    assert rows[2][-2:] == ["above", "5"]


@pytest.mark.parametrize(
    ("words", "message"),
    [(["scan", "absent.jsonl"], "absent.jsonl does not exist"), (["rules", "zombi"], "did you mean 'zombie'")],
)
def test_wrong_usage_is_one_line_and_status_2(words, message):
    done = wastewatch(*words)
    assert (done.returncode, done.stdout, done.stderr.count("\n")) == (2, "", 1)
    assert message in done.stderr


def test_a_rules_page_shows_its_playbook_and_the_thresholds_in_force():
    done = wastewatch("rules", "tool_loop:read_file", env={"WASTEWATCH_RULES__TOOL_LOOP__MIN_CALLS": "77"})
    assert "When to ignore it" in done.stdout
    assert "77" in done.stdout


def test_executions_that_take_turns_give_what_each_gives_alone():
    events = [replace(event, execution_id=f"{n:02}") for n in range(40) for event in Story().stuck(6 + n % 3).events]
    alone = [scanner.scan([e for e in events if e.execution_id == f"{n:02}"], EngineSettings()) for n in range(40)]
    expected = scanner.scan(events, EngineSettings())
    assert expected.detections == [found for each in alone for found in each.detections]
    assert len(expected.detections) == 80


def test_what_the_cost_leaves_out_or_takes_from_the_provider_is_said(call_log):
    remarks = {"unpriced_fees", "provider_priced_calls", "notices"}
    assert remarks.isdisjoint(json.loads(wastewatch("scan", call_log, "--json").stdout))
    usage = {"input_tokens": 1000, "output_tokens": 0}
    lines = [
        {"event": {"model": "gpt-4o", "usage": usage, "fees": {"code_interpreter": 1}}},
        {"event": {"model": "acme-9", "usage": usage, "reported_cost_usd": 2}},
        {"url": "/v1/responses", "response": {"id": "resp_1", "status": "queued", "background": True}},
    ]
    call_log.write_text("".join(json.dumps({"execution_id": "run", "timestamp": 1} | line) + "\n" for line in lines))
    done = wastewatch("scan", call_log.name, "--json")
    result = json.loads(done.stdout)
    assert (done.returncode, result["cost_usd"], len(result["notices"])) == (0, 2.0025, 1)
    assert (result["unpriced_fees"], result["provider_priced_calls"]) == ({"code_interpreter": 1}, 1)
    assert done.stderr.startswith("calls.jsonl: background response 'resp_1' is not counted")
    shown = wastewatch("scan", call_log).stdout
    assert all(words in shown for words in ("code_interpreter (1 call)", "own figure: 1 call", "in 1 notice"))
