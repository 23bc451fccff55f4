import random
from datetime import timedelta
from decimal import Decimal

import msgspec
import pytest

from tests.support.stored import detection
from wastewatch.runtime.kafka.deletions import project_hash
from wastewatch.sinks.notify.planner import OUTAGE_SECONDS, REMEMBER_SECONDS, Planner
from wastewatch.sinks.notify.records import Changes
from wastewatch.sinks.notify.settings import NotifySettings

URL = "http://127.0.0.1/hook"


def notified(timeline, *, until=2000, restart=False, **settings):
    """The notifications for (second, detection) pairs. `restart` rebuilds the planner after each and replays it."""
    settings = NotifySettings(**(settings or {"webhook_url": URL}))
    planner, journal = Planner(settings), []

    def record(steps):
        journal.extend(msgspec.json.encode(changes) for changes in steps)

    seconds = sorted({*range(0, 2000, 1), until, *(second for second, _ in timeline)})
    for now in seconds:
        for found in [found for second, found in timeline if second == now]:
            record(planner.hear(found, now))
            if restart:
                planner = Planner(settings)
                for line in journal:
                    planner.restore(msgspec.json.decode(line, type=Changes))
                record(planner.hear(found, now))
        record(planner.advance(now))
    return list(planner.outbox.values())


def kinds(notifications):
    return [(notification.kind, notification.severity) for notification in notifications]


def loop(execution, start=0, *, critical_after=None, **fields):
    """What a stuck agent publishes: three rules at different moments, and growing amounts."""
    steps = [
        (0, detection(execution, severity="info", usd="0", revision=3, **fields)),
        (1, detection(execution, usd="0.1", revision=4, **fields)),
        (3, detection(execution, "loops:1a2b", usd="0.05", revision=5, **fields)),
        (30, detection(execution, f"token_waste:{execution}", usd="0.05", revision=40, **fields)),
        (40, detection(execution, usd="0.9", revision=50, **fields)),
    ]
    if critical_after:
        steps.append((critical_after, detection(execution, usd="5.9", revision=99, severity="critical", **fields)))
    return [(start + second, found) for second, found in steps]


def test_a_loop_is_one_message_with_the_rules_that_fired_together():
    (message,) = notified(loop("a"))
    assert (message.execution_id, message.created_at, message.wasted_usd) == ("a", 6, Decimal("0.15"))
    assert [finding.rule for finding in message.findings] == ["tool_loop", "loops"]


@pytest.mark.parametrize("seconds", [50, 1500])
def test_turning_critical_is_one_more_message(seconds):
    first, second = notified(loop("a", critical_after=seconds))
    assert kinds([first, second]) == [("execution", "warning"), ("escalation", "critical")]
    assert second.wasted_usd == 6
    assert first.id != second.id


@pytest.mark.parametrize("hours", [2, -2])
def test_warnings_from_hosts_whose_clocks_differ_are_one_message(hours):
    first, second = detection("a", usd="0.1"), detection("a", "loops:1a2b", usd="0.05")
    at = first.updated_at + timedelta(hours=hours)
    second = msgspec.structs.replace(second, opened_at=at, updated_at=at, problem=first.problem)
    (message,) = notified([(0, first), (2, second)])
    assert [finding.rule for finding in message.findings] == ["tool_loop", "loops"]


def test_a_loop_that_is_critical_at_once_is_one_message():
    assert kinds(notified(loop("a", critical_after=4))) == [("execution", "critical")]


def test_info_is_never_sent():
    assert notified([(0, detection(severity="info")), (0, detection(None, "spend_spike", severity="info"))]) == []


@pytest.mark.parametrize("seed", range(3))
def test_200_executions_with_one_loop_are_three_messages(seed):
    pick = random.Random(seed).randrange
    timeline = [step for n in range(200) for step in loop(f"run-{n}", pick(300), critical_after=pick(45, 200))]
    messages = notified(timeline)
    assert kinds(messages)[0] == ("execution", "warning")
    assert kinds(messages)[1][1] == "critical"
    assert kinds(messages)[2:] == [("summary", "critical")]
    summary = messages[2]
    assert summary.executions in (199, 200)
    assert summary.critical_executions == summary.signatures["tool_loop:read_file"] == summary.executions
    assert summary.wasted_usd == 6 * summary.executions


def test_rules_that_trip_in_another_order_are_still_the_same_problem():
    timeline = [*loop("a"), (60, detection("b", "token_waste:a")), (70, detection("c", "loops:1a2b"))]
    assert [(message.kind, message.executions) for message in notified(timeline)] == [("execution", 1), ("summary", 2)]


def test_another_signature_or_project_is_told_at_once():
    timeline = [*loop("a"), (20, detection("b", "retry_storm:gpt-4o")), *loop("a", 30, project="other")]
    assert [message.created_at for message in notified(timeline)] == [6, 25, 36]


def test_a_lasting_problem_is_one_summary_a_period_and_a_returning_one_is_told_again():
    timeline = [(second, detection(f"run-{second}")) for second in (0, 100, 200, 700, 1900)]
    messages = [(message.kind, message.executions, message.created_at) for message in notified(timeline)]
    assert messages == [("execution", 1, 5), ("summary", 2, 605), ("summary", 1, 1205), ("execution", 1, 1905)]


def test_a_flood_of_different_signatures_is_capped():
    messages = notified(
        [(0, detection(f"run-{n}", f"retry_storm:{n}")) for n in range(90)], webhook_url=URL, notify_burst=3
    )
    assert [message.executions for message in messages] == [1, 1, 1, 87]


def test_each_spend_signal_is_told_once():
    spike = detection(None, "spend_spike", wasted_usd=Decimal(0), usd="80")
    messages = notified([(0, spike), (0, detection(None, "high_output_ratio")), (900, spike)])
    assert [(message.kind, message.wasted_usd) for message in messages] == [("signal", 80), ("signal", Decimal("0.25"))]


def test_routes_choose_by_project_and_severity_and_one_receiver_hears_once():
    routes = [
        {"url": f"{URL}/pager", "min_severity": "critical"},
        {"url": f"{URL}/shop", "projects": ["shop"]},
        {"url": f"{URL}/shop", "projects": ["shop", "mail"]},
    ]
    pager, shop, _ = (route.destination for route in NotifySettings(routes=routes).routes)
    messages = notified([*loop("a", project="shop"), *loop("b", project="other", critical_after=60)], routes=routes)
    assert [(m.destination, m.kind, m.execution_id) for m in messages] == [
        (shop, "execution", "a"),
        (pager, "execution", "b"),
    ]


def test_restarts_and_redeliveries_change_nothing():
    timeline = [step for n in range(6) for step in loop(f"run-{n}", 20 * n, critical_after=50 + n)]
    assert notified(timeline, restart=True) == notified(timeline)


def test_an_execution_is_forgotten_in_the_end():
    again = (REMEMBER_SECONDS + 100, detection("a", revision=500))
    filler = (REMEMBER_SECONDS + 50, detection("b", severity="info"))
    (message,) = notified([(0, detection("a")), filler, again], until=REMEMBER_SECONDS + 200)
    assert message.created_at > REMEMBER_SECONDS


def storms(count, start=0):
    return [(start + n, detection(f"run-{start + n}", "retry_storm:gpt-4o", usd="0")) for n in range(count)]


def test_a_lone_storm_is_told_at_once_and_several_are_told_when_no_outage_follows():
    assert [message.created_at for message in notified(storms(1))] == [5]
    first, summary = notified(storms(4))
    assert (first.kind, first.created_at, summary.executions) == ("execution", 5 + OUTAGE_SECONDS, 3)


def test_a_deleted_projects_loop_is_news_again_and_no_other_is():
    planner = Planner(NotifySettings(webhook_url=URL))

    def sent_after_hearing(now):
        for project in ("gone", "kept"):
            list(planner.hear(detection(project=project), now))
        list(planner.advance(now + 10))
        sent = list(planner.outbox.values())
        for notification in sent:
            planner.done(notification)
        return sorted(notification.project for notification in sent)

    assert (sent_after_hearing(100), sent_after_hearing(120)) == (["gone", "kept"], [])
    list(planner.forget({project_hash("gone"): 135}, 136))
    assert sent_after_hearing(140) == ["gone"]
    list(planner.forget({project_hash("gone"): 135}, 136))
    assert sent_after_hearing(160) == []


def test_a_deleted_projects_alert_is_resolved_once_and_no_other_is():
    planner = Planner(NotifySettings(routes=[{"url": URL, "send_resolved": True}]))
    for project in ("gone", "kept"):
        list(planner.hear(detection(project=project), 100))
    list(planner.advance(110))
    for now in (121, 122):
        list(planner.forget({project_hash("gone"): 120}, now))
    endings = [(each.project, each.remark) for each in planner.outbox.values() if each.kind == "resolved"]
    assert endings == [("gone", "Its project was deleted.")]
