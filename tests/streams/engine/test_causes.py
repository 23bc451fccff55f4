"""Warnings that have one cause have one problem."""

from itertools import permutations

import pytest

from tests.streams.conversations import Talk
from tests.streams.stories import Story, prose


@pytest.mark.parametrize("tool", ["read_file", "search_docs", "job_status"])
@pytest.mark.parametrize("gap", [0.1, 1, 15, 25, 90, 900])
def test_one_stuck_tool_is_one_problem_at_any_pace(tool, gap):
    run = Talk(gap=gap).times(30, lambda run, _: run.use(tool, {"q": "refunds"}, "nothing found"))
    assert run.problems == {f"stuck:{tool}"}


def test_whichever_rule_sees_it():
    run = Story().times(30, lambda run, n: run.stuck(1, "search", gap=15, tokens=2000 * (n + 1)))
    assert run.paged == {"tool_loop", "retrieval_thrash", "loops", "zombie", "context_bloat"}
    assert {found.problem for found in run.detections if found.severity != "info"} == {"stuck:search"}


@pytest.mark.parametrize("gap", [1, 90])
@pytest.mark.parametrize("size", [2, 3, 4, 6])
def test_a_cycle_names_its_tools_in_one_order_wherever_it_is_entered(gap, size):
    tools = ["build", "clean", "fetch", "lint", "search", "test"][:size]
    for entry in range(size):
        run = Talk(gap=gap)
        for step in range(entry, 30):
            run.use(tools[-step % size], {}, "no change")
        assert run.problems == {f"stuck:{'+'.join(tools)}"}


@pytest.mark.parametrize("steps", sorted(set(permutations(["build", "build", "stash"]))))
def test_so_does_one_that_uses_a_tool_twice(steps):
    run = Talk().times(24, lambda run, n: run.use(steps[n % 3], {}, "no change"))
    assert run.problems == {"stuck:build+stash"}


def test_two_tools_that_get_stuck_one_after_the_other_are_two_problems():
    run = Story().stuck(8).advancing(3).stuck(8, "fetch")
    problems = {found.signature: found.problem for found in run.detections if found.rule == "tool_loop"}
    assert (problems["tool_loop:read_file"], problems["tool_loop:fetch"]) == ("stuck:read_file", "stuck:fetch")


@pytest.mark.parametrize("gap", [1, 60])
def test_one_request_that_is_sent_again_is_one_problem(gap):
    def resent(send):
        return Talk(gap=gap).user(prose(0)).times(12, send)

    assert resent(lambda run, n: run.reply(prose(n), kept=False)).problems == {"loops:same_request"}
    assert resent(lambda run, _: run.fail(503, type="overloaded")).problems == {"retry_storm:gpt-4o"}


def test_any_other_warning_has_its_signature():
    run = Talk(cost_limit={"max_usd": 0.01}).times(5, lambda run, n: run.switch([]).say(f"Step {n}: {prose(0)}", "No."))
    assert run.problems == {run.found("token_waste").signature, run.found("cost_limit").signature}
