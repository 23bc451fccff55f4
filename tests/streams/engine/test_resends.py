"""Events that come twice, and events from hosts whose clocks disagree."""

from decimal import Decimal

import msgspec
import pytest

from tests.streams.stories import CALL_USD, Story, call_at
from wastewatch.services.scanner import scan
from wastewatch.streams.engine.settings import EngineSettings
from wastewatch.streams.engine.state import State, restore, save
from wastewatch.streams.engine.windows import BloomFilter, packed


def state_after(events):
    state = State()
    assert all(state.is_new(event) for event in events)
    return restore(save(state))


@pytest.mark.parametrize("per_second", [1, 300, 10**9])
def test_a_long_execution_is_known_again_from_its_first_event_to_its_last(per_second):
    events = [call_at(n, n // per_second) for n in range(14_000 if per_second == 10**9 else 40_000)]
    state = state_after(events)
    assert not any(state.is_new(event) for event in events)
    assert len(save(state)) < 85_000


def test_an_event_sent_again_with_a_new_time_is_known_among_the_last_12_000():
    state = state_after(call_at(n, n) for n in range(12_000))
    assert not any(state.is_new(call_at(n, 20_000 + n)) for n in range(12_000))


def test_late_events_are_new_though_older_ones_had_the_same_times():
    state = state_after(call_at(n, n / 10) for n in range(12_000))
    assert all(state.is_new(call_at(f"late-{n}", n)) for n in range(1000))


def test_events_in_order_are_new_however_full_the_filter_and_after_a_clock_far_ahead():
    state_after(call_at(n, 10**8 if n % 1000 == 249 and n < 20_000 else n) for n in range(150_000))


@pytest.mark.parametrize(("held", "fewest", "most"), [(10_000, 0, 0), (30_000, 5, 30), (100_000, 6500, 7500)])
def test_how_many_of_50_000_new_keys_the_filter_takes_for_known(held, fewest, most):
    keys = BloomFilter()
    for number in range(held):
        keys.add(packed(str(number)))
    assert fewest <= sum(packed(f"new-{number}") in keys for number in range(50_000)) <= most


def test_a_long_loop_read_twice_wastes_what_it_does_once():
    run, events = Story(), [call_at(n, n // 300, request_hash="same") for n in range(2300)]
    for event in events * 2:
        run.apply(event)
    assert run.wasted == 2299 * CALL_USD


def test_scan_counts_nothing_twice_however_long_ago_it_came_and_whatever_its_time(monkeypatch):
    # With this, the state alone would have let the repeats through.
    monkeypatch.setattr("wastewatch.streams.engine.state._SPARSE_FILTER", 0)
    events = [call_at(n, n // 300, request_hash="same") for n in range(2300)]
    again = [msgspec.structs.replace(event, timestamp=event.timestamp + 10_000) for event in events]
    result = scan(events + again, EngineSettings())
    assert (result.total("cost_usd"), result.total("wasted_usd")) == (2300 * CALL_USD, 2299 * CALL_USD)


def test_a_loop_on_a_slow_clock_is_seen_in_a_long_execution():
    run = Story().times(2600, lambda run, _: run.call(gap=1))
    run.now -= 2500
    assert run.stuck(6).paged == {"tool_loop", "loops"}


@pytest.mark.parametrize("skew", [-600, 600])
def test_a_storm_and_a_tool_loop_on_one_host_are_seen_between_the_calls_of_a_busier_one(skew):
    def storm(run, _):
        run.times(30, lambda run, _: run.call(gap=0.05, tool_results=[]))
        run.call(gap=0, timestamp=run.now + skew, request_hash="again", status=429, usage=None)

    assert Story().times(12, storm).found("retry_storm").evidence["retry_count"] == 12

    run, looping = Story(), Story().stuck(8)
    for event in looping.events:
        run.times(30, lambda run, _: run.call(gap=0.15))
        run.apply(msgspec.structs.replace(event, id=f"other-{event.id}", timestamp=event.timestamp + skew))
    assert "loops" in run.paged


@pytest.mark.parametrize(("skew", "runs"), [(-600, 1), (600, 1), (-7200, 1), (7200, 2)])
def test_only_a_clock_that_is_an_hour_ahead_splits_a_run_and_only_once(skew, runs):
    run = Story()
    for number in range(40):
        run.call(request_hash="same", timestamp=run.now + skew * (number >= 10 and number % 2))
    assert len([found for found in run.detections if found.rule == "loops"]) == runs
    assert run.wasted == Decimal(40 - runs) * CALL_USD
