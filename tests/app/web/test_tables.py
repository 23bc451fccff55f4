"""The whole of each table that a page cuts short, its file, and the report's own tables and route."""

import csv
import io
import json
from decimal import Decimal

import pytest
from msgspec.structs import replace
from typer.testing import CliRunner

from tests.app.web.serving import bearer
from tests.app.web.shared_site import FORM, links, words
from tests.support.company import cron, plain_call, stuck
from tests.support.spend import HAIKU, Account, M, claude, noon
from wastewatch.cli.main import build_app
from wastewatch.web.dashboard import tables

AT = noon(0).timestamp()
DAYS = "since=2026-11-02&until=2026-11-02"


@pytest.fixture(scope="module", autouse=True)
def shop(site):
    """On one day: 22 loops of $2.50 that waste $2 each, 120 customers at $0.25, a job at $1, and $4 in an export.

    21 of the loops repeat the first one's requests, and the job repeats its own three times.
    """
    account = Account(site.database, "support")
    loops = [event for n in range(22) for event in stuck(f"loop-{n}", AT, tool=f"tool_{n}")]
    account.judge(
        *(replace(event, tags=event.tags | {"team": "cx"}) for event in loops),
        *(plain_call(f"buy-{n}", AT, "shop", tags={"customer": f"c{n}", f"key{n % 20}": "x"}) for n in range(120)),
        *cron(4, every=600, start=AT),
        *(account.call(1, f"house-{n}", 10, execution_id=f"own-{n}", tags={"team": "=lab"}) for n in range(13)),
    )
    account.load(claude((0, HAIKU, 4 * M)))
    site.open.post("/projects/support/budgets", "usd=5&period=month", FORM)
    Account(site.database, "billing").store(plain_call("other", AT, "shop", tags={"customer": "secret"}))


@pytest.fixture
def report(shared_storage, monkeypatch):
    for key, value in shared_storage[0].items():
        monkeypatch.setenv(f"WASTEWATCH_{key.upper()}", value)
    return lambda *given: CliRunner().invoke(build_app(), ["report", "--project", "support", *given]).stdout


def read(text):
    return list(csv.DictReader(io.StringIO(text)))


def added(rows, column="cost_usd"):
    return sum(Decimal(row[column] or 0) for row in rows)


def fetch(site, query):
    reply = site.open.get(f"/projects/support/download?{query}")
    assert reply.headers["Content-Type"] == "text/csv; charset=utf-8", words(reply)
    return read(reply.text)


def test_each_tag_in_a_reports_file_adds_up_to_the_total(report):
    rows = read(report("--csv", "--by", "tag"))
    assert {added(row for row in rows if row["key"] == key) for key in {row["key"] for row in rows}} == {90}
    teams = [(row["value"], row["cost_usd"]) for row in rows if row["key"] == "team"]
    assert teams == [("cx", "55"), ("'=lab", ""), ("", "35")]


@pytest.mark.parametrize(
    ("by", "column", "count", "total"),
    [("execution", "cost_usd", 160, 90), ("problem", "wasted_usd", 22, 44), ("signature", "wasted_usd", 22, 44)],
)
def test_a_reports_file_is_not_cut_short(report, by, column, count, total):
    rows = read(report("--csv", "--by", by))
    assert len(rows) >= count and added(rows, column) == total


def test_the_route_gives_the_commands_json_which_says_what_its_tags_leave_out(site, report):
    found = site.guarded.get(f"/v1/report?{DAYS}", bearer("support-read")).json
    assert found == json.loads(report("--json", "--since", "2026-11-02", "--until", "2026-11-02"))
    assert {"key": "customer", "unlisted_usd": 5, "untagged_usd": 60} in found["tag_rests"]
    both = site.open.get("/v1/report?tag=service%3Dshop").json
    assert both.keys() == found.keys()
    assert [(each["project"], each["cost_usd"]) for each in both["projects"]] == [("support", 30), ("billing", 0.25)]
    assert (both["cost_usd"], site.open.get("/v1/report?day=1").status) == (30.25, 400)


def test_the_table_by_tag_leads_to_all_its_values_and_to_their_file(site):
    offered = links(site.open.get(f"/projects/support/?by=customer&{DAYS}"))
    whole = site.open.get(next(link for link in offered if "table?name=tag&" in link))
    assert "121 rows" in words(whole) and "c99 $0.25" in words(whole) and "(untagged) $60.00" in words(whole)
    assert "Total $90.00 $44.00" in words(whole)
    file = site.open.get(next(link for link in links(whole) if "download" in link))
    assert "support-tag-customer-2026-11-02-2026-11-02.csv" in file.headers["Content-Disposition"]
    assert (len(read(file.text)), added(read(file.text))) == (121, 90)


def test_a_file_keeps_the_period_and_the_tag(site, monkeypatch):
    monkeypatch.setattr(tables, "_AT_ONCE", 60)
    assert [len(fetch(site, f"name=model&{query}")) for query in ("", DAYS, "tag=team%3D%3Dlab")] == [15, 2, 13]
    assert len({row["execution_id"] for row in fetch(site, f"name=execution&{DAYS}")}) == 146
    loops = fetch(site, "name=execution&tag=team%3Dcx")
    assert (len(loops), added(loops), added(loops, "wasted_usd")) == (22, 55, 44)


@pytest.mark.parametrize(
    ("page", "name", "column", "count", "total"),
    [
        ("savings", "saving", "usd", 24, "55.25"),
        ("problems", "problem", "wasted_usd", 22, "44"),
        ("problem?problem=stuck:tool_1", "problem-execution", "wasted_usd", 1, "2"),
        ("problem?problem=repeated_request", "finding", "usd", 2, "53.25"),
        ("execution?id=loop-1", "call", "cost_usd", 10, "2.5"),
        ("budgets", "budget", "limit_usd", 1, "5"),
        ("what-if?tier=batch", "what-if", "saving_usd", 3, "43"),
    ],
)
def test_a_page_offers_its_tables_as_files(site, page, name, column, count, total):
    files = {
        link.partition("name=")[2].partition("&")[0]: read(site.open.get(link).text)
        for link in links(site.open.get(f"/projects/support/{page}"))
        if "/download?" in link
    }
    assert all(files.values())
    assert (sum(1 for row in files[name] if added([row], column)), added(files[name], column)) == (
        count,
        Decimal(total),
    )


def test_the_smaller_tables_have_the_right_rows(site):
    def shown(query):
        return words(site.open.get(f"/projects/support/table?{query}"))

    assert "13 rows" in shown("name=unpriced") and "23 rows" in shown("name=tag-key")
    assert added(fetch(site, "name=input"), "usd") == 86
    assert [row["cost_usd"] for row in read(site.open.get("/download?name=project").text)] == ["90", "0.25"]
    assert fetch(site, "name=publication&problem=spend_spike") == fetch(site, "name=open-signal") == []


def test_a_table_holds_only_what_its_reader_may_see(site):
    session = site.session("support-read")
    assert "secret" in site.open.get("/download?name=tag&by=customer").text
    assert added(read(site.guarded.get("/download?name=tag&by=customer", session).text)) == 90
    for path, headers in ("/table?name=tag", {}), ("/projects/billing/download?name=tag", session):
        assert site.guarded.get(path, headers).headers["Location"].startswith("/sign-in")
    assert "did you mean 'model'?" in words(site.open.get("/projects/support/table?name=models"))
    assert site.open.get("/download?name=call").status == 404
