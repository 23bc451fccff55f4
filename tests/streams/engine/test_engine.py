from decimal import Decimal

import pytest

from tests.streams.stories import CALL_USD, Story, prose
from tests.support.engine import apply_event
from wastewatch.schemas.errors import WastewatchError
from wastewatch.schemas.event import Event
from wastewatch.streams.engine.registry import RULES
from wastewatch.streams.engine.state import State, restore, save


def messages(run, rule):
    return [found for found in run.published if found.rule == rule]


def test_a_long_loop_is_one_detection_published_as_it_opens_escalates_doubles_and_ends():
    run = Story().stuck(100, gap=2).add(kind="end")
    told = messages(run, "tool_loop")
    assert len({found.id for found in told}) == 1
    assert [found.change for found in told[:4]] == ["opened", "updated", "escalated", "updated"]
    assert [found.estimated_burn / CALL_USD for found in told] == [1, 2, 3, 6, 12, 24, 48, 96, 98]
    assert [claim.event_id for found in told for claim in found.claims] == [str(n) for n in range(1, 99)]


def test_a_warning_turns_critical_at_five_dollars_and_never_falls():
    run = Story().stuck(5, tokens=400_000)
    assert run.severity("tool_loop") == "warning"
    assert run.stuck(2, tokens=400_000).advancing(10).severity("tool_loop") == "critical"


@pytest.mark.parametrize("pause", [{"kind": "end"}, {"kind": "checkpoint", "gap": 3600}])
def test_an_execution_starts_afresh_after_its_end_or_an_hour_of_silence(pause):
    run = Story().stuck(6).add(**pause).stuck(2)
    assert len({found.id for found in messages(run, "tool_loop")}) == 1
    assert len({found.id for found in messages(run.stuck(1), "tool_loop")}) == 2


def test_an_execution_sent_again_after_its_end_changes_nothing():
    run = Story().stuck(6).add(kind="end")
    before = list(run.published)
    for event in list(run.events):
        run.apply(event)
    assert run.published == before


@pytest.mark.parametrize("mute", [{"mute_signatures": ["*:read_*"]}, {"mute_tags": {"env": "staging"}}])
def test_a_mute_makes_a_detection_info_and_says_so(mute):
    run = Story(**mute).stuck(6, tags={"env": "staging"})
    assert (run.paged, run.wasted) == (set(), 0)
    assert "is muted" in run.found("tool_loop").note


def test_a_blocking_rule_blocks_from_its_warning_until_the_end():
    run = Story(block=["loops"]).stuck(6)
    assert {found.rule for found in run.detections if found.blocks} == {"loops"}
    assert not any(found.blocks for found in run.add(kind="end").detections)


def test_subjects_past_the_eighth_share_one_detection():
    run = Story().times(12, lambda run, n: run.stuck(3, f"tool_{n}"))
    signatures = [found.signature for found in run.detections if found.rule == "tool_loop"]
    assert len(signatures) == 9


def test_a_rule_that_raises_is_counted_and_logged_without_its_text_and_the_others_go_on(monkeypatch, caplog):
    monkeypatch.setattr(RULES["retry_storm"], "check", lambda *_: int("a secret prompt"))
    events, engine, state = Story(disabled=["retry_storm"]).stuck(6).events, Story().engine, State()
    assert {found.rule for event in events for found in apply_event(engine, state, event)} == {"tool_loop", "loops"}
    assert engine.rule_errors == {"retry_storm": 6}
    assert "retry_storm" in caplog.text
    assert "secret" not in caplog.text


def test_unpriced_calls_page_and_claim_nothing():
    run = Story().stuck(6, model="our-own-model")
    assert (run.severity("tool_loop"), run.wasted) == ("warning", Decimal(0))


def test_usage_alone_raises_nothing():
    run = Story().times(100, lambda run, n: run.apply(Event(execution_id="run", id=prose(n, 8), timestamp=1e9 + 9 * n)))
    assert not run.detections


def test_state_from_a_newer_release_is_refused():
    with pytest.raises(WastewatchError, match="upgrade"):
        restore(b"\x09" + save(State())[1:])


@pytest.mark.parametrize("rule", RULES.values(), ids=RULES)
def test_every_rule_has_a_playbook(rule):
    assert {"What it finds", "What to check", "How to fix it", "When to ignore it"} <= rule.playbook().sections.keys()
