"""A call without a price pages as one with a price would, and never has dollars."""

import pytest

from tests.streams.stories import Story
from tests.support.conversations import Conversation, clock, events_of, misses
from wastewatch.schemas.event import Image, ToolDefinitions, Usage
from wastewatch.streams.engine.state import restore, save

NEW = {"model": "acme-9"}


def has_no_dollars(run):
    calls = [each for d in run.detections for each in (*d.claims, *d.burns)]
    return not any(each.usd for each in calls) and not any(
        d.estimated_burn or d.wasted_usd or "$" in d.note for d in run.detections
    )


@pytest.mark.parametrize(("provider", "model"), [("anthropic", "claude-saga-9"), ("openai", "acme-9")])
def test_a_cache_fault_pages_once_it_has_missed_enough(provider, model):
    def after(turns):
        return misses(Conversation(provider=provider).turns(turns, hit=False, system=clock, model=model))["system"]

    few, many = after(5), after(14)
    assert (few.severity, many.severity) == ("info", "warning")
    assert "tokens that have no price" in few.note
    assert many.estimated_burn == many.wasted_usd == 0 and "$" not in few.note + many.note


def test_a_cache_fault_pages_where_the_cost_is_the_providers_own_figure():
    run = Story()
    for event in events_of(Conversation(provider="openai").turns(14, hit=False, system=clock, **NEW)):
        event.reported_cost_usd = 0.05
        run.apply(event)
    assert "cache_miss" in run.paged and run.found("cache_miss").estimated_burn == 0


def test_a_model_on_bedrock_that_takes_no_marks_has_no_cache_to_miss():
    run = Story()
    for event in events_of(Conversation(provider="openai").turns(14, hit=False, system=clock, **NEW)):
        event.provider = "aws"
        run.apply(event)
    assert run.found("cache_miss") is None


def test_a_healthy_cache_stays_silent():
    assert misses(Conversation().turns(14, model="claude-saga-9")) == {}


def grows(run, n):
    run.call(20_000 + 8000 * n, **NEW)


def many_tools(run, _):
    run.call(30_000, tools=ToolDefinitions(count=90, bytes=90_000), **NEW)


def sharp_images(run, _):
    image = Image(detail="high", tokens=15_000, low_detail_tokens=85)
    run.call(16_000, out=3, images=[image], keywords=["classify"], **NEW)


def only_images(run, _):
    run.call(usage=Usage(input_tokens=16_000, output_tokens=3, input_image_tokens=15_000), **NEW)


def stereo(run, _):
    usage = Usage(audio_seconds=2000)
    run.add(kind="transcription", provider="acme", usage=usage, channels=2, multichannel=True, **NEW)


@pytest.mark.parametrize(
    ("rule", "act"),
    [
        ("context_bloat", grows),
        ("tool_definition_bloat", many_tools),
        ("vision_high_detail_misroute", sharp_images),
        ("vision_cost_concentration", only_images),
        ("audio_multichannel_doubling", stereo),
    ],
)
def test_a_rule_that_waits_for_dollars_takes_tokens(rule, act):
    assert Story().times(5, act).severity(rule) == "info"
    run = Story().times(10, act)
    assert run.severity(rule) == "warning" and has_no_dollars(run)
    assert Story(tokens_per_usd=10**7).times(10, act).severity(rule) == "info"


def test_tokens_that_are_read_from_the_cache_count_for_less():
    tools = ToolDefinitions(count=90, bytes=90_000)
    run = Story().times(10, lambda run, _: run.call(30_000, cached=30_000, tools=tools, **NEW))
    assert run.severity("tool_definition_bloat") == "info"


def test_a_loop_warns_and_then_turns_critical_with_each_call_counted_once_across_restarts():
    run = Story()
    for _ in range(11):
        run.stuck(1, tokens=100_000, **NEW)
        run.state = restore(save(run.state))
    assert run.severity("tool_loop") == "warning"
    assert run.stuck(2, tokens=100_000, **NEW).severity("tool_loop") == "critical"
    assert has_no_dollars(run)
