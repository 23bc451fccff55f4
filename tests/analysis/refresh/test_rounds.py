"""What is rebuilt and by whom, what a reader sees meanwhile, and what is thrown away."""

import threading
from datetime import UTC, datetime
from decimal import Decimal

import pytest
from msgspec.structs import replace

from tests.support.company import cron, plain_call, stuck
from tests.support.conversations import DAY, START
from tests.support.processes import wait_for
from tests.support.spend import day
from wastewatch.analysis import sums as sums_module
from wastewatch.analysis.refresh import rounds
from wastewatch.analysis.refresh.rounds import Refresher, current_sums, fresh_sums, refresh
from wastewatch.analysis.report.report import build_report
from wastewatch.analysis.sums import read_freshness
from wastewatch.settings import Settings
from wastewatch.sinks.clickhouse.deletion import SUMMED_TABLES
from wastewatch.sinks.clickhouse.marks import marking, refresh_turn


def outdated_days(account):
    return sorted(s.day for s in read_freshness(account.database, account.settings.terms, [account.project]).outdated)


def versions(account):
    query = "SELECT day, max(version) AS last FROM stored_slices WHERE project = {project:String} GROUP BY day"
    return {row["day"]: row["last"] for row in account.database.query(query, {"project": account.project})}


def cost(sums):
    return sums.query(
        "SELECT sum(cost_usd) AS usd FROM summed_usage WHERE label = '' AND (version, project, day) IN "
        "(SELECT * FROM slices(scope = {scope:String}))"
    )[0]["usd"]


def test_a_change_makes_its_day_outdated_and_the_days_that_look_back_on_it(account):
    account.judge(*(plain_call(f"run-{n}", START + n * DAY, "chat") for n in (0, 1, 14, 15)))
    account.sums()
    assert outdated_days(account) == []
    account.judge(plain_call("late", START + DAY, "chat"))
    assert outdated_days(account) == [day(1), day(14)]


def test_an_execution_that_runs_for_days_counts_once_and_leaves_its_old_days_alone(account):
    events = [
        replace(e, timestamp=START + DAY / 2 - 1500 + n * 300) for n, e in enumerate(stuck("long", START, calls=12))
    ]
    account.judge(*events[:5])
    account.sums()
    account.judge(*events[:8])
    (problem,) = account.report().problems
    assert (problem.executions, problem.wasted_usd) == (1, Decimal("1.5"))
    before = versions(account)
    account.store(*(replace(event, project=account.project) for event in events[8:]))
    account.sums()
    assert [versions(account)[day(n)] == before[day(n)] for n in (0, 1)] == [True, False]


def test_a_write_that_was_killed_is_rebuilt_until_it_must_have_ended(account, monkeypatch):
    with pytest.raises(KeyboardInterrupt), marking(account.database, [(account.project, day(0))]):
        raise KeyboardInterrupt
    account.sums()
    assert outdated_days(account) == [day(0)]
    monkeypatch.setattr(sums_module, "_OPEN_SECONDS", 0)
    account.sums()
    assert outdated_days(account) == []


def test_a_reader_keeps_its_versions_while_newer_ones_are_published(account):
    account.judge(*cron(1))
    first = account.sums()
    account.judge(*cron(2))
    assert (cost(account.sums()), cost(first)) == (Decimal("0.5"), Decimal("0.25"))


def test_a_page_waits_for_nobody_and_says_when_it_is_behind(account):
    account.judge(*cron(1))
    account.sums()
    account.database.command(
        "INSERT INTO stored_marks (project, day, marked_at) SELECT {project:String}, {day:Date}, now64() - 60",
        {"project": account.project, "day": day(20)},
    )
    with refresh_turn(account.database):
        waiting = current_sums(account.database, account.settings, [account.project])
    assert "more than 15 seconds behind" in waiting.lag_notice and str(day(20)) in waiting.lag_notice
    assert waiting.during(waiting.period._replace(until=day(19))).lag_notice == ""
    assert current_sums(account.database, account.settings, [account.project]).freshness.outdated == []


def test_other_settings_have_sums_of_their_own(account):
    account.judge(*cron(2, tags={"app": "mail"}))
    by_app = Settings(signals={"service_tag": "app"})
    assert [saving.service for saving in account.report().savings] == ["digest"]
    assert [
        s.service for s in build_report(fresh_sums(account.database, by_app, [account.project]), by_app).savings
    ] == ["mail"]
    assert outdated_days(account) == []


def test_a_sink_begins_with_the_newest_days_and_an_interrupted_command_keeps_its_work(account, monkeypatch):
    monkeypatch.setattr(rounds, "BATCH_EVENTS", 1)
    database, steps = account.database, []
    refresh(database, account.settings)
    account.judge(*(plain_call(f"run-{n}", START + 20 * n * DAY, "chat") for n in range(4)))
    Refresher(account.settings, database, threading.Event()).round(datetime.fromtimestamp(START + 60 * DAY, UTC))
    assert outdated_days(account) == [day(0), day(20)]

    def interrupting(done, total):
        steps.append((done, total))
        if done:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        refresh(database, account.settings, [account.project], progress=interrupting)
    assert (steps, outdated_days(account)) == ([(0, 2), (1, 2)], [day(0)])


def test_replaced_versions_are_deleted_and_the_present_ones_stay(account, monkeypatch):
    database = account.database
    account.judge(*stuck("a", START), *cron(3, every=DAY))
    account.sums()
    monkeypatch.setattr(rounds, "REPLACED_SECONDS", 0)
    monkeypatch.setattr(rounds, "_DELETION_SECONDS", 0)
    account.judge(plain_call("late", START + DAY, "chat"))
    report = account.report()
    wait_for(lambda: not database.query("SELECT 1 FROM system.mutations WHERE NOT is_done"))
    for table in SUMMED_TABLES:
        stored = {
            (row["day"], row["version"])
            for row in database.query(f"SELECT day, version FROM {table} WHERE project = '{account.project}'")
        }
        assert stored <= set(versions(account).items()), table
    assert account.report() == report and report.cost_usd == Decimal("3.5")


def test_a_suspended_holder_of_the_lock_holds_up_nobody_for_long(account, monkeypatch):
    monkeypatch.setattr(rounds, "_PATIENCE_SECONDS", 0.2)
    account.judge(*cron(1))
    with refresh_turn(account.database):
        assert cost(account.sums()) == Decimal("0.25")
