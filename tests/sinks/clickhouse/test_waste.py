"""Waste never exceeds spend, and a resend adds nothing, whatever the worker remembers."""

from datetime import UTC, datetime, timedelta
from decimal import Decimal

import msgspec
import pytest

from tests.support.engine import apply_event
from tests.support.spend import account, shared_storage  # noqa: F401
from tests.support.stored import CALL_USD, NOON, call, detection, writer_for
from tests.support.waste import amounts_above_cost
from wastewatch.analysis.report.csv_tables import report_csv
from wastewatch.analysis.totals import read_detections, read_executions
from wastewatch.pricing.pricer import Pricer
from wastewatch.schemas.detection import Claim
from wastewatch.schemas.event import ToolDefinitions
from wastewatch.services.scanner import scan
from wastewatch.settings import Settings
from wastewatch.sinks.clickhouse.ingest import rows
from wastewatch.sinks.clickhouse.ingest.rows import event_version
from wastewatch.sinks.clickhouse.period import Period
from wastewatch.sinks.clickhouse.reprice import reprice
from wastewatch.streams.engine.engine import Engine
from wastewatch.streams.engine.state import State

# ruff: noqa: F811

MIDNIGHT = NOON + timedelta(hours=12)
FIRST_DAY, NEXT_DAY = NOON.date(), MIDNIGHT.date()


def loop(account, calls=30, start=NOON):
    """The same request every minute. From the third on it is a warning, which claims all but the first."""
    at = start.timestamp()
    return [call(str(n), project=account.project, timestamp=at + 60 * n, request_hash="same") for n in range(calls)]


def judged(events, **settings):
    """What a worker that remembers nothing publishes."""
    engine, state = Engine(Settings(**settings)), State()
    return [found for event in events for found in apply_event(engine, state, event)] + engine.flush(state)


def deliver(account, events, **settings):
    writer_for(account.database).write_events(events)
    writer_for(account.database).write_detections(judged(events, **settings))


def totals(account):
    (row,) = read_executions(account.database, [(account.project, "run")])
    return row["cost_usd"], row["wasted_usd"]


def warnings(account):
    found = read_detections(account.database, [(account.project, "run")])
    return [each for each in found if each.severity != "info"]


def test_resending_part_of_a_loop_changes_no_dollar_and_takes_none_from_the_first_warning(account):
    events = loop(account)
    deliver(account, events)
    first = {each.id: each.wasted_usd for each in warnings(account)}
    assert totals(account) == (30 * CALL_USD, 29 * CALL_USD)

    deliver(account, events[10:25])
    assert totals(account) == (30 * CALL_USD, 29 * CALL_USD)
    later = [each for each in warnings(account) if each.id not in first]
    assert {each.id: each.wasted_usd for each in warnings(account) if each.id in first} == first
    assert later
    assert {each.estimated_burn for each in account.report().signatures} == {29 * CALL_USD}
    assert {each.wasted_usd for each in later} == {0}


def test_a_claim_on_part_of_a_call_is_not_added_to_its_own_replay(account):
    writer_for(account.database).write_events([call(project=account.project)])
    claimed = [("first", "embedding_waste", "0.001"), ("again", "embedding_waste", "0.001"), ("other", "x", "0.0005")]
    for name, signature, usd in claimed:
        found = detection("run", signature, usd, id=name, project=account.project, claims=[Claim("1", Decimal(usd))])
        writer_for(account.database).write_detections([found])
    assert totals(account) == (CALL_USD, Decimal("0.0015"))


def test_a_warned_run_that_is_resent_after_a_mute_stays_warned(account):
    events = loop(account)
    deliver(account, events)
    before = warnings(account)
    deliver(account, events, rules={"mute_signatures": ["*"]})
    account.database.command("OPTIMIZE TABLE stored_detections FINAL")
    assert before
    assert warnings(account) == before
    assert account.report().wasted_usd == 29 * CALL_USD


def test_claims_that_come_before_their_calls_count_as_the_calls_arrive(account):
    events, writer = loop(account), writer_for(account.database)
    writer.write_detections(judged(events))
    assert totals(account) == (0, 0)
    writer.write_events(events[:10])
    assert totals(account) == (10 * CALL_USD, 9 * CALL_USD)
    writer.write_events(events[10:])
    assert totals(account) == (30 * CALL_USD, 29 * CALL_USD)


@pytest.mark.parametrize(("before", "wasted"), [(10, (9, 20)), (2, (1, 28))], ids=["opened before", "opened after"])
def test_a_loop_across_midnight_gives_each_day_its_own_waste(account, before, wasted):
    deliver(account, loop(account, start=MIDNIGHT - timedelta(minutes=before)))
    for day, calls, repeats in zip((FIRST_DAY, NEXT_DAY), (before, 30 - before), wasted, strict=True):
        report = account.report(day, day)
        assert (report.cost_usd, report.wasted_usd) == (calls * CALL_USD, repeats * CALL_USD)
        assert report.executions[0].wasted_usd == report.signatures[0].wasted_usd == repeats * CALL_USD
        assert all(each.estimated_burn <= report.cost_usd for each in report.signatures)


def test_dollars_of_calls_too_old_to_name_are_placed_on_calls_and_add_up_as_in_a_scan(account):
    fields = {"tools": ToolDefinitions(count=45, bytes=4001), "project": account.project}
    events = [call(f"{n:04}", timestamp=MIDNIGHT.timestamp() - 100 + n, **fields) for n in range(900)]
    assert any(claim.event_id == "" for found in judged(events) for claim in found.claims)
    deliver(account, events)
    (expected,) = scan(events, Settings()).executions
    assert totals(account) == (expected["cost_usd"], expected["wasted_usd"])
    first_day = account.report(FIRST_DAY, FIRST_DAY)
    assert first_day.wasted_usd / first_day.cost_usd == pytest.approx(
        totals(account)[1] / totals(account)[0], abs=Decimal("0.01")
    )

    deliver(account, events[50:])
    assert totals(account)[1] == pytest.approx(expected["wasted_usd"], rel=Decimal("0.005"))
    assert amounts_above_cost(account.database) == []


def wasted_by_call(account):
    statement = "SELECT event_id, sum(usd) AS total FROM claims WHERE project = {project:String} GROUP BY event_id"
    return {
        int(row["event_id"]): row["total"] for row in account.database.query(statement, {"project": account.project})
    }


def test_a_late_warning_has_its_dollars_on_the_very_calls_that_wasted_them(account):
    """Too many tools from call 100 on, at two sizes, with a pause, and a loop that has claimed some calls whole."""
    counts = {n: 40 if n % 2 else 60 for n in range(100, 800) if not 300 <= n < 350}
    events = [call(str(n), project=account.project, timestamp=NOON.timestamp() + 30 * n) for n in range(800)]
    for n, count in counts.items():
        events[n].tools = ToolDefinitions(count=count, bytes=4001)
    for event in events[150:250]:
        event.request_hash = "same"
    at_once = {"rules": {"warning_usd": 0, "disabled": ["retry_storm"]}}
    expected = {}
    for claim in (claim for found in judged(events, **at_once) for claim in found.claims):
        expected[int(claim.event_id)] = expected.get(int(claim.event_id), 0) + claim.usd
    assert expected.keys() == counts.keys()

    assert any(claim.event_id == "" for found in judged(events) for claim in found.claims)
    deliver(account, events)
    assert wasted_by_call(account) == expected
    assert totals(account)[1] == sum(expected.values()) == scan(events, Settings()).executions[0]["wasted_usd"]


def test_states_that_come_back_after_hours_waste_each_call_since_they_were_first_reached_once(account):
    events = [call(str(n), project=account.project, timestamp=NOON.timestamp() + 30 * n) for n in range(600)]
    states = {10: "a", 11: "b", 200: "a", 201: "b", 590: "a", 591: "b"}
    for n, state in states.items():
        events[n].kind, events[n].state_hash, events[n].usage = "checkpoint", state, None
    deliver(account, events)
    assert wasted_by_call(account) == {n: CALL_USD for n in range(10, 591) if n not in states}
    assert [each.estimated_burn for each in warnings(account)] == [576 * CALL_USD]


def test_a_worker_that_lists_no_pending_claims_has_those_dollars_spread_by_cost(account):
    fields = {"tools": ToolDefinitions(count=45, bytes=4001), "project": account.project}
    events = [call(str(n), timestamp=NOON.timestamp() + n, **fields) for n in range(620)]
    published = [msgspec.structs.replace(found, pending_claims=[]) for found in judged(events)]
    writer_for(account.database).write_events(events)
    writer_for(account.database).write_detections(published)
    assert list(wasted_by_call(account).values()) == [published[-1].wasted_usd / 620] * 620


def test_an_event_resent_under_another_day_counts_once_on_the_day_that_kafka_took_first(account):
    events, writer = loop(account, 5), writer_for(account.database)
    restamped = [msgspec.structs.replace(event, timestamp=event.timestamp + 86_400) for event in events]
    writer.write_events(restamped, [event_version(2000, n) for n in range(5)])
    writer.write_detections(judged(restamped))
    writer.write_events(events, [event_version(1000, n) for n in range(5)])
    writer.write_events(restamped, [event_version(3000, n) for n in range(5)])

    assert totals(account) == (5 * CALL_USD, 4 * CALL_USD)
    report = account.report()
    assert ([each.day for each in report.days], report.wasted_usd) == ([FIRST_DAY], 4 * CALL_USD)
    assert account.report(NEXT_DAY, NEXT_DAY).wasted_usd == 0


def test_claims_that_a_sink_of_the_first_release_left_count_once_a_newer_one_takes_over(account):
    events = loop(account, 5)
    writer_for(account.database).write_events(events)
    for found in judged(events):
        account.database.insert("stored_claims", rows.CLAIM_COLUMNS[:8], [row[:8] for row in rows.claim_rows(found)])
        account.database.insert("stored_detections", rows.DETECTION_COLUMNS, [rows.detection_row(found)])
    assert totals(account)[1] == 0
    writer_for(account.database).take_over()
    assert totals(account)[1] == 4 * CALL_USD


@pytest.mark.parametrize(("minutes_ago", "repeats"), [(5, 4), (180, 0)])
def test_a_guard_gets_a_fresh_warnings_dollars_even_before_its_calls_are_stored(account, minutes_ago, repeats):
    events = loop(account, 5, start=datetime.now(UTC) - timedelta(minutes=minutes_ago))
    writer_for(account.database).write_detections(judged(events))
    found = read_detections(account.database, [(account.project, "run")], for_guards=True)
    assert len(found) == len({each.id for each in judged(events)})
    assert sum(each.wasted_usd for each in found) == repeats * CALL_USD


def test_a_burn_that_is_divided_by_time_stays_within_each_days_spend(account):
    writer = writer_for(account.database)
    writer.write_events(loop(account, 10, start=MIDNIGHT - timedelta(minutes=8)))
    span = {"opened_at": MIDNIGHT - timedelta(minutes=1), "updated_at": MIDNIGHT + timedelta(minutes=1)}
    burn = {"estimated_burn": 9 * CALL_USD, "project": account.project}
    writer.write_detections([detection(usd="0", **span, **burn)])
    assert account.report(NEXT_DAY, NEXT_DAY).signatures[0].estimated_burn == 2 * CALL_USD


def test_a_lower_price_lowers_the_waste_too(account):
    deliver(account, loop(account, 5))
    cheaper = Settings(prices=[{"model": "gpt-4o", "input_mtok": 1, "output_mtok": 0}])
    reprice(account.database, Pricer(cheaper), account.project, Period())
    assert totals(account) == (Decimal("0.005"), Decimal("0.004"))


def test_a_loop_on_an_unpriced_model_has_unknown_waste(account):
    deliver(account, [msgspec.structs.replace(event, model="acme-9") for event in loop(account, 5)])
    report = account.report()
    assert (report.wasted_usd, report.waste_is_partial, report.executions[0].waste_is_partial) == (0, True, True)
    assert report_csv(report, "execution").splitlines()[1] == b"run,5,,"

    priced = Settings(prices=[{"model": "acme-9", "input_mtok": 1, "output_mtok": 0}])
    reprice(account.database, Pricer(priced), account.project, Period())
    assert totals(account) == (Decimal("0.005"), Decimal("0.004"))
    unknown = "SELECT countIf(is_waste_unknown) AS unknown FROM calls WHERE project = {project:String}"
    assert account.database.query(unknown, {"project": account.project}) == [{"unknown": 0}]
