"""What on-call hears as a problem goes through its states."""

from datetime import timedelta

import msgspec
import pytest

from tests.sinks.notify.on_call import STUCK, OnCall, types
from tests.support.receiver import Receiver
from wastewatch.schemas.problem import RATE_DOUBLED
from wastewatch.sinks.notify.settings import Route
from wastewatch.sinks.notify.webhook import post

HOUR = 3600


@pytest.fixture
def on_call():
    """It has been told of one stuck execution."""
    on_call = OnCall()
    assert types(on_call.warn("first").set("open", by_hand=False).wait()) == ["execution"]
    return on_call


def test_one_stuck_tool_is_one_message_whatever_the_rules_and_another_is_not_held_back():
    on_call = OnCall().warn("a", signature="zombie").warn("a", signature="loops:read_file", usd="0.5")
    (message,) = on_call.wait()
    assert message["title"] == "Warning: stuck:read_file in default/a, $0.75 wasted"
    (other,) = on_call.warn("b", "stuck:search", "zombie").wait()
    (same_execution,) = on_call.warn("a", "stuck:fetch", "tool_loop:fetch").wait()
    assert (other["problem"], same_execution["problem"]) == ("stuck:search", "stuck:fetch")


def test_a_job_that_uses_its_execution_id_again_is_told_each_night_with_that_nights_dollars():
    on_call = OnCall()
    for _ in range(6):
        on_call.warn("nightly").wait(700)
        on_call.now += timedelta(days=1)
    assert [(body["type"], body["wasted_usd"]) for body in on_call.bodies] == [("execution", 0.25)] * 6
    assert len({body["id"] for body in on_call.bodies}) == 6


def test_acknowledged_stops_summaries_and_lets_one_escalation_out(on_call):
    assert on_call.warn("held").set("acknowledged").wait(HOUR) == []
    assert on_call.warn("later").wait(HOUR) == []
    assert [body["severity"] for body in on_call.warn("worse", severity="critical").wait(HOUR)] == ["critical"]
    assert on_call.warn("as bad", severity="critical").wait(HOUR) == []


def test_what_a_snooze_holds_outlasts_the_journals_retention(on_call):
    on_call.set("snoozed").warn("held").wait(HOUR)
    expired = len(on_call.journal)
    on_call.now += timedelta(days=2)
    assert on_call.wait() == []
    del on_call.journal[:expired]
    assert [(body["type"], body["executions"]) for body in on_call.set("open", by_hand=False).wait()] == [
        ("summary", 1)
    ]


def test_snoozed_sends_nothing_and_tells_what_it_held_when_it_wakes(on_call):
    on_call.set("snoozed")
    assert on_call.warn("a").warn("b", severity="critical").wait(2 * HOUR) == []
    (woken,) = on_call.set("open", by_hand=False, note="The snooze ended.").wait()
    assert (woken["type"], woken["executions"], woken["wasted_usd"]) == ("summary", 2, 0.5)
    assert "The snooze ended." in woken["text"]


def test_a_rate_that_doubles_within_one_execution_is_told_too(on_call):
    on_call.set("snoozed").wait()
    (message,) = on_call.set("open", by_hand=False, note=RATE_DOUBLED).wait(HOUR)
    assert message["text"].splitlines() == ["Open again: stuck:read_file in default", RATE_DOUBLED]


def test_what_is_marked_as_not_waste_is_silent_though_its_warnings_are_under_way(on_call):
    assert on_call.warn("held").wait() == on_call.set("not_waste").warn("under way").wait(HOUR) == []


@pytest.mark.parametrize("execution", ["first", "another"])
@pytest.mark.parametrize("status_is_quick", [False, True])
def test_a_regression_pages_at_once_and_says_so_and_late_calls_are_none(on_call, execution, status_is_quick):
    assert on_call.set("resolved").wait() == on_call.warn("before the fix", ago=60).wait() == []
    on_call.warn(execution)
    if status_is_quick:
        on_call.set("regressed", by_hand=False)
    (message,) = on_call.wait()
    assert message["regressed"] and message["title"].startswith(f"Regressed: {STUCK} in default/{execution}")
    assert types(on_call.warn("next").wait(700)) == ["summary"]


@pytest.mark.parametrize("states", [[], ["open"], ["resolved"]], ids=["regressed", "reopened", "resolved again"])
@pytest.mark.parametrize("late", [{}, {"revision": 99}, {"id": "judged anew"}], ids=["copy", "later figures", "resent"])
def test_calls_from_before_the_resolve_are_not_told_again_once_the_problem_has_come_back(states, late):
    on_call = OnCall()
    old = on_call.warning("old")
    assert types(on_call.hear(old).wait()) == ["execution"]
    on_call.set("resolved").wait()
    assert [body["regressed"] for body in on_call.warn("new").set("regressed", by_hand=False).wait(HOUR)] == [True]
    for state in states:
        on_call.set(state, by_hand=state == "open").wait()
    heard = msgspec.structs.replace(old, updated_at=old.updated_at + timedelta(seconds=1), **late)
    assert on_call.hear(heard).wait(HOUR) == []
    assert types(on_call.warn("old", id=old.id, revision=100).wait()) == ["execution"]


def a_budget_that_has_warned():
    """Who was told, and the alert as it is once the budget is spent."""
    on_call = OnCall(send_resolved=True)
    warning = on_call.warning(None, signature="budget:month")
    assert types(on_call.hear(warning).set("open", by_hand=False).wait()) == ["budget"]
    return on_call, msgspec.structs.replace(warning, severity="critical", change="escalated", revision=99)


def test_a_message_that_waits_is_sent_before_its_problem_is_told_to_have_ended():
    on_call, spent = a_budget_that_has_warned()
    assert types(on_call.hear(spent).set("resolved", by_hand=False).wait(30)) == ["budget", "resolved"]


def test_an_alert_that_a_late_message_raises_again_ends_under_an_id_of_its_own():
    on_call, spent = a_budget_that_has_warned()
    assert types(on_call.set("resolved", by_hand=False).wait()) == ["resolved"]
    assert types(on_call.hear(spent).wait(30)) == ["budget", "resolved"]
    assert len({body["id"] for body in on_call.bodies}) == 4


def test_eight_hours_are_one_pagerduty_alert_that_is_acknowledged_and_resolved():
    pager = OnCall(routing_key="k" * 32).set("open", by_hand=False)
    for number in range(16):
        pager.warn(f"run-{number}", severity="critical" if number == 5 else "warning").wait(1800)
    pager.set("acknowledged").wait()
    pager.set("resolved").wait()
    assert types(pager.bodies) == ["trigger"] * 16 + ["acknowledge", "resolve"]
    assert types(pager.warn("back").set("regressed", by_hand=False).wait(60)) == ["trigger"]
    assert len({body["dedup_key"] for body in pager.bodies}) == 1


@pytest.mark.parametrize("ends_meanwhile", [False, True])
def test_a_notifier_that_has_lost_its_journal_still_resolves_pagerdutys_alerts_and_floods_nobody(ends_meanwhile):
    def keys_before_and_after(on_call):
        projects = "abcdef"
        before = on_call.hear(*(on_call.warning("run", project=name) for name in projects)).wait(700)
        on_call.journal = []
        for name in projects:
            on_call.set("resolved" if ends_meanwhile else "open", name, by_hand=False)
        on_call.record(on_call.restarted().adopt(on_call.now.timestamp()))
        for name in projects:
            on_call.set("resolved", name)
        return [{body.get("dedup_key") for body in bodies} for bodies in (before, on_call.wait())]

    triggered, resolved = keys_before_and_after(OnCall(routing_key="k" * 32))
    assert len(triggered) == 4 and triggered <= resolved
    assert keys_before_and_after(OnCall(format="slack"))[1] == set()


def test_slack_hears_a_problem_end():
    slack = OnCall(format="slack")
    slack.warn("a").wait()
    (ended,) = slack.set("resolved", note="Fixed <!here>").wait()
    assert ended["text"] == "Resolved: stuck:read_file in default" and "<!" not in str(ended)


def test_one_problem_in_500_projects_is_four_messages_and_its_alerts_all_end():
    pager, projects = OnCall(routing_key="k" * 32), [f"p{number}" for number in range(500)]
    *_, summary = sent = pager.hear(*(pager.warning("run", project=name) for name in projects)).wait(700)
    assert len(sent) == 4 and "497 more executions in other projects" in summary["payload"]["summary"]
    for name in projects:
        pager.set("resolved", name)
    assert sorted(body["dedup_key"] for body in pager.wait()) == sorted(body["dedup_key"] for body in sent)


def test_an_old_log_pages_nobody_and_a_late_one_says_how_late():
    assert OnCall().warn("a", ago=30 * 24 * HOUR).wait() == []
    assert "Its last such call was 3 hours ago." in OnCall().warn("a", ago=3 * HOUR).wait()[0]["text"]


def test_a_past_log_that_arrives_in_pieces_is_one_page():
    on_call = OnCall().warn("a", ago=20 * HOUR)
    assert types(on_call.set("resolved", by_hand=False).wait(20)) == ["execution"]
    assert on_call.warn("b", ago=10 * HOUR).wait(HOUR) == []


def test_a_message_says_when_the_guard_has_stopped_the_run():
    assert "The run is stopped" in OnCall().warn("a", blocks=True).wait()[0]["text"]


def test_slacks_lasting_refusal_is_final_and_keeps_its_reason():
    with Receiver(status=410, answer=b"channel_is_archived") as receiver:
        slack, other = (post(Route(url=receiver.url, format=name), b"{}", {}) for name in ("slack", "json"))
    assert (slack.reason, slack.final, other.final) == ("HTTP 410 (channel_is_archived)", True, False)
