"""Live calls always count, with their tags, and an export adds only what it has beyond them."""

from decimal import Decimal

import pytest
from msgspec.structs import replace

from tests.sinks.clickhouse.imports.test_imports import DAY, console, openai
from tests.support.spend import HAIKU, OPUS, M, claude, day, noon, table
from wastewatch.analysis.report.bills import read_exported
from wastewatch.analysis.report.breakdown import TagSpend
from wastewatch.analysis.report.report import Coverage
from wastewatch.analysis.signals.spend_signals import evaluate
from wastewatch.analysis.tag import Tag
from wastewatch.cli.report_view import print_report
from wastewatch.pricing.pricer import Pricer
from wastewatch.schemas.event import ModelPass, Usage
from wastewatch.sinks.clickhouse.period import Period
from wastewatch.sinks.clickhouse.reprice import reprice

OPENROUTER = "created_at,model,prompt_tokens,completion_tokens,total_cost"
GOOGLE = "date,model,input_token_count,output_token_count"


def test_a_small_morning_export_erases_nothing(account):
    account.store(account.call(0, OPUS, 7 * M, tags={"team": "cx"}))
    assert account.load(claude((0, OPUS, M // 10))).project_cost_change_usd == 0
    report = account.report()
    assert (report.cost_usd, report.calls, report.tags) == (35, 1, [TagSpend("team", "cx", 35)])
    (today,) = report.days
    assert (today.live_cost_usd, today.export_cost_usd, today.cost_usd) == (35, Decimal("0.5"), 35)


def test_a_fuller_export_adds_the_rest_for_each_provider_day_and_model(account):
    account.load(console(("09:00", "a", 3 * M), ("10:00", "b", M)))
    account.load(claude((1, OPUS, M)))
    account.store(
        account.call(0, HAIKU, 2 * M, tags={"team": "cx"}),
        account.call(0, HAIKU, M, provider=""),
        account.call(0, OPUS, M),
        account.call(0, f"anthropic/{HAIKU}", M, provider="openrouter"),
        account.call(1, HAIKU, M),
    )
    report = account.report()
    assert report.cost_usd == account.total("cost_usd") == (3 + 1) + 5 + 1 + (1 + 5)
    assert report.coverage == [Coverage("anthropic", 2, 9, 9, 5 / 5, 6)]
    assert {tag.value: tag.cost_usd for tag in report.tags} == {"cx": 2, "a": 0.75, "b": 0.25, "w": 1}
    assert [(each.live_cost_usd, each.export_cost_usd, each.cost_usd) for each in report.days] == [
        (9, 4, 10),
        (1, 5, 6),
    ]
    assert [(row.model, row.input_tokens) for row in report.rows if row.source == "export"] == [(HAIKU, M), (OPUS, M)]


@pytest.mark.parametrize(
    ("live", "export", "tokens", "cost"),
    [
        ({"model": "gpt-4o"}, openai((0, DAY, "a", "gpt-4o-2024-08-06", "", 300_000)), 300_000, "0.75"),
        ({"model": "gpt-4o"}, openai((0, DAY, "", "", "", 300_000)), 300_000, "0.25"),
        ({"model": "gpt-4o", "usage": None}, openai((0, DAY, "a", "gpt-4o", "", 100_000)), 100_000, "0.25"),
        ({"model": "gpt-4o", "service_tier": "batch"}, openai((0, DAY, "a", "gpt-4o", "", 100_000)), 100_000, "0.125"),
        (
            {"model": "anthropic/claude-opus-4.6", "provider": "openrouter"},
            table(OPENROUTER, (noon(0), "anthropic/claude-4.6-opus-20260205", 100_000, 0, 0.5)),
            100_000,
            "0.5",
        ),
        (
            {"model": "models/gemini-2.5-flash", "provider": "google", "cached": 100_000},
            table(GOOGLE, (day(0), "gemini-2.5-flash", 200_000, 0)),
            200_000,
            "0.033",
        ),
        (
            {"model": "claude-opus-4-0", "provider": "anthropic"},
            claude((0, "claude-opus-4-20250514", 100_000)),
            100_000,
            "1.5",
        ),
    ],
    ids=["a date", "no model", "a call without usage", "no tier", "a gateway's names", "no cache counts", "an alias"],
)
def test_what_an_export_spells_otherwise_or_leaves_out_is_not_new_spend(account, live, export, tokens, cost):
    account.store(account.call(0, input_tokens=100_000, **{"provider": "openai"} | live))
    account.load(export)
    assert (account.total(), account.total("cost_usd")) == (tokens, Decimal(cost))


@pytest.mark.parametrize(
    ("seconds", "exported", "tokens"),
    [
        (20, (1, 6), 7),
        (None, (1, 6), 7),
        (20, (3, 4), 7),
        (20, (3, 5), 8),
        (20, (4, 11), 15),
        (5, (3, 6), 9),
    ],
    ids=[
        "by its end",
        "of unknown length",
        "by its start",
        "and other usage",
        "by its end, and other usage",
        "not past it",
    ],
)
def test_a_call_that_runs_past_midnight_counts_once_whichever_day_the_provider_gives_it(
    account, seconds, exported, tokens
):
    late = replace(account.call(0, HAIKU, 2 * M, duration_seconds=seconds), timestamp=noon(0.5).timestamp() - 10)
    account.store(account.call(0, HAIKU, M), late, account.call(1, HAIKU, 4 * M))
    account.load(claude(*((n, HAIKU, count * M) for n, count in enumerate(exported))))
    assert (account.total(), account.total("cost_usd")) == (tokens * M, tokens)


def test_nor_does_it_count_again_on_a_day_without_calls(account):
    account.store(*(replace(account.call(0, model, M), timestamp=noon(0.5).timestamp() - 1) for model in (HAIKU, OPUS)))
    account.load(claude((1, HAIKU, M), (1, OPUS, 3 * M)))
    assert [(row.model, row.input_tokens) for row in account.report(day(1), day(1)).rows] == [(OPUS, 3 * M)]


def test_what_is_beyond_the_calls_is_not_taken_for_short_requests(account):
    account.store(account.call(0, "gpt-4o", 100_000, provider="openai"))
    header = "timestamp,model,n_context_tokens_total,n_generated_tokens_total,n_requests"
    account.load(table(header, (day(0), "gpt-4o", 100_000, 400_000, 4)))
    report = account.report()
    assert (report.cost_usd, report.signals[4].value) == (Decimal("4.25"), 0)


def test_an_advisors_tokens_are_not_counted_again_under_its_own_model(account):
    advice = ModelPass(usage=Usage(input_tokens=100_000, output_tokens=0), model=OPUS)
    account.store(account.call(0, HAIKU, 150_000, passes=[advice]))
    assert account.load(claude((0, HAIKU, 50_000), (0, OPUS, 100_000))).project_cost_change_usd == 0
    account.load(claude((0, HAIKU, 60_000), (0, OPUS, 120_000)))
    assert (account.total(), account.total("cost_usd")) == (180_000, Decimal("0.66"))
    assert reprice(account.database, Pricer(account.settings), account.project, Period())["calls"].changed == 0


def test_the_providers_figure_stands_beside_ours_where_it_differs(account, capsys):
    account.load(table(OPENROUTER, (noon(0), f"anthropic/{HAIKU}", 100_000, 0, 13.33)))
    account.store(account.call(0, HAIKU, M))
    report = account.report()
    assert (report.cost_usd, report.billed_usd) == (Decimal("1.1"), Decimal("14.33"))
    print_report(report)
    text = " ".join(capsys.readouterr().out.split())
    assert "Billed $14.33" in text
    assert "2026-11-02 no live calls $13.33 +$13.33 $0.10" in text


def test_one_provider_stands_against_its_own_export_and_a_model_has_one_name(account, capsys):
    account.store(*(account.call(n, HAIKU, usd * M) for n, usd in enumerate((10, 30, 10))))
    account.store(account.call(0, "gpt-4o", 2 * M, provider="openai"))
    account.load(claude(*((n, f"{HAIKU}-20251001", usd * M) for n, usd in ((0, 12), (1, 28), (3, 7)))))
    report = account.report()
    (bill,) = report.bills
    sides = [*bill.days, bill, bill.on_days_with_both]
    assert [(each.live_cost_usd, each.export_billed_usd, each.difference_usd, each.missing) for each in sides] == [
        *((10, 12, 2, None), (30, 28, -2, None), (10, None, -10, "export"), (None, 7, 7, "live")),
        *((50, 47, -3, None), (40, 40, 0, None)),
    ]
    assert [(each.model, each.cost_usd) for each in report.models] == [(HAIKU, 59), ("gpt-4o", 5)]
    assert {row.model for row in account.report(day(3), day(3)).rows} == {HAIKU}
    print_report(report)
    text = " ".join(capsys.readouterr().out.split())
    assert "2026-11-04 $10.00 no export -$10.00 $10.00 2026-11-05 no live calls $7.00 +$7.00 $7.00" in text
    assert "Period $50.00 $47.00 -$3.00 $59.00" in text


@pytest.mark.parametrize(
    ("live", "tags", "counted"),
    [(10, {}, [1.5, 0.5, 10]), (13, {}, [0, 0, 13]), (8, {"api_key": "a", "app": "web"}, [9, 3, 0])],
    ids=["in proportion", "nothing beyond the calls", "calls that have the tag"],
)
def test_an_exports_tags_share_what_is_beyond_the_calls_and_keep_their_whole_bill(account, live, tags, counted):
    account.load(console(("09:00", "a", 4 * M), ("10:00", "a", 5 * M), ("10:00", "b", 3 * M)))
    account.store(account.call(0, HAIKU, live * M, tags=tags))
    report = account.report()
    assert (report.cost_usd, account.total()) == (sum(counted), sum(counted) * M)
    assert [tag.cost_usd for tag in report.tags if tag.key == "api_key"] == counted[:2]
    assert [(tag.value, tag.billed_usd) for tag in report.bills[0].tags] == [("a", 9), ("b", 3), ("w", 12)]
    sums = account.sums()
    filtered = [sums.for_tag(Tag("api_key", value)) for value in ("a", "b", "")]
    assert [sum(row.cost_usd for row in evaluate(each, account.settings).rows) for each in filtered] == counted
    assert [[day.billed_usd for day in read_exported(each)] for each in filtered] == [[9], [3], []]


def test_parts_that_do_not_divide_evenly_still_add_up(account):
    account.load(console(*(("", key, 1000) for key in "abcdefg")))
    account.store(account.call(0, HAIKU, 6900))
    assert (account.total(), account.total("cost_usd")) == (7000, Decimal("0.007"))


def test_a_fee_without_a_price_is_named(account):
    account.store(account.call(0, HAIKU, M, fees={"unheard_of": 2}))
    report = account.report()
    assert (report.cost_usd, report.unpriced_fees) == (1, ["unheard_of"])
