"""One cause is one problem, whatever number of rules see it."""

import re
from decimal import Decimal

import msgspec
import pytest
from msgspec.structs import replace
from typer.testing import CliRunner

from tests.app.web.serving import call_line, ndjson
from tests.app.web.shared_site import links, loop, words
from tests.streams.stories import Story
from tests.support.stored import call, detection, writer_for
from wastewatch.cli.main import build_app
from wastewatch.schemas.event import Usage
from wastewatch.sinks.clickhouse.marks import marking
from wastewatch.sinks.clickhouse.migrate import migrate

DAY = 86_400


@pytest.fixture(scope="module")
def warnings(site):
    """Of an agent that was stuck on one tool on 9 October, and again 40 days later."""
    site.store("stuck", loop(execution_id="old"))
    found = site.store("stuck", loop(start=40 * DAY))
    site.store("stuck", [call_line(41 * DAY, execution_id="healthy")])
    return {each.signature for each in found if each.severity != "info"}


def test_the_list_has_one_row_with_all_the_dollars_and_says_when_it_was_really_first_seen(site, warnings):
    reply = site.open.get("/projects/stuck/problems")
    listed = words(reply).partition("Only noted")[0]

    assert len(warnings) > 1
    assert [signature for signature in warnings if signature not in listed] == []
    assert listed.count("1 execution First seen 9 Oct 2025") == listed.count("First seen") == 1
    assert re.findall(r"\$[\d.]+", listed) == ["$1.56"]
    assert "/projects/stuck/problem?problem=stuck%3Aread_file" in links(reply)


def test_each_signature_leads_to_the_problem_with_its_symptoms_and_the_leading_playbook(site, warnings):
    for query in ["problem=stuck:read_file", f"signature={min(warnings)}"]:
        page = words(site.open.get(f"/projects/stuck/problem?{query}"))
        assert "Problem stuck:read_file" in page
        assert "Wasted $1.56 Executions 1" in page
        leading = re.search(r"Symptoms .*? Wasted (\w+)", page)[1]
        assert f"Playbook {leading}" in page
        assert re.search(rf"Wasted {leading}\S* [^$]*\$1.56 \$1.56", page)


def test_a_problem_keeps_its_page_in_a_period_without_it(site, warnings):
    page = words(site.open.get("/projects/stuck/problem?problem=stuck:read_file&days=1"))
    assert "No execution had this problem in this period. What to check" in page
    assert site.open.get("/projects/stuck/problem?problem=stuck:other").status == 404


def test_the_migration_gives_stored_days_their_problem_and_can_be_repeated(site, warnings):
    changes = ["stored_detection_days UPDATE problem = signature WHERE 1", "migrations DELETE WHERE number >= 9"]
    days = site.database.query("SELECT DISTINCT project, day FROM stored_detection_days")
    with marking(site.database, [tuple(row.values()) for row in days]):
        for change in changes:
            site.database.command(f"ALTER TABLE {change} SETTINGS mutations_sync = 2")
    assert "stuck:read_file" not in words(site.open.get("/projects/stuck/problems"))
    migrate(site.database.connection)
    assert "Wasted $1.56" in words(site.open.get("/projects/stuck/problem?problem=stuck:read_file&days=7"))


def test_scan_lists_one_problem_with_its_symptoms_and_the_waste_that_the_pages_show(warnings, tmp_path):
    (tmp_path / "calls.jsonl").write_bytes(ndjson(loop()))
    table = CliRunner().invoke(build_app(), ["scan", "calls.jsonl"]).stdout.partition("Rules, per")[0]
    pagination = table.partition("Would not page")[0]
    assert re.findall(r"(\S+) +1 +(\$\S+)", pagination) == [("stuck:read_file", "$1.56")]
    assert [signature for signature in warnings if signature not in pagination] == []


def test_problems_that_wasted_nothing_go_by_executions_whatever_their_burn(site):
    def noted(execution, signature, burn):
        return detection(execution, signature, "0", project="calm", severity="info", estimated_burn=Decimal(burn))

    usage = Usage(input_tokens=1_000_000, output_tokens=0)
    writer_for(site.database).write_events(call(execution_id=name, project="calm", usage=usage) for name in "ab")
    writer_for(site.database).write_detections([noted("a", "context_bloat", 2), *(noted(n, "zombie", 0) for n in "ab")])
    page = words(site.open.get("/projects/calm/problems"))
    assert page.index("zombie") < page.index("context_bloat") and "$" not in page


def test_scan_gives_healthy_work_no_dollars_and_ranks_it_by_executions(tmp_path):
    def lines(name, run):
        return [{"event": msgspec.to_builtins(replace(event, execution_id=name))} for event in run.events]

    long, growing = Story().advancing(9, gap=60, tokens=100_000), Story().times(5, lambda r, n: r.call(2000 * n + 1))
    (tmp_path / "calls.jsonl").write_bytes(ndjson(lines("long", long) + lines("a", growing) + lines("b", growing)))
    table = CliRunner().invoke(build_app(), ["scan", "calls.jsonl"]).stdout.partition("Rules, per")[0]
    rows = re.findall(r"^ (\w+)\S* +(\d) +none +[a-z]", table, re.MULTILINE)
    assert rows == [
        ("context_bloat", "2"),
        ("zombie", "1"),
    ]


def test_a_signature_of_several_problems_leads_to_the_costliest_and_names_the_others(site):
    found = [detection(tool, "zombie", usd, project="shared", problem=f"stuck:{tool}") for tool, usd in ["a1", "b2"]]
    usage = Usage(input_tokens=1_000_000, output_tokens=0)
    writer_for(site.database).write_events(call(execution_id=tool, project="shared", usage=usage) for tool in "ab")
    writer_for(site.database).write_detections(found)
    page = words(site.open.get("/projects/shared/problem?signature=zombie"))
    assert "Problem stuck:b" in page
    assert "zombie has also been a symptom of stuck:a" in page
