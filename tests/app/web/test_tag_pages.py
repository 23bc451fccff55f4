"""Spend by team, and pages that a tag narrows."""

import csv
import io
import re
from decimal import Decimal

import msgspec
import pytest
from msgspec.structs import replace
from typer.testing import CliRunner

from tests.app.web.serving import call_line
from tests.app.web.shared_site import links, loop, words
from tests.support.company import cron
from tests.support.conversations import DAY, START
from wastewatch.analysis.refresh.rounds import fresh_sums
from wastewatch.analysis.report.csv_tables import report_csv
from wastewatch.analysis.report.report import Report
from wastewatch.analysis.report.shares import by_tag
from wastewatch.analysis.signals.kinds import KINDS
from wastewatch.analysis.signals.queries import read_traffic, summarise
from wastewatch.analysis.tag import Tag
from wastewatch.cli.main import build_app
from wastewatch.services.scratch_database import load
from wastewatch.sinks.clickhouse.marks import refresh_turn

AT = int(START) - 1_760_000_000


@pytest.fixture(scope="module", autouse=True)
def company(site):
    """In `support`, cx and ops are stuck on a tool each, data repeats a request, and one call has no tag.

    The last two calls of cx's loop are those of ops, and one is wasted.
    `billing` has more of cx, and so has a third project.
    """
    lines = [*loop(start=AT, tags={"team": "cx"})]
    site.store("support", lines[:6] + [line | {"tags": {"team": "ops"}} for line in lines[6:]])
    site.store("support", loop(6, "deploy", start=AT + 60, execution_id="release-7", tags={"team": "ops"}))
    site.store("support", [call_line(AT, execution_id="nobody")])
    digests = [replace(event, project="support") for event in cron(9, tags={"team": "data"})]
    load(site.database, digests, site.open.settings)
    site.store("billing", loop(1, start=AT + 3 * DAY, tags={"team": "cx"}))
    site.store("hidden", loop(start=AT, tags={"team": "cx", "private": "yes"}))


@pytest.mark.parametrize("tag", [Tag("team", "cx"), Tag("team", ""), Tag("a=b%3D", "c=%3D")])
def test_a_tag_is_read_as_it_is_written(tag):
    assert Tag.parse(str(tag)) == tag


def test_the_overview_divides_spend_and_waste_by_team_and_shows_what_is_untagged(site):
    reply = site.open.get("/projects/support/")
    table = "data 38% $2.25 $0.00 ops 35% $2.08 $1.30 cx 26% $1.56 $1.30 Untagged <0.1% $0.0035 $0.00"
    assert f"Spend by team team service Value Share of spend Spend Wasted {table}" in words(reply)
    assert {"/projects/support/?by=service", "/projects/support/?tag=team%3D"} < set(links(reply))


def test_values_beyond_the_costliest_are_counted(site):
    found = by_tag(fresh_sums(site.database, site.open.settings, ["support"]), "team", 1, "service")
    assert ([share.name for share in found.values], found.more, found.untagged.cost_usd) == (
        ["data"],
        2,
        Decimal("0.0035"),
    )


def test_a_filtered_overview_has_only_that_teams_dollars_and_its_links_keep_the_filter(site):
    reply = site.open.get("/projects/support/?tag=team%3Dcx&days=7")
    text = words(reply)

    assert "Spend $1.56 6 calls Avoidable $1.30 83% of spend, with what is wasted Wasted $1.30" in text
    assert "$1.56 spent, $1.30 wasted" in text
    assert "Signals those across executions judge each whole service" in text
    assert [other for other in ("deploy", "release-7", "digest") if other in text] == []
    unfiltered = {link for link in links(reply) if link.startswith("/projects/") and "tag=team%3Dcx" not in link}
    assert unfiltered == {"/projects/support/?days=7"}, "only the link that removes it"


def test_a_wasted_dollar_belongs_to_the_tag_of_its_call_on_every_list(site):
    problems = words(site.open.get("/projects/support/problems?tag=team%3Dops"))
    assert re.findall(r"(stuck:\w+) .*?(\$[\d.]+)", problems) == [
        ("stuck:deploy", "$1.04"),
        ("stuck:read_file", "$0.26"),
    ]
    page = words(site.open.get("/projects/support/problem?problem=stuck:deploy&tag=team%3Dcx"))
    assert "No execution that passes the filter had this problem" in page
    executions = words(site.open.get("/projects/support/executions?tag=team%3D"))
    assert "1 execution Last seen Calls Cost Wasted nobody" in executions


def test_a_signal_says_how_far_a_filter_reaches_it(site):
    def page(signal, team):
        return words(site.open.get(f"/projects/support/problem?problem={signal}&tag=team%3D{team}"))

    assert "$2.00 spent on repeats" in page("repeated_request", "data")
    assert "$2.00" not in page("repeated_request", "cx")
    assert "judges whole services" in page("repeated_request", "cx")
    assert "judges whole services" not in page("spend_spike", "cx")


def test_all_the_projects_of_a_reader_add_up_and_no_other_does(site):
    session = site.session("billing-both", site.session("support-read"))
    text = words(site.guarded.get("/", session))
    assert "2 projects $6.15 $2.60" in text
    assert re.search(r"cx \d+% \$1.82 \$1.30", text)
    assert [secret for secret in ("hidden", "private") if secret in text] == []
    assert "2 projects $1.82 $1.30" in words(site.guarded.get("/?tag=team%3Dcx", session))
    assert "2 projects $0.26 $0.00" in words(site.guarded.get("/?days=1", session))


def test_the_report_takes_a_tag_and_lists_problems(site, shared_storage, monkeypatch):
    for key, value in shared_storage[0].items():
        monkeypatch.setenv(f"WASTEWATCH_{key.upper()}", value)

    def report(*words):
        return CliRunner().invoke(build_app(), ["report", "--project", "support", *words])

    ops = msgspec.json.decode(report("--tag", "team=ops", "--json").stdout, type=Report)
    assert (ops.tag, float(ops.cost_usd), float(ops.wasted_usd)) == ("team=ops", 2.08, 1.3)
    assert [(each.key, each.value) for each in ops.tags] == [("team", "ops")]
    first, second, *_ = csv.DictReader(io.StringIO(report_csv(ops, "problem").decode()))
    assert [(row["problem"], row["wasted_usd"]) for row in (first, second)] == [
        ("stuck:deploy", "1.04"),
        ("stuck:read_file", "0.26"),
    ]
    assert "tool_loop:deploy" in first["signatures"].split(", ")
    assert "KEY=VALUE" in str(report("--tag", "team").exception)


def test_what_drove_a_signal_names_every_team_and_says_what_its_dollars_are(site):
    for team, calls in [("a", 3), ("b", 2), ("c", 1)]:
        tags = {"team": team, **dict.fromkeys(["env", "region", "release", "tier", "zone"], "one")}
        site.store("driven", loop(calls, model="gpt-5.4", execution_id=team, tags=tags))
    page = words(site.open.get("/projects/driven/problem?problem=premium_concentration"))
    assert "Models , by saving: gpt-5.4" in page
    assert re.search(r"Tag team , by spend on those models: a \(\S+\), b \(\S+\), c \(\S+\)", page)

    settings = site.open.settings
    traffic = read_traffic(fresh_sums(site.database, settings, ["driven"]), settings)
    judged = {
        name for name, kind in KINDS.items() if summarise(kind, [], settings, has_calls=True, traffic=traffic).judged
    }
    assert judged == {"repeated_request", "provider_errors"}
    assert "Not judged Little or no" in words(site.open.get("/projects/driven/problem?problem=low_cache_utilization"))


def test_a_page_says_when_its_sums_are_behind(site):
    page = "/projects/support/problems?days=all"
    assert "behind" not in words(site.open.get(page))
    site.database.command(
        "INSERT INTO stored_marks (project, day, marked_at) SELECT 'support', '2020-01-01', now64() - 60"
    )
    with refresh_turn(site.database):
        assert "more than 15 seconds behind. They lack the latest changes to 1 day" in words(site.open.get(page))
    assert "behind" not in words(site.open.get(page))
