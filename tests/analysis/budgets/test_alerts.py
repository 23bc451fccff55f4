"""Budgets on the real database and topic, with the time passed in. Day 0 is Monday, 2 November."""

from datetime import timedelta
from decimal import Decimal

import pytest

from tests.support.spend import HAIKU, M, claude, noon
from tests.support.stored import writer_for
from tests.support.topics import read_topic
from wastewatch.analysis.budgets.alerts import BudgetAlerts, end_alerts
from wastewatch.analysis.budgets.settings import Budget
from wastewatch.analysis.budgets.store import store_budget
from wastewatch.analysis.budgets.use import measure_budgets
from wastewatch.analysis.refresh.rounds import refresh
from wastewatch.analysis.totals import read_detections
from wastewatch.pricing.pricer import Pricer
from wastewatch.runtime.kafka.deletions import announce_deletion
from wastewatch.schemas.codec import decode_detection
from wastewatch.schemas.errors import SettingsError
from wastewatch.settings import load_settings
from wastewatch.sinks.clickhouse.deletion import delete_project
from wastewatch.sinks.clickhouse.imports.history import undo_import
from wastewatch.sinks.clickhouse.period import Period
from wastewatch.sinks.clickhouse.reprice import reprice


def spend(account, usd, number=0, **tags):
    account.store(account.call(number, HAIKU, int(usd * M), tags=tags))


def sink(account, **budget):
    """A sink that has just started. Call it for a round, which gives what that has published."""
    alerts = BudgetAlerts(load_settings(budgets=[{"project": account.project, **budget}]), account.database)

    def one_round(number=0, seconds=1):
        published = [d for d in alerts.round(noon(number) + timedelta(seconds=seconds)) if d.project == account.project]
        writer_for(account.database).write_detections(published)
        return [(found.signature, found.severity, found.change, found.blocks) for found in published]

    return one_round


def test_each_customer_is_told_once_at_80_percent_and_once_when_spent_also_across_a_restart(kafka, account):
    budget, name = {"per": "customer", "usd": 10}, "budget:month:customer=a"
    one_round = sink(account, **budget)
    spend(account, 7.99, customer="a")
    spend(account, 7, customer="b")
    spend(account, 50)
    assert one_round() == []
    spend(account, 0.01, 1, customer="a")
    assert (one_round(1), one_round(2)) == ([(name, "warning", "opened", False)], [])
    spend(account, 2, 0, customer="a")
    assert one_round(3) == [(name, "critical", "escalated", False)]
    assert sink(account, **budget)(4) == []


def test_a_block_is_renewed_and_ends_with_its_period_or_a_higher_limit(kafka, account):
    budget, name = {"tags": {"team": "cx"}, "usd": 5, "period": "week", "block": True}, "budget:week:team=cx"
    one_round, renewed, lifted = (
        sink(account, **budget),
        [(name, "critical", "updated", True)],
        [(name, "critical", "updated", False)],
    )
    spend(account, 5, team="cx", customer="a")
    assert one_round() == [(name, "critical", "opened", True)]
    assert (one_round(seconds=60), one_round(seconds=120), one_round(6), one_round(7)) == ([], renewed, renewed, lifted)
    spend(account, 6, 7, team="cx")
    assert one_round(7, 5) == [(name, "critical", "opened", True)]
    store_budget(account.database, Budget(project=account.project, **budget | {"usd": 50}))
    assert one_round(7, 9) == lifted
    store_budget(account.database, Budget(project=account.project, **budget))
    assert sink(account, **budget)(7, 11) == [(name, "critical", "opened", True)]
    stored = read_detections(account.database, [(account.project, "")])
    assert sorted(found.blocks for found in stored) == [False, False, True]


@pytest.mark.parametrize("warned_first", [False, True])
@pytest.mark.thorough
def test_a_block_that_a_dying_sink_published_is_lifted_though_it_is_stored_only_later(kafka, account, warned_first):
    budget = {"project": account.project, "usd": 5, "block": True}
    spend(account, 4)
    if warned_first:
        sink(account, **budget)()
    spend(account, 1, 1)
    published = BudgetAlerts(load_settings(budgets=[budget]), account.database).round(noon(1))
    (unstored,) = [found for found in published if found.project == account.project]
    assert unstored.blocks

    store_budget(account.database, Budget(**budget | {"usd": 50}))
    one_round = sink(account, **budget)
    one_round(1, 2)
    writer_for(account.database).write_detections([unstored])
    assert one_round(1, 20) == [("budget:month", "critical", "updated", False)]
    assert one_round(1, 40) == []
    (stored,) = [
        found for found in read_detections(account.database, [(account.project, "")]) if found.id == unstored.id
    ]
    assert (stored.blocks, stored.evidence["has_ended"]) == (False, True)


def test_an_ending_is_published_once_though_storage_lags(kafka, account):
    budget = {"project": account.project, "usd": 5}
    spend(account, 5)
    sink(account, **budget)()
    alerts = BudgetAlerts(load_settings(budgets=[budget | {"usd": 50}]), account.database)
    rounds = [alerts.round(noon(0) + timedelta(minutes=minutes)) for minutes in (1, 2, 3)]
    assert [sum(found.project == account.project for found in published) for published in rounds] == [1, 0, 0]


def test_use_counts_exports_once_and_gives_the_day_on_which_it_runs_out(account):
    spend(account, 5, 1)
    account.load(claude((1, HAIKU, 12 * M), (-5, HAIKU, 90 * M)))
    spend(account, 7, 7, customer="a")
    spend(account, 2, 7, customer="b")
    budgets = [
        {"usd": 42},
        {"per": "customer", "usd": 4},
        {"project": account.project, "tags": {"customer": "a"}, "usd": 70},
    ]
    uses = measure_budgets(load_settings(budgets=budgets), account.database, noon(8) + timedelta(hours=12))
    assert [
        (use.name, use.share, use.runs_out and use.runs_out.day) for use in uses if use.project == account.project
    ] == [
        ("", Decimal("0.5"), 21),
        ("customer=b", Decimal("0.5"), 21),
        ("customer=a", Decimal("0.1"), None),
    ]


@pytest.mark.parametrize(
    ("budgets", "message"),
    [
        ([{"usd": 0}], "budgets.0.usd"),
        ([{"usd": 5, "period": "year"}], "budgets.0.period"),
        ([{"usd": 5, "blocks": True}], "did you mean 'block'"),
        ([{"usd": 5}, {"usd": 6}], "cover the same spend"),
    ],
)
def test_a_wrong_budget_is_explained(budgets, message):
    with pytest.raises(SettingsError, match=message):
        load_settings(budgets=budgets)


@pytest.mark.thorough
def test_the_next_round_sees_an_import_an_undo_a_repricing_and_a_deletion(account, monkeypatch):
    database, project = account.database, account.project
    settings = load_settings(budgets=[{"project": project, "usd": 100}])

    def spent():
        """From the calls of the days that are outdated, and then from their sums."""
        amounts = []
        for _ in range(2):
            amounts += [use.spent.usd for use in measure_budgets(settings, database, noon(1)) if use.project == project]
            refresh(database, settings, [project])
        assert amounts[0] == amounts[1]
        return amounts[0]

    def measuring_first(method, *arguments, call=database.connection.call):
        if method == "insert" and arguments[0] == "stored_manifests":
            spent()
        return call(method, *arguments)

    monkeypatch.setattr(database.connection, "call", measuring_first)
    spend(account, 1)
    first = account.load(claude((0, HAIKU, 3 * M), (1, HAIKU, 4 * M)))
    assert spent() == 7
    undo_import(database, project, first.import_id)
    account.load(claude((1, HAIKU, 2 * M)))
    assert spent() == 3
    reprice(database, Pricer(load_settings(prices=[{"model": HAIKU, "input_mtok": 5}])), project, Period())
    database.command("OPTIMIZE TABLE stored_events FINAL")
    assert spent() == 15
    delete_project(database, project)
    spend(account, 6)
    assert spent() == 6


def test_deleting_a_project_lifts_its_block_and_a_running_sink_stores_no_ending(kafka, account):
    one_round = sink(account, per="customer", usd=5, block=True)
    spend(account, 9, customer="a")
    assert one_round() == [("budget:month:customer=a", "critical", "opened", True)]
    end_alerts(kafka, account.database, account.project)
    published = [decode_detection(message.value()) for message in read_topic(kafka, kafka.topics.detections)]
    assert [found.blocks for found in published if found.project == account.project] == [True, False]
    announce_deletion(kafka, account.project)
    delete_project(account.database, account.project)
    assert one_round(seconds=3) == []
