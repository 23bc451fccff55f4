"""Live against billed, on the overview."""

from tests.app.web.shared_site import links, words
from tests.sinks.clickhouse.imports.test_imports import console
from tests.support.spend import HAIKU, OPUS, Account, M, claude
from wastewatch.analysis.tag import Tag


def test_the_overview_has_every_day_of_a_providers_bill_and_that_of_each_key(site):
    account = Account(site.database, "shop")
    account.store(*(account.call(n, HAIKU, 10 * M) for n in range(15)), account.call(0, "gpt-4o", M, provider="openai"))
    account.load(console(("", "a", 9 * M), ("", "b", 3 * M)))
    reply = site.open.get("/projects/shop/")
    assert "3 Nov 2026 $10.00 no export -$10.00 $10.00 Period $150.00 $12.00 -$138.00 $152.00" in words(reply)
    assert "2 Nov 2026 $10.00 $12.00 +$2.00 $12.00" in words(reply).partition("1 earlier day")[2]
    assert "api_key a $9.00 b $3.00" in words(reply)
    assert "/projects/shop/?tag=api_key%3Da" in links(reply)
    (bill,) = account.report(tag=Tag("api_key", "a")).bills
    assert (bill.export_billed_usd, bill.cost_usd, bill.difference_usd) == (9, 1.5, None)
    whole = words(site.open.get("/projects/shop/table?name=billed"))
    assert "Provider Day Live Billed Difference Side missing Counted anthropic 2 Nov 2026 $10.00 $12.00 $2.00" in whole
    assert "Total $150.00 $12.00 -$138.00 $152.00" in whole


def test_an_export_stands_against_its_own_projects_calls_and_says_if_anothers_may_be_in_it(site):
    billed, other = Account(site.database, "billed"), Account(site.database, "other")
    billed.store(billed.call(20, HAIKU, 6 * M))
    other.store(other.call(20, HAIKU, 3 * M), other.call(21, HAIKU, 50 * M), other.call(20, OPUS, M))
    billed.load(claude((20, HAIKU, 10 * M)))
    report = site.open.get("/v1/report?since=2026-11-22").json
    (bill,) = report["bills"]
    assert (report["cost_usd"], bill["live_cost_usd"], bill["difference_usd"]) == (68, 6, 4)
    remark = "Up to $3.00 may count twice. The anthropic export in billed is added to calls"
    for remarks in report["remarks"], site.open.get("/v1/statement?month=2026-11").json["remarks"]:
        assert [each for each in remarks if each.startswith(remark) and " in other, " in each]
    assert remark in words(site.open.get("/?since=2026-11-22"))
    assert site.open.get("/v1/statement?month=2026-11&project=billed&by=model").json["remarks"] == []
