"""The views, asked as an analyst would ask them. Haiku costs $1 in and $5 out per million, and Opus five times that."""

from datetime import UTC, date, datetime

import pytest
from msgspec.structs import replace

from tests.support.recount import assert_spend_signals_as_their_views
from tests.support.spend import HAIKU, OPUS, M, claude, day, table
from wastewatch.analysis.refresh.rounds import fresh_sums
from wastewatch.analysis.signals.spend_signals import Driver, evaluate
from wastewatch.analysis.tag import Tag
from wastewatch.settings import Settings


def ask(account, signal, until=date(2027, 1, 1)):
    """The report has to agree with it."""
    sums = account.sums(date(2026, 1, 1), until)
    own = [each for each in evaluate(sums, account.settings).signals if each.signal == signal]
    assert_spend_signals_as_their_views(sums, account.settings, own)
    thresholds = ", ".join(f"{name} = {value}" for name, value in getattr(account.settings.signals, signal))
    (row,) = account.database.query(
        f"SELECT * FROM {signal}(project = '{account.project}', since = '2026-01-01', until = '{until}', {thresholds})"
    )
    return row


def verdict(account, signal):
    row = ask(account, signal)
    return row["fired"], pytest.approx(row["wasted_usd"])


@pytest.mark.parametrize(
    ("plain_days", "read", "expected"),
    [(4, 50_000, (True, 1.2 * 0.9)), (5, 50_000, (False, 0)), (0, 100_000, (False, 0)), (4, 0, (False, 0))],
    ids=["one row in five caches", "one in six", "a hit rate of just 10%", "no caching"],
)
def test_low_cache_utilization(account, plain_days, read, expected):
    account.load(claude(*[(n + 1, HAIKU, M) for n in range(plain_days)], (0, HAIKU, M - read, 0, read)))
    assert verdict(account, "low_cache_utilization") == expected


def test_a_day_above_the_target_hit_rate_lessens_the_cache_waste(account):
    account.load(claude((0, HAIKU, 0, 0, 500_000), (1, HAIKU, 9_500_000)))
    assert verdict(account, "low_cache_utilization") == (True, 2 * 0.9)


@pytest.mark.parametrize(("output", "expected"), [(5000, (False, 0)), (5200, (True, 2200 * 5 / M))])
def test_the_output_ratio_is_a_mean_over_rows_that_have_input(account, output, expected):
    account.load(claude((0, HAIKU, 1000, output), (1, HAIKU, M, M), (2, HAIKU, 0, 5)))
    assert verdict(account, "high_output_ratio") == expected


@pytest.mark.parametrize(
    ("opus", "haiku", "expected"), [(14, 30, (False, 0)), (18, 10, (True, 19.6)), (0, 9, (False, 0))]
)
def test_premium_concentration(account, opus, haiku, expected):
    account.load(claude((0, OPUS, opus * M), (0, HAIKU, haiku * M)))
    assert verdict(account, "premium_concentration") == expected


def test_one_model_is_one_under_any_route(account):
    account.store(account.call(0, OPUS, M), account.call(0, f"anthropic/{OPUS}", M, provider="openrouter"))
    assert ask(account, "premium_concentration")["value"] == 1


@pytest.mark.parametrize(
    ("first", "later", "expected"),
    [
        (0, 1_400_000, (True, "warning", 2.8)),
        (0, 1_399_999, (False, "warning", 0)),
        (1, 1_400_000, (True, "info", 2.8)),
        (6, M, (False, "info", 0)),
        (7, 1_400_000, (None, "info", 0)),
    ],
    ids=["40% more", "just under", "the data starts inside the earlier week", "eight flat days", "one week only"],
)
def test_spend_spike(account, first, later, expected):
    account.load(claude(*[(n, HAIKU, M if n < 7 else later) for n in range(first, 14)]))
    row = ask(account, "spend_spike")
    assert (row["fired"], row["severity"], pytest.approx(row["wasted_usd"])) == expected


@pytest.mark.parametrize(("days", "later", "growth"), [(1, 2 * M, 1), (7, 2 * M, 1), (8, M, 0)])
def test_a_spike_is_judged_on_the_14_days_up_to_the_periods_end(account, days, later, growth):
    account.load(claude((-9, HAIKU, M), *[(n, HAIKU, M) for n in range(1, 4)]))
    account.store(*[account.call(n, HAIKU, M if n < 7 else later, tags={"team": "a"}) for n in (0, *range(4, 16))])
    spike = account.report(day(14 - days), day(13)).signals[3]
    assert (spike.value, spike.severity, spike.wasted_usd) == (growth, "warning" if growth else None, 7 * growth)
    assert spike.tags == [Driver("team=a", 10)] * growth


def test_neither_one_old_row_nor_an_unpriced_week_makes_a_spike(account):
    account.load(claude((-60, HAIKU, M), *[(n, HAIKU, M) for n in range(6, 14)]))
    assert ask(account, "spend_spike")["fired"] is False
    account.load(claude(*[(n, "acme-9", M) for n in range(6)]))
    assert ask(account, "spend_spike")["fired"] is None


def test_the_signals_follow_a_tag(account):
    flat = [account.call(number, HAIKU, 100 * M, tags={"team": "flat"}) for number in range(14)]
    account.store(*flat, *(account.call(n, OPUS, M if n < 7 else 16 * M, tags={"team": "up"}) for n in range(14)))
    whole, flat, up = (account.report(tag=tag).signals for tag in (None, Tag("team", "flat"), Tag("team", "up")))
    assert [(signals[3].fired, round(signals[3].value, 2)) for signals in (whole, flat, up)] == [
        (True, 0.71),
        (False, 0),
        (True, 15),
    ]
    assert [signals[2].fired for signals in (whole, flat, up)] == [False, False, True]
    assert up[3].tags == [Driver("team=up", 525)]


@pytest.mark.parametrize(("last_usd", "growth"), [(0.001, 0.5), (6, 1.0)], ids=["one call", "a spike of its own"])
def test_an_unfinished_day_hides_no_spike(account, last_usd, growth):
    account.store(*(account.call(number, HAIKU, M if number < 7 else 3 * M // 2) for number in range(14)))
    late = account.call(14, HAIKU, int(last_usd * M))
    account.store(replace(late, timestamp=late.timestamp - 11.9 * 3600))
    row = ask(account, "spend_spike")
    assert (row["fired"], row["severity"], row["value"]) == (True, "warning", growth)


@pytest.mark.parametrize("ahead", [2, 30])
def test_a_call_dated_in_the_future_hides_no_spike(account, ahead):
    today = (datetime.now(UTC).date() - day(0)).days
    account.store(*(account.call(today - age, HAIKU, M if age > 7 else 2 * M) for age in range(1, 15)))
    account.store(account.call(today + ahead, HAIKU, 10_000))
    row = ask(account, "spend_spike", day(today + ahead))
    assert (row["fired"], row["wasted_usd"]) == (True, 7)


def test_todays_export_is_unfinished(account):
    today = (datetime.now(UTC).date() - day(0)).days
    account.load(claude(*((today - 14 + n, HAIKU, M if n < 7 else 3 * M // 2) for n in range(14)), (today, HAIKU, 9)))
    assert account.report().signals[3].value == 0.5


def test_a_period_without_usage_has_no_spike(account):
    account.load(claude(*[(n, HAIKU, M if n < 7 else 2 * M) for n in range(14)]))
    assert account.report(day(14), day(14)).signals[3].fired is None


def test_live_calls_are_short_one_by_one(account):
    account.store(account.call(0, OPUS, 499), account.call(0, OPUS, 500), account.call(0, HAIKU, 100))
    row = ask(account, "short_interaction_cost")
    assert (row["fired"], row["value"], row["wasted_usd"]) == pytest.approx((True, 2495 / 5095, 499 * 4.9 / M))


@pytest.mark.parametrize(("requests", "fired"), [(2001, True), (2000, False)])
def test_an_export_that_counts_requests_is_judged_by_their_average(account, requests, fired):
    header = "timestamp,model,n_context_tokens_total,n_generated_tokens_total,n_requests"
    account.load(table(header, (day(0), "gpt-4o", M, 0, requests)))
    assert ask(account, "short_interaction_cost")["fired"] is fired


@pytest.mark.parametrize(("tokens", "fired"), [(200, True), (300, False)])
def test_an_export_that_does_not_is_judged_by_the_day(account, tokens, fired):
    header = "date,model,input_token_count,output_token_count"
    account.load(table(header, *[(f"{day(0)} {hour}:00", "gemini-2.5-pro", tokens, 5) for hour in (10, 11)]))
    assert ask(account, "short_interaction_cost")["fired"] is fired


def test_with_no_data_no_signal_can_tell(account):
    signals = evaluate(account.sums(), account.settings).signals
    assert [(signal.fired, signal.wasted_usd) for signal in signals] == [(None, 0)] * 5


def test_a_lighter_model_that_is_dearer_is_not_recommended(account):
    account.settings = Settings(quality_tier={HAIKU: OPUS})
    account.load(claude((0, HAIKU, M)))
    premium = evaluate(account.sums(), account.settings).signals[2]
    assert (premium.fired, premium.wasted_usd, premium.lighter_model) == (True, 0, None)
    assert premium.models == [Driver(HAIKU, 0)]


def test_thresholds_are_settings(account):
    account.load(claude((0, HAIKU, M, 2 * M, M), (0, OPUS, 900), (13, HAIKU, M, 2 * M, 2 * M)))
    thresholds = {
        "low_cache_utilization": {"hit_rate": 0.9},
        "high_output_ratio": {"ratio": 0.5},
        "premium_concentration": {"share": 0},
        "spend_spike": {"growth": 0.001},
        "short_interaction_cost": {"input_tokens": 1000, "share": 0},
    }
    for settings, fired in (Settings(), False), (Settings(signals=thresholds), True):
        signals = evaluate(fresh_sums(account.database, settings, [account.project]), settings).signals
        assert [signal.fired for signal in signals] == [fired] * 5


def test_a_hit_rate_of_zero_is_not_quoted_as_fine_where_nobody_caches(account):
    account.load(claude((0, HAIKU, M)))
    signal = evaluate(account.sums(), account.settings).signals[0]
    assert (signal.fired, signal.value) == (False, 0)
    assert signal.note == "Little or no prompt caching is in use, so its hit rate is not judged."
