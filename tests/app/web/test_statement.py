"""The statement, as a command, a route, a page and a file."""

import csv
import io
import json
import re
from datetime import UTC, datetime
from decimal import Decimal

import pytest
from msgspec.structs import replace
from playwright.sync_api import expect
from typer.testing import CliRunner

from tests.app.web.serving import bearer
from tests.app.web.shared_site import words
from tests.app.web.test_browser import browser, follow, page, stat  # noqa: F401
from tests.support.company import cron, plain_call, stuck
from tests.support.spend import HAIKU, Account, M, claude, noon
from wastewatch.analysis.refresh.rounds import fresh_sums
from wastewatch.analysis.statement.month import Month
from wastewatch.analysis.statement.statement import build_statement
from wastewatch.cli.main import build_app
from wastewatch.schemas.errors import SettingsError
from wastewatch.settings import Settings

NOVEMBER, AT = Month(2026, 11), noon(0).timestamp()
DECEMBER_1 = datetime(2026, 12, 1, tzinfo=UTC).timestamp()
OCTOBER_31 = datetime(2026, 11, 1, tzinfo=UTC).timestamp() - 1


def spent(name, usd, at=AT, **tags):
    return plain_call(name, at, "shop", int(usd * 400_000), tags=tags)


@pytest.fixture(scope="module", autouse=True)
def company(site):
    """In November `support` spends $12.25, of which $2 is wasted and $0.75 more is avoidable. `billing` spends $11."""
    support, billing = Account(site.database, "support"), Account(site.database, "billing")
    support.judge(
        *(replace(event, tags=event.tags | {"team": "cx"}) for event in stuck("loop", AT)),
        *cron(4, every=600, start=AT, tags={"team": "data"}),
        support.call(0, HAIKU, M, execution_id="light", tags={"team": "cx", "customer": "=acme"}),
        spent("named", 0.75, team="(untagged)"),
        spent("nobody", 2),
        spent("left", 4, OCTOBER_31, team="gone"),
        spent("earlier", 5, OCTOBER_31, team="cx"),
        spent("later", 7, DECEMBER_1, team="cx"),
    )
    support.load(claude((0, HAIKU, 6 * M)))
    # 2,000 customers at $0.004 each.
    billing.store(
        *(spent(f"c{n}", 0.004, team="cx", customer=f"c{n}") for n in range(2000)),
        spent("last", 3, DECEMBER_1 - 1, team="ops", model="a tag"),
        billing.call(0, "house-model", 500, tags={"team": "ops"}),
    )


@pytest.fixture
def run(shared_storage, monkeypatch):
    for key, value in shared_storage[0].items():
        monkeypatch.setenv(f"WASTEWATCH_{key.upper()}", value)
    return lambda *given: CliRunner().invoke(build_app(), ["statement", *map(str, given)], catch_exceptions=False)


def fetch(site, query=""):
    return site.open.get(f"/v1/statement?month=2026-11&{query}").json


def column(statement, key="usd"):
    return {row["value"]: row[key] for row in statement["rows"]}


def money(text):
    return Decimal(re.sub("[$,+]", "", text).replace("unknown", "0"))


def test_every_team_has_its_month_the_one_before_and_what_it_wasted(site, run):
    found = json.loads(run("--month", "2026-11", "--json").stdout)
    keys = ("value", "usd", "previous_usd", "change_usd", "wasted_usd", "avoidable_usd", "has_unpriced")
    assert [tuple(row[key] for key in keys) for row in found["rows"]] == [
        ("cx", 11.5, 5, 6.5, 2, 2, False),
        ("ops", 3, 0, 3, 0, 0, True),
        ("data", 1, 0, 1, 0, 0.75, False),
        ("(untagged)", 0.75, 0, 0.75, 0, 0, False),
        ("gone", 0, 4, -4, 0, 0, False),
        ("", 7, 0, 7, 0, 0, False),
    ]
    assert (found["total_usd"], found["previous_total_usd"], found["projects"]) == (23.25, 9, ["billing", "support"])
    assert (found["unpriced_calls"], found["unpriced_tokens"], found["unpriced_models"]) == (1, 500, ["house-model"])
    assert fetch(site) == found

    report = site.open.get("/v1/report?since=2026-11-01&until=2026-11-30").json
    assert (report["cost_usd"], report["wasted_usd"], report["avoidable_usd"]) == (23.25, 2, 2.75)
    assert (found["wasted_usd"], found["avoidable_usd"]) == (2, 2.75)


@pytest.mark.parametrize(
    ("by", "some"),
    [
        ("project", {"support": (12.25, 2.75), "billing": (11, 0)}),
        ("Provider", {"openai": (17.25, 2.75), "anthropic": (6, 0)}),
        ("service", {"fixer": (2.5, 2), "digest": (1, 0.75), "": (6, 0)}),
        ("%20TEAM%20,%20model,", {"team=cx, model=gpt-4o": (10.5, 2), f"team=cx, model={HAIKU}": (1, 0)}),
        ("team,customer", {"team=cx, customer=": (2.5, 2), "team=cx, customer=c7": (0.004, 0)}),
        ("team,service", {"team=cx, service=shop": (8, 0), "team=, service=shop": (2, 0), "team=, service=": (5, 0)}),
        ("tag:model", {"a tag": (3, 0), "": (20.25, 2.75)}),
    ],
)
def test_any_division_adds_up(site, by, some):
    found = fetch(site, f"by={by}")
    usd, avoidable = column(found), column(found, "avoidable_usd")
    assert {value: (usd[value], avoidable[value]) for value in some} == some
    sums = [sum(column(found, key).values()) for key in ("usd", "rounded_usd", "previous_usd", "wasted_usd")]
    assert [*sums, sum(avoidable.values())] == pytest.approx([23.25, 23.25, 9, 2, 2.75])


def test_what_is_muted_is_not_avoidable(site):
    mutes = [{"project": "support", "problem": "repeated_request:digest"}]
    settings = Settings(mutes=mutes)
    found = build_statement(fresh_sums(site.database, settings, ["support"]), settings, NOVEMBER, "team")
    assert {row.value: row.avoidable_usd for row in found.rows if row.avoidable_usd} == {"cx": 2}


def test_thousands_of_rows_under_a_cent_add_up_in_the_terminal_and_on_the_page(site, run):
    text = run("--month", "2026-11", "--by", "customer", "--project", "billing").stdout
    assert "Unpriced 1 call with 500 tokens of house-model; not in the total" in " ".join(text.split())
    printed = [line.split()[:2] for line in text.partition("Avoidable")[2].splitlines() if "$" in line]
    html = site.open.get("/statement?month=2026-11&by=customer&project=billing").text
    shown = re.findall(r'<th scope="row"[^>]*>(?:<\w+>)?([^<]+).*?<td class="n">([^<]+)', html)
    assert list(map(list, shown)) == printed
    *rows, total = printed
    assert (len(rows), sum(money(usd) for _, usd in rows), total) == (2001, 11, ["Total", "$11.00+"])
    assert {usd for _, usd in rows} == {"$0.01", "$0.00", "$3.00+"}


def test_a_value_named_untagged_is_not_the_untagged_row(site, run):
    for text in " ".join(run("--month", "2026-11").stdout.split()), words(site.open.get("/statement?month=2026-11")):
        assert '"(untagged)" $0.75 $0.00 +$0.75 $0.00 $0.00 gone $0.00 $4.00 -$4.00 -100%' in text
        assert " (untagged) $7.00 $0.00 +$7.00 $0.00 $0.00" in text


def test_a_file_keeps_text_as_text_and_a_fall_as_a_number(site, run):
    body = run("--month", "2026-11", "--by", "customer,team", "--csv").stdout_bytes
    assert body == site.open.get("/v1/statement?month=2026-11&by=customer,team&format=csv").body
    rows = {(row["customer"], row["team"]): row for row in csv.DictReader(io.StringIO(body.decode()))}
    assert (rows["'=acme", "cx"]["usd"], rows["", "gone"]["change_usd"]) == ("1", "-4")
    assert sum(Decimal(row["usd"]) for row in rows.values()) == Decimal("23.25")


@pytest.mark.parametrize("text", ["2026-01", "2026-1", " 1/2026", "January 2026", "jan. 2026", "2026/01", "202601"])
def test_a_month_is_read_as_people_write_it(text):
    assert (Month.parse(text), str(Month.parse(text).previous)) == (Month(2026, 1), "2025-12")


@pytest.mark.parametrize("text", ["2026", "November", "2026-13", "11/26", "2026-11-05", "0001-01"])
def test_what_is_no_month_is_refused(text):
    with pytest.raises(SettingsError, match="like 2026-11"):
        Month.parse(text)


def test_it_says_why_it_is_not_what_was_expected(site, run):
    misspelt = fetch(site, "by=custmer")
    assert column(misspelt) == {"": 23.25} and "did you mean 'customer'?" in misspelt["remarks"][-1]
    present = Month.of(datetime.now(UTC).date())
    assert site.open.get("/v1/statement").json["month"] == str(present.previous)
    assert "is not over" in run("--month", present).stderr
    assert "has not begun" in words(site.open.get("/statement?month=2100-01"))
    assert "did you mean 'month'?" in site.open.get("/v1/statement?mont=2026-11").json["error"]
    assert "did you mean 'support'?" in site.open.get("/v1/statement?project=suport").json["error"]
    assert site.open.get("/statement?month=soon").status == 400
    with pytest.raises(SettingsError, match="did you mean 'support'"):
        run("--project", "suport")


def test_a_reader_gets_only_the_projects_that_they_may_read(site):
    for route in "statement?month=2026-11", "report?since=2026-11-01&until=2026-11-30":
        found = site.guarded.get(f"/v1/{route}", bearer("billing-both")).json
        assert found.get("total_usd", found.get("cost_usd")) == 11
        asked = [(route, {}), (route, bearer("support-write")), (f"{route}&project=billing", bearer("support-read"))]
        assert [site.guarded.get(f"/v1/{path}", headers).status for path, headers in asked] == [401, 403, 403]
    session = site.session("support-read")
    text = words(site.guarded.get("/statement?month=2026-11", session))
    assert "Total $12.25" in text and "billing" not in text and "ops" not in text
    for path in "/statement", "/statement.csv":
        for query, headers in ("", {}), ("?project=billing", session):
            assert site.guarded.get(path + query, headers).headers["Location"].startswith("/sign-in")


def test_finance_follows_a_month_from_the_navigation_to_its_file(site, page):  # noqa: F811
    page.goto(site.open.url + "/projects/support/budgets")
    follow(page, "link", "Statement")
    page.get_by_role("combobox", name="Month").select_option(label="December 2026")
    page.get_by_role("combobox", name="Then by").select_option("project")
    follow(page, "button", "Show")
    follow(page, "link", "← November 2026")
    expect(page.get_by_role("heading", level=1)).to_have_text("Statement for November 2026")
    assert (stat(page, "Total"), stat(page, "Change")) == ("$23.25+", "+$14.25")
    shown = [cells.split("\t")[:3] for cells in page.locator("tbody tr").all_inner_texts()]
    assert shown[:2] == [["cx", "billing", "$8.00"], ["cx", "support", "$3.50"]]

    with page.expect_download() as started:
        page.get_by_role("link", name="Download CSV").click()
    assert started.value.suggested_filename == "statement-2026-11-by-team-project.csv"
    rows = list(csv.DictReader(started.value.path().read_text().splitlines()))
    assert [(row["project"], Decimal(row["usd"])) for row in rows] == [(name, money(usd)) for _, name, usd in shown]
    page.set_viewport_size({"width": 360, "height": 700})
    assert page.evaluate("document.documentElement.scrollWidth") <= 360
