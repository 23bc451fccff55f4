"""A muted problem is silent in all its rules, at any pace."""

import pytest

from tests.streams.stories import Story
from wastewatch.settings import load_settings
from wastewatch.streams.engine.engine import Engine
from wastewatch.web.dashboard.snippets import mute_problem

STUCK = "stuck:read_file"


@pytest.mark.parametrize("gap", [1, 25, 90])
@pytest.mark.parametrize("by_hand", [False, True])
def test_no_rule_takes_over_from_a_muted_problem_and_another_loop_still_pages(gap, by_hand):
    run = Story(mute_problems=[] if by_hand else [STUCK])
    run.engine.not_waste = {("default", STUCK)} if by_hand else ()
    run.stuck(30, gap=gap, tokens=100_000)
    assert (run.paged, run.wasted) == (set(), 0)
    run.advancing(30).stuck(10, "search", gap=gap)
    assert {found.problem for found in run.detections if found.severity != "info"} == {"stuck:search"}


def test_a_mute_lifts_a_block_with_no_further_call_and_claims_no_more():
    run = Story(block=["tool_loop", "loops"]).stuck(8)
    before = {found.id: found for found in run.detections if found.blocks}
    wasted, run.engine.not_waste = run.wasted, {("default", STUCK)}
    lifted = run.engine.lift_muted_blocks(run.state)
    assert {found.id for found in lifted if not found.blocks and found.revision > before[found.id].revision} == set(
        before
    )
    run.published += lifted
    assert len(before) == 2 and not any(found.blocks for found in run.stuck(8).detections) and run.wasted == wasted


def test_the_pages_snippets_can_be_pasted_one_after_another_below_any_settings(tmp_path):
    own = '[projects."my shop".rules]\nmute_problems = ["a"]\n'
    snippets = [mute_problem("my shop", name) for name in (STUCK, 'b"')]
    (tmp_path / "wastewatch.toml").write_text("\n".join([own, *snippets, mute_problem("default", STUCK)]))
    settings, run = load_settings(), Story()
    assert (settings.rules_for("my shop").mute_problems, settings.rules_for("other").mute_problems) == (
        ("a", STUCK, 'b"'),
        (),
    )
    run.engine = Engine(settings)
    assert run.stuck(10).paged == set()
