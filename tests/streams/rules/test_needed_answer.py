"""The first call that brings the answer is never waste, whatever came to nothing before it."""

from itertools import permutations

import pytest

from tests.streams.conversations import Talk
from tests.streams.stories import CALL_USD, START, Story, prompt, prose
from wastewatch.schemas.event import Image

SAME = {"request_hash": "r", "stable_hash": "r", "prompt": prompt(prose(1)), "images": [Image(hash="ab", tokens=400)]}
OUTCOMES = {
    "F": {"status": 529, "usage": None},
    "B": {"error": "overloaded_error"},
    "E": {"empty_reply": True, "answered": False},
    "A": {},
}
"""A failure, one that was billed, an empty reply and an answer."""


def attempts(outcomes, gap=2):
    return Story().times(len(outcomes), lambda run, n: run.call(gap=gap, **SAME, **OUTCOMES[outcomes[n]]))


def claimed(run):
    run.published += run.engine.flush(run.state)
    return {int(claim.event_id) for found in run.published for claim in found.claims if claim.usd}


@pytest.mark.parametrize(
    ("outcomes", "wasted"),
    [("FFFFA", []), ("FFFFAA", [5]), ("BBBBA", [0, 1, 2, 3]), ("EEEEA", [0, 1, 2, 3]), ("FEBAFA", [1, 2, 5])],
)
def test_a_storm_pages_and_wastes_all_that_was_billed_but_the_first_answer(outcomes, wasted):
    run = attempts(outcomes)
    assert "retry_storm" in run.paged
    assert (claimed(run), run.wasted) == (set(wasted), len(wasted) * CALL_USD)
    assert run.found("retry_storm").estimated_burn == run.wasted


def test_the_answer_is_spared_when_the_first_failures_have_left_the_window():
    assert claimed(attempts("F" * 40 + "A" * 40)) == set(range(41, 80))


@pytest.mark.parametrize("gap", [10, 900])
def test_an_answer_after_empty_replies_is_spared_at_any_pace(gap):
    assert claimed(attempts("EEA", gap)) == {0, 1}
    assert claimed(attempts("EEAA", gap)) == {0, 1, 3}


def test_the_answer_is_spared_in_any_order_of_arrival():
    for order in permutations(range(5)):
        run = Story()
        for n in order:
            run.call(id=str(n), timestamp=START + n, **SAME, **OUTCOMES["FBFFA"[n]])
        assert ("retry_storm" in run.paged, claimed(run)) == (True, {1}), order


def test_a_checkpoint_after_each_attempt_does_not_make_the_answer_waste():
    run = Story()
    for outcome in "FFFAA":
        run.call(gap=20, **OUTCOMES[outcome]).add(kind="checkpoint", state_hash="asking")
    assert (run.paged, claimed(run)) == ({"semantic_loop"}, {8})


def test_a_tool_call_whose_stream_broke_off_is_no_step_that_its_retry_repeats():
    run = Story(captures_results=False).stuck(5, gap=20, error="overloaded_error").stuck(1, gap=20).call()
    assert run.wasted == 0


def test_new_items_that_each_get_an_empty_reply_first_are_no_repeated_exchange():
    talk = Talk(gap=60)
    for n in range(9):
        talk.user(prose(n)).reply("", kept=False).reply("Noted.")
    assert not talk.paged
