from decimal import Decimal

from tests.support.spend import HAIKU, M, claude, day
from wastewatch.pricing.pricer import Pricer
from wastewatch.settings import Settings
from wastewatch.sinks.clickhouse import reprice as repricing
from wastewatch.sinks.clickhouse.period import Period
from wastewatch.sinks.clickhouse.reprice import Repriced

PRICES = [{"model": "acme-9", "input_mtok": 2}, {"model": HAIKU, "input_mtok": "0.5"}]


def reprice(account, prices=PRICES, since=None, **options):
    pricer = Pricer(Settings(prices=prices))
    return repricing.reprice(account.database, pricer, account.project, Period(since), **options)


def test_a_later_price_reaches_stored_calls_and_imports(account, monkeypatch):
    monkeypatch.setattr(repricing, "PAGE_ROWS", 2)
    account.load(claude((0, "acme-9", M), (1, "acme-9", M), (2, HAIKU, M), (3, "acme-9", "")))
    events = [account.call(5, model, M, tags={"team": "ads"}) for model in ("acme-9", "acme-9", HAIKU, "other")]
    account.store(*events)
    stored = "SELECT * EXCEPT ('cost|rate') FROM calls WHERE project = {project:String} ORDER BY id"
    before = account.database.query(stored, {"project": account.project})

    assert reprice(account) == dict.fromkeys(["calls", "imports"], Repriced(4, 3, 1, Decimal("3.5")))
    account.store(*events)
    assert (account.total("cost_usd"), account.total()) == (9, 7 * M)
    assert account.database.query(stored, {"project": account.project}) == before
    assert reprice(account) == dict.fromkeys(["calls", "imports"], Repriced(4, 0, 1))


def test_it_can_keep_to_unpriced_rows_and_to_a_period(account):
    account.load(claude((0, "acme-9", M), (1, "acme-9", M), (1, HAIKU, M)))
    account.store(account.call(-1, "acme-9", M), account.call(2, "acme-9", M), account.call(2, HAIKU, M))
    reprice(account, since=day(1), only_unpriced=True)
    assert account.total("cost_usd") == 6


def test_a_fuller_import_still_replaces_a_repriced_row(account):
    account.load(claude((0, HAIKU, M)))
    reprice(account)
    assert account.load(claude((0, HAIKU, M))).unchanged == 1
    assert account.total("cost_usd") == Decimal("0.5")
    account.load(claude((0, HAIKU, 3 * M)))
    assert account.total("cost_usd") == 3
