"""Each check of the users' stories, and of growth, passes what is right and fails what is lost or doubled."""

import json
from datetime import timedelta
from types import SimpleNamespace

import pytest

from tests.faults.expectation import Change, Due, Expectation
from tests.faults.growth import Growth, Sample
from tests.faults.inbox import PAGER, WEBHOOK, Inbox
from tests.support.stored import NOON, detection
from wastewatch.schemas.problem import ProblemChange


def kinds(comparisons):
    return [list(comparison.problems) for comparison in comparisons]


def request(name, title=None, at=10, status=200, route=WEBHOOK, **body):
    body = json.dumps({"title": title, **body}).encode()
    return SimpleNamespace(path=f"/hook/{route}", headers={"Webhook-Id": name}, body=body, status=status, at=at)


WARNING = request("a", "Warning: stuck:case1 in live/case1-1")
SUMMARY = request("b", "Warning: 2 more executions in live with stuck:case1")
TRIGGER = request("c", route=PAGER, event_action="trigger", dedup_key="k", payload={"summary": "Critical: case2"})
RESOLVE = request("d", route=PAGER, event_action="resolve", dedup_key="k")


def told(*requests):
    expected = Expectation()
    expected.messages[WEBHOOK, "case1"] = [Due("warning", 5)] * 3
    expected.messages[PAGER, "case2"] = [Due("critical", 5), Due("resolved", 5)]
    return expected.check_messages(Inbox(list(requests)))


def test_an_equal_copy_of_a_notification_passes_and_is_counted():
    comparisons = told(WARNING, WARNING, SUMMARY, TRIGGER, RESOLVE, TRIGGER)
    assert kinds(comparisons) == [[], []]
    assert comparisons[1].remark == "2 equal copies"


@pytest.mark.parametrize(
    ("first", "problems"),
    [
        ([], [["missing"], []]),
        ([request("a", "Warning: case1", status=503)], [["missing"], []]),
        ([WARNING, request("another id", "Warning: case1")], [["invented"], []]),
        ([WARNING, request("x", "Warning: about nothing that was sent")], [["invented"], []]),
        ([WARNING, request("a", "Warning: case1 in other words")], [[], ["twice", "different"]]),
        ([request("a", "Warning: case1", at=4)], [["different"], []]),
        ([request("a", "Regressed: case1")], [["different"], []]),
    ],
    ids=["lost", "refused", "doubled", "uncalled for", "unequal copy", "before its cause", "other words"],
)
def test_a_wrong_notification_fails(first, problems):
    assert kinds(told(*first, SUMMARY, TRIGGER, RESOLVE)) == problems


def test_a_resolve_under_another_key_fails():
    stray = request("d", route=PAGER, event_action="resolve", dedup_key="other")
    assert kinds(told(WARNING, SUMMARY, TRIGGER, stray)) == [["missing", "invented"], []]


def change(number, state, note=None):
    times = {"changed_at": NOON, "seen_until": NOON}
    return ProblemChange(
        project="live", problem="stuck:case1", number=number, state=state, by_hand=bool(note), note=note or "", **times
    )


OPENED, SNOOZED = change(1, "open"), change(2, "snoozed", "mine")


@pytest.mark.parametrize(
    ("stored", "published", "problems"),
    [
        ([OPENED, SNOOZED], [SNOOZED], [[], []]),
        ([OPENED], [], [["missing"], ["missing"]]),
        ([OPENED, SNOOZED], [OPENED], [[], ["different"]]),
        ([OPENED, SNOOZED, SNOOZED], [SNOOZED], [["twice"], []]),
        ([OPENED, SNOOZED, again := change(3, "snoozed", "mine")], [again], [["invented"], ["different"]]),
        ([OPENED, change(2, "resolved")], [SNOOZED], [["different"], []]),
    ],
    ids=["right", "lost", "not published", "stored twice", "made twice", "overwritten"],
)
def test_the_changes_of_a_problem(stored, published, problems):
    expected = Expectation()
    expected.changes["case1"] = [Change("open"), Change("snoozed", "mine")]
    assert kinds(expected.check_changes(stored, published)) == problems


def alert(second, name="a", **fields):
    return detection(None, "budget:month:team=case1", id=name, updated_at=NOON + timedelta(seconds=second), **fields)


WARNED, BLOCKED = alert(1), alert(2, severity="critical", blocks=True)


@pytest.mark.parametrize(
    ("published", "stored", "problems"),
    [
        ([WARNED, BLOCKED, alert(3, severity="critical", blocks=True)], [BLOCKED], [[], []]),
        ([], [], [["missing"], ["missing"]]),
        ([WARNED], [WARNED], [["different"], ["different"]]),
        ([WARNED, BLOCKED, other := alert(3, "b")], [BLOCKED, other], [["invented"], ["invented"]]),
        ([WARNED, BLOCKED], [BLOCKED, BLOCKED], [[], ["twice"]]),
        ([WARNED, BLOCKED, alert(3, evidence={"has_ended": True})], [BLOCKED], [["different"], []]),
    ],
    ids=["renewed", "lost", "block lost", "doubled", "stored twice", "ended unasked"],
)
def test_the_alerts_of_a_budget_or_signal(published, stored, problems):
    expected = Expectation()
    expected.alerts["case1"] = [["warning", "blocks"]]
    assert kinds(expected.check_alerts(published, stored)) == problems


@pytest.mark.parametrize(("refused", "wrong"), [({"spent"}, []), (set(), ["spent"]), ({"spent", "raised"}, ["raised"])])
def test_a_block_that_is_lost_or_not_lifted_fails(refused, wrong):
    expected = Expectation()
    expected.blocks = {"spent": True, "raised": False}
    assert expected.check_blocks(refused.__contains__)[0].different == wrong


@pytest.mark.parametrize(
    ("sample", "problems"),
    [
        (lambda n: Sample(n, min(50 + 5 * n, 150), 40 + 30 * (n % 10 == 0)), []),
        (lambda n: Sample(n, 100 + n, 40), ["its memory grows"]),
        (lambda n: Sample(n, 100, 40 + n // 4), ["its descriptors grow"]),
        (lambda n: Sample(n / 10, 100, 40), ["it lived too briefly to tell"]),
    ],
    ids=["warming up and peaks", "memory", "descriptors", "brief"],
)
def test_growth(sample, problems):
    assert Growth("worker", [sample(n) for n in range(100)], run_seconds=200).problems == problems
