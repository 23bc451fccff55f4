"""A problem's states, on the real database and topic, with the time passed in."""

from contextlib import closing
from datetime import timedelta

import pytest

from tests.support.company import cron, outage, stuck
from tests.support.conversations import DAY, START
from tests.support.spend import noon
from tests.support.stored import detection, writer_for
from wastewatch.analysis.problems.lifecycle import Lifecycle
from wastewatch.analysis.problems.store import following, read_history, read_statuses, store_changes
from wastewatch.analysis.problems.transitions import decide
from wastewatch.analysis.refresh.live_signals import LiveSignals
from wastewatch.analysis.signals.publisher import Alert, publish
from wastewatch.runtime.kafka.deletions import announce_deletion
from wastewatch.runtime.kafka.problem_feed import ProblemFeed
from wastewatch.schemas.errors import SettingsError, WastewatchError
from wastewatch.services.problem_actions import Decision, change_problem
from wastewatch.sinks.clickhouse.deletion import count_project, delete_before, delete_project
from wastewatch.sinks.clickhouse.ingest.writer import Writer
from wastewatch.sinks.notify.tail import published_detections

STUCK = "stuck:read_file"


def at(minutes):
    return noon(0) + timedelta(minutes=minutes)


def after_a_round(kafka, account, minutes, problem=STUCK):
    """The state that a new worker would find, once a new sink has had a round."""
    with closing(Lifecycle(kafka, account.database)) as lifecycle:
        lifecycle.round(at(minutes))
    with closing(ProblemFeed(kafka)) as feed:
        status = feed.statuses.get((account.project, problem))
    return status and status.state


def by_hand(account, state, minutes, problem=STUCK, **options):
    return decide(account.database, account.project, problem, state, now=at(minutes), **options)


def test_it_opens_is_resolved_by_quiet_and_regresses_but_not_by_late_calls(kafka, account):
    account.judge(*stuck("first", START))
    assert [after_a_round(kafka, account, minutes) for minutes in (1, 350, 370)] == ["open", "open", "resolved"]
    account.judge(*stuck("late", START - 600))
    assert after_a_round(kafka, account, 380) == "resolved"
    account.judge(*stuck("back", START + DAY))
    assert after_a_round(kafka, account, 1441) == "regressed"
    history = read_history(account.database, account.project, STUCK)
    assert [(change.state, change.note) for change in history] == [
        ("regressed", ""),
        ("resolved", "It was quiet for 6 hours."),
        ("open", ""),
    ]


def test_past_traffic_that_arrives_bit_by_bit_is_no_regression(kafka, account):
    for days, minutes in (-3, 0), (-2, 1), (-1, 2):
        account.judge(*stuck(f"day{days}", START + days * DAY))
        assert [after_a_round(kafka, account, minutes + part) for part in (0, 0.5)][1] == "resolved"
    account.judge(*stuck("just before", START - 600))
    assert after_a_round(kafka, account, 3) == "open"
    history = read_history(account.database, account.project, STUCK)
    assert [(change.state, change.regressions) for change in history] == [("open", 0), ("resolved", 0), ("open", 0)]


def test_a_budget_that_was_spent_anew_just_before_its_resolve_is_open(kafka, account):
    def store(name, minutes, **evidence):
        times = {"opened_at": at(minutes), "updated_at": at(minutes), "project": account.project}
        writer_for(account.database).write_detections(
            [detection(None, "budget:day", id=name, evidence=evidence, **times)]
        )

    store("raised", 0, has_ended=True)
    assert [after_a_round(kafka, account, minutes, "budget:day") for minutes in (1, 2)] == ["open", "resolved"]
    store("lowered", 1.99)
    assert after_a_round(kafka, account, 2.1, "budget:day") == "open"


def test_a_snoozed_storm_stays_so_when_storms_multiply(kafka, account):
    account.judge(*outage(1, calls=6, request_hash="again"))
    by_hand(account, "snoozed", 1, "retry_storm:gpt-4o", until="4h")
    account.judge(*outage(9, START + 90, calls=6, request_hash="again"))
    assert after_a_round(kafka, account, 3, "retry_storm:gpt-4o") == "snoozed"


def test_a_status_keeps_the_time_that_the_latest_resolve_covered(kafka, account):
    def resolved_until(minutes):
        after_a_round(kafka, account, minutes)
        with closing(ProblemFeed(kafka)) as feed:
            published = feed.statuses[account.project, STUCK]
        assert published == read_history(account.database, account.project, STUCK)[0]
        assert published == read_statuses(account.database)[account.project, STUCK]
        return published.state, published.resolved_until

    account.judge(*stuck("first", START))
    assert resolved_until(1) == ("open", None)
    assert by_hand(account, "resolved", 2).resolved_until == at(2)
    account.judge(*stuck("back", START + 600))
    assert resolved_until(12) == ("regressed", at(2))
    by_hand(account, "resolved", 13)
    by_hand(account, "open", 14)
    assert resolved_until(15) == ("open", at(13))


@pytest.mark.parametrize("is_tried_again", [True, False])
@pytest.mark.thorough
def test_a_signal_that_was_published_and_not_recorded_has_not_stopped(kafka, account, is_tried_again):
    database, problem = account.database, "repeated_request:digest"
    account.judge(*cron(2, every=60, tokens=1_000_000))
    signals = LiveSignals(kafka, database)
    database.command(f"ALTER TABLE stored_signal_states ADD CONSTRAINT refusal CHECK project != '{account.project}'")
    with pytest.raises(WastewatchError, match="refusal"):
        signals.round(at(2))
    database.command("ALTER TABLE stored_signal_states DROP CONSTRAINT refusal")
    published = [found for found in published_detections(kafka) if found.project == account.project]
    writer_for(database).write_detections(published)
    assert [after_a_round(kafka, account, minutes, problem) for minutes in (2, 3)] == ["open", "open"]
    if is_tried_again:
        assert [found.id for found in signals.round(at(4)) if found.project == account.project] == []
    assert after_a_round(kafka, account, 70, problem) == ("open" if is_tried_again else "resolved")


def test_a_persons_change_wins_over_a_sinks_of_the_same_moment_and_outlasts_retention(kafka, account):
    account.judge(*stuck("first", START))
    by_hand(account, "not_waste", 1, note="It polls.")
    store_changes(account.database, [following((account.project, STUCK), None, "open", at(2), at(2))])
    delete_before(account.database, noon(9).date())
    assert after_a_round(kafka, account, 9000) == "not_waste"
    delete_project(account.database, account.project)
    assert after_a_round(kafka, account, 9001) is None


def test_a_request_that_is_sent_twice_is_one_change(account):
    account.judge(*stuck("first", START))
    asked = [(1, "1h"), (1.05, "1h"), (1.1, "4h"), (30, "4h")]
    assert [by_hand(account, "snoozed", minutes, until=until).number for minutes, until in asked] == [1, 1, 2, 3]


def test_a_running_sink_writes_nothing_of_a_deleted_project_again(kafka, account):
    account.judge(*stuck("first", START))
    with closing(Lifecycle(kafka.model_copy(update={"resolve_after_seconds": 30}), account.database)) as lifecycle:
        lifecycle.round(at(1))
        assert [status.state for status in read_statuses(account.database, account.project).values()] == ["open"]
        delete_project(account.database, account.project)
        announce_deletion(kafka, account.project)
        lifecycle.round(at(1) + timedelta(seconds=20))
    assert count_project(account.database, account.project) == {}
    with closing(ProblemFeed(kafka)) as feed:
        assert (account.project, STUCK) not in feed.statuses


def test_a_snooze_lasts_through_the_same_rate_and_ends_when_it_doubles_or_on_time(kafka, account):
    account.judge(*(event for n in range(3) for event in stuck(f"before-{n}", START + 60 * n)))
    by_hand(account, "snoozed", 3, until="2h")
    account.judge(*(event for n in range(4, 30) for event in stuck(f"same-{n}", START + 60 * n)))
    assert after_a_round(kafka, account, 30) == "snoozed"
    account.judge(*(event for n in range(9) for event in stuck(f"faster-{n}", START + 1800 + 20 * n)))
    assert after_a_round(kafka, account, 34) == "open"
    by_hand(account, "snoozed", 35, until=at(50).isoformat())
    assert [after_a_round(kafka, account, minutes) for minutes in (49, 50)] == ["snoozed", "open"]


def test_a_signal_is_open_while_it_fires_and_not_waste_takes_it_off_the_list(kafka, account):
    account.judge(*cron(9))
    name, signals = "repeated_request:digest", LiveSignals(kafka, account.database)
    Writer(account.database, None).write_detections(signals.round(at(2900)))
    assert [after_a_round(kafka, account, minutes, name) for minutes in (2901, 4000)] == ["open", "open"]
    by_hand(account, "snoozed", 4001, name, until=at(9000).isoformat())
    signals.round(at(8000))
    assert [after_a_round(kafka, account, minutes, name) for minutes in (8001, 9000)] == ["snoozed", "resolved"]
    assert account.report().savings
    by_hand(account, "not_waste", 9001, name)
    assert account.report().savings == []


@pytest.mark.parametrize(
    ("problem", "state", "options", "message"),
    [
        ("stuck:read_fil", "resolved", {}, "did you mean 'stuck:read_file'"),
        (STUCK, "resolve", {}, "did you mean 'resolved'"),
        (STUCK, "snoozed", {}, "needs an end"),
        (STUCK, "snoozed", {"until": "soon"}, "no length like 4h"),
        (STUCK, "snoozed", {"until": "2001-01-01"}, "in the future"),
        (STUCK, "snoozed", {"until": "9999999w"}, "no length|within a year"),
        (STUCK, "open", {"note": "x" * 1001}, "over the limit"),
    ],
)
def test_a_wrong_change_is_explained_and_changes_nothing(account, problem, state, options, message):
    account.judge(*stuck("first", START, calls=6))
    with pytest.raises(SettingsError, match=message):
        by_hand(account, state, 1, problem, **options)
    assert read_history(account.database, account.project, problem) == []


@pytest.mark.thorough
def test_a_signal_that_goes_on_after_it_was_resolved_by_hand_is_published_again(kafka, account):
    # A round leaves out the projects that it has no time for, and the module's tests share a database.
    kafka = kafka.model_copy(update={"signals": kafka.signals.model_copy(update={"live_seconds": 3600})})

    def published(minutes):
        found = [d for d in LiveSignals(kafka, account.database).round(at(minutes)) if d.project == account.project]
        Writer(account.database, None).write_detections(found)
        return len(found)

    name = "repeated_request:digest"
    account.judge(*cron(9, every=5))
    assert published(1) == 1
    by_hand(account, "resolved", 2, name)
    with pytest.raises(SettingsError, match="reopen it first"):
        by_hand(account, "acknowledged", 2, name)
    with pytest.raises(SettingsError, match="did you mean 'repeated_request:digest'"):
        change_problem(account.database, account.settings, account.project, Decision("repeated_request", "resolved"))
    assert published(3) == 0
    account.judge(*cron(50, every=5)[-1:])
    assert (published(5), published(6), after_a_round(kafka, account, 6, name)) == (1, 0, "regressed")


def test_a_signal_that_returns_is_new_though_its_first_publication_was_never_recorded(kafka, account):
    def published(minutes, outlived):
        alert, firing = Alert("Calls fail.", "wait", 0, {}), {"provider_errors:openai": "warning"}
        scope = (kafka, account.database, account.project, at(minutes), ["provider_errors"])
        found = publish(*scope, firing, lambda _: alert, dict.fromkeys(firing, outlived) if outlived else {})
        Writer(account.database, None).write_detections(found)
        return {detection.id for detection in found}

    def lose_the_records():
        statement = (
            "ALTER TABLE stored_signal_states DELETE WHERE project = {project:String} SETTINGS mutations_sync = 2"
        )
        account.database.command(statement, {"project": account.project})

    first = published(1, None)
    lose_the_records()
    second = published(3, at(2))
    assert len(first | second) == 2
    assert published(4, at(2)) == set()
