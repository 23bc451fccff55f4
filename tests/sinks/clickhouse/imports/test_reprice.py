from decimal import Decimal

from msgspec.structs import replace

from tests.support.spend import HAIKU, M, claude, day, table
from wastewatch.pricing.pricer import Pricer
from wastewatch.schemas.event import ModelPass, Usage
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
    stored = (
        "SELECT * EXCEPT ('cost|rate|priced_later|is_waste') FROM calls WHERE project = {project:String} ORDER BY id"
    )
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


def costs(account, name):
    query = f"SELECT * FROM {name} WHERE project = {{project:String}} ORDER BY model"
    rows = account.database.query(query, {"project": account.project})
    return [(row["cost_usd"], *row.get("unpriced_fees", ())) for row in rows]


def test_regions_fees_and_passes_are_stored_and_priced_the_same_again(account):
    passes = [ModelPass(Usage(input_tokens=M // 10, output_tokens=0), model) for model in ("claude-opus-4-6", "acme-9")]
    account.store(replace(account.call(0, HAIKU, M), region="us", fees={"code_execution": 2}, passes=passes))
    assert costs(account, "events") == [(Decimal("1.43"), "acme-9", "code_execution")]
    assert reprice(account, [])["calls"] == Repriced(1, 0, 0)

    reprice(account, [PRICES[0], {"model": "*", "fees": {"code_execution": "0.05"}}], only_unpriced=True)
    assert costs(account, "events") == [(Decimal("1.73"),)]


def test_the_providers_figure_stands_in_until_there_is_a_price(account):
    rows = [f"2026-06-01T10:00:00Z,{model},{M},0,7.25" for model in ("acme-9", HAIKU)]
    account.load("\n".join(["created_at,model,prompt_tokens,completion_tokens,total_cost", *rows]))
    account.store(*(replace(account.call(0, model, M), reported_cost_usd=7.25) for model in ("acme-9", HAIKU)))
    tables = ("events", "imported_usage")
    assert [costs(account, name) for name in tables] == [[(Decimal("7.25"),), (1,)]] * 2
    assert reprice(account, []) == dict.fromkeys(["calls", "imports"], Repriced(2, 0, 0))

    assert reprice(account, only_unpriced=True) == dict.fromkeys(["calls", "imports"], Repriced(1, 1, 0, -5.25))
    assert [costs(account, name) for name in tables] == [[(2,), (1,)]] * 2


def test_us_only_rows_cost_more_and_are_not_added_to_an_import_that_merged_them(account):
    header = "usage_date_utc,model_version,usage_input_tokens_no_cache,usage_input_tokens_cache_write_5m,"
    header += "usage_input_tokens_cache_write_1h,usage_input_tokens_cache_read,usage_output_tokens,"
    rows = [(day(0), "claude-opus-4-6", M, 0, 0, 0, 0, geo) for geo in ("us", "global", "n/a")]
    account.load(table(f"{header}ignored", *rows))
    account.load(table(f"{header}inference_geo", *rows))
    assert (account.total("cost_usd"), account.total()) == (Decimal("15.5"), 3 * M)
    assert reprice(account, [])["imports"].changed == 0
