"""State that another release wrote, with other rules and fields."""

import msgspec
import pytest
import zstandard

from tests.streams.stories import CALL_USD, Story
from wastewatch.schemas.errors import WastewatchError
from wastewatch.streams.engine.progress import Step
from wastewatch.streams.engine.state import restore, save


def rewrite(story, change):
    """Saves the story's state, changes the stored fields of its run, and restores it."""
    stored = save(story.state)
    fields = msgspec.msgpack.decode(zstandard.decompress(stored[1:]))
    change(fields["run"])
    fields["of_a_newer_release"] = 1
    story.state = restore(stored[:1] + zstandard.compress(msgspec.msgpack.encode(fields)))
    return story


def test_unknown_fields_change_nothing():
    def add_fields(run):
        for record in (run, run["incidents"][0], run["memories"], run["memories"]["tool_loop"]):
            record["newer"] = {"any": [1]}
        ledger, progress, uses = run["ledger"], run["progress"], run["memories"]["tool_loop"]["uses"]
        for array in (ledger, ledger[0][0], progress, progress[0][0], uses[0]):
            array.append("newer")

    assert rewrite(Story().stuck(6), add_fields).stuck(4).detections == Story().stuck(10).detections


def test_an_unknown_rule_keeps_its_place_and_dollars_and_its_block_ends_with_the_run():
    def rename(run):
        assert run["incidents"][0]["rule"] == "tool_loop"
        run["incidents"][0]["rule"] = "newer_rule"
        run["memories"]["newer_rule"] = run["memories"].pop("tool_loop")

    run = Story(block=["tool_loop"]).stuck(7)
    claimed = [claim for found in run.published for claim in found.claims]
    run.published = []
    rewrite(run, rename).stuck(5).add(kind="end")

    unknown = run.found("newer_rule")
    assert (unknown.wasted_usd, unknown.blocks) == (5 * CALL_USD, False)
    assert "a rule that the running one does not have" in unknown.note
    assert run.wasted == Story().stuck(12).wasted
    claimed += [claim for found in run.published for claim in found.claims]
    assert sorted(int(claim.event_id) for claim in claimed) == list(range(1, 11))


@pytest.mark.parametrize("shape", [{"uses": [[1.0]]}, {"uses": "text"}, [1, 2], None])
def test_a_memory_in_another_shape_starts_empty_and_the_rest_is_kept(shape, caplog):
    before = Story().stuck(6).state.run
    run = rewrite(Story().stuck(6), lambda run: run["memories"].update(tool_loop=shape))
    after = run.state.run
    assert (len(before.memories.tool_loop.uses), after.memories.tool_loop.uses) == (6, [])
    for part in ("detections", "ledger", "progress"):
        assert getattr(after, part) == getattr(before, part)
    assert after.memories.retry_storm == before.memories.retry_storm
    assert "memory of tool_loop" in caplog.text
    assert run.stuck(4).wasted == Story().stuck(10).wasted


def test_an_unknown_verdict_starts_the_count_of_steps_again():
    def newer_verdict(run):
        run["progress"][0][0][Step.__struct_fields__.index("verdict")] = 99

    run = rewrite(Story().stuck(6), newer_verdict)
    assert (run.state.run.progress.history, run.wasted) == ([], 4 * CALL_USD)
    assert run.stuck(6).state.run.progress.stuck


def test_dollars_in_another_shape_are_refused_and_not_dropped():
    with pytest.raises(WastewatchError, match=r"ledger.*upgrade"):
        rewrite(Story().stuck(6), lambda run: run.update(ledger={"calls": []}))
