import csv
import io
from decimal import Decimal

import pytest

from tests.support.spend import HAIKU, OPUS, Account, M, claude, day, noon
from wastewatch.analysis.report.breakdown import ExecutionSpend, TagSpend
from wastewatch.analysis.report.csv_tables import report_csv
from wastewatch.analysis.report.report import SignatureWaste
from wastewatch.analysis.signals.spend_signals import Driver
from wastewatch.pricing.pricer import Pricer
from wastewatch.schemas.detection import Detection
from wastewatch.sinks.clickhouse.ingest.writer import Writer


def test_it_adds_up_live_calls_once_by_day_model_tag_and_execution(account):
    twice = account.call(0, OPUS, M, tags={"team": "search"}, execution_id="loop")
    account.store(twice, account.call(1, HAIKU, 2 * M, cached=M, tags={"team": "ads"}))
    account.store(
        twice,
        account.call(1, "acme-9", 70, 7),
        account.call(1, "", 0, status=500, usage=None),
        account.call(1, "", 0, kind="end", usage=None),
    )
    detection = Detection(
        id="d1",
        revision=1,
        project=account.project,
        execution_id="loop",
        rule="tool_loop",
        signature="tool_loop:read",
        severity="warning",
        note="",
        confidence=1,
        suggested_action="",
        evidence={},
        opened_at=noon(0),
        updated_at=noon(0),
        estimated_burn=Decimal(3),
        wasted_usd=Decimal(2),
    )
    Writer(account.database, Pricer(account.settings)).write_detections([detection])
    Account(account.database).load(claude((0, HAIKU, 9 * M)))

    report = account.report()
    assert (report.cost_usd, report.calls, report.wasted_usd) == (Decimal("6.1"), 4, 2)
    assert (report.since, report.until, report.cache_hit_rate) == (day(0), day(1), M / (3 * M + 70))
    assert (report.unpriced_models, report.unpriced_calls, report.unpriced_tokens) == (["acme-9"], 1, 77)
    assert [(each.day, float(each.cost_usd)) for each in report.days] == [(day(0), 5), (day(1), 1.1)]
    assert [each.model for each in report.models] == [OPUS, HAIKU, "", "acme-9"]
    assert report.tags == [TagSpend("team", "search", 5), TagSpend("team", "ads", Decimal("1.1"))]
    assert report.executions == [ExecutionSpend("loop", 1, 5, 2), ExecutionSpend("run", 3, Decimal("1.1"), 0, 1)]
    assert report.signatures == [SignatureWaste("tool_loop:read", "tool_loop", 1, 2, 3)]
    premium = report.signals[2]
    assert (premium.lighter_model, premium.tags) == ("claude-haiku-5-5", [Driver("team=search", 5)])
    assert "claude-haiku-5-5" in premium.advice

    later = account.report(since=day(1), until=day(1))
    assert (later.cost_usd, later.wasted_usd, later.signatures, len(later.tags)) == (Decimal("1.1"), 0, [], 1)


def test_a_spike_names_the_models_days_and_tags_that_rose(account):
    steady = [account.call(n, HAIKU, M, tags={"team": "steady"}) for n in range(14)]
    account.store(*steady, account.call(11, OPUS, M, tags={"team": "new"}))
    spike = account.report().signals[3]
    assert (spike.models, spike.days) == ([Driver(OPUS, 5)], [Driver(str(day(11)), 5)])
    assert (spike.tags, spike.value) == ([Driver("team=new", 5)], pytest.approx(5 / 7))


def test_a_spreadsheet_takes_users_text_as_text(account):
    values = ["=1+1", " @SUM(A1)", "-2", "+3", "a;=1", "x\n=1", "café, \x1b"]
    account.store(*(account.call(0, HAIKU, 9 - n, tags={"k": value}) for n, value in enumerate(values)))
    rows = list(csv.reader(io.StringIO(report_csv(account.report(), "tag").decode("utf-8-sig"), newline="")))
    assert rows[:2] == [["key", "value", "cost_usd"], ["k", "'=1+1", "0.000009"]]
    assert [row[1] for row in rows[2:]] == ["' @SUM(A1)", "'-2", "'+3", "a;'=1", "x\n'=1", r"café, \x1b"]
