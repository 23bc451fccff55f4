"""Each provider's own lifetimes, settings and warm-ups."""

import pytest

from tests.sources.wire_samples import OPENAI, call, read, user
from tests.streams.stories import START, Story, prose
from tests.support.conversations import MANUAL, Conversation, clock, misses
from wastewatch.pricing.cache_terms import lifetime_of
from wastewatch.schemas.event import Event, Usage
from wastewatch.streams.engine.registry import RULES

MINUTE, HOUR = 60, 3600
EXPLICIT = {"prompt_cache_options": {"mode": "explicit"}}


def gpt(turns, model, **options):
    return Conversation(provider="openai").turns(turns, hit=False, model=model, **options)


def advice(found):
    return RULES["cache_miss"].advise(found.evidence)


@pytest.mark.parametrize(
    ("model", "provider", "setting"),
    [
        ("claude-sonnet-4-6", "anthropic", '"ttl": "1h"'),
        ("gpt-5.6", "openai", '{"ttl": "12h"}'),
        ("gpt-5.4", "openai", 'prompt_cache_retention="24h"'),
        ("gemini-2.5-pro", "openai", "cachedContents"),
        ("gpt-5.5", "openai", "no longer lifetime"),
        ("gpt-4o", "openai", "no longer lifetime"),
        ("amazon.nova-pro-v1:0", "anthropic", "no longer lifetime"),
    ],
)
def test_the_advice_after_a_pause_names_that_providers_setting(model, provider, setting):
    found = misses(Conversation(provider=provider).turns(2, hit=False, gap=2 * HOUR, model=model))["expired"]
    assert setting in advice(found)
    assert ('"1h"' in advice(found)) == model.startswith("claude")


def test_a_cache_that_has_the_longer_lifetime_already_is_not_told_to_get_it():
    run = Conversation().turns(2, hit=False, gap=2 * HOUR, cache_control={"type": "ephemeral", "ttl": "1h"})
    assert "no longer lifetime" in advice(misses(run)["expired"])


@pytest.mark.parametrize(
    ("model", "gap", "options", "cause"),
    [
        ("gpt-5.5", 10 * MINUTE, {}, "system"),
        ("gpt-5.5-2026-04-23", 5 * HOUR, {}, "system"),
        ("gpt-5.5", 25 * HOUR, {}, "expired"),
        ("gpt-5.4", 10 * MINUTE, {}, "expired"),
        ("gpt-5.4", 10 * MINUTE, {"prompt_cache_retention": "24h"}, "system"),
        ("gpt-5.6", 20 * MINUTE, {}, "system"),
        ("gpt-5.6", 40 * MINUTE, {}, "expired"),
        ("gpt-5.6", 40 * MINUTE, {"prompt_cache_retention": "24h"}, "expired"),
        ("gpt-5.6", 11 * HOUR, {"prompt_cache_options": {"ttl": "12h"}}, "system"),
        ("gpt-5.6", 13 * HOUR, {"prompt_cache_options": {"ttl": "12h"}}, "expired"),
    ],
)
def test_a_broken_prefix_is_excused_only_by_a_pause_beyond_the_lifetime(model, gap, options, cause):
    assert list(misses(gpt(2, model, gap=gap, system=clock, **options))) == [cause]


def test_a_broken_prefix_within_the_retention_pages():
    assert misses(gpt(14, "gpt-5.5", gap=10 * MINUTE, system=clock))["system"].severity == "warning"


def test_a_maximum_promises_no_hit():
    assert list(misses(gpt(2, "gpt-5.5", gap=10 * MINUTE))) == ["provider"]
    assert "is kept for 1 day at most" in misses(gpt(2, "gpt-5.5", gap=3 * HOUR))["expired"].note


def test_the_retention_that_a_reply_names_counts():
    reply = {"output": [], "usage": {"input_tokens": 9, "output_tokens": 1}, "prompt_cache_retention": "24h"}
    assert lifetime_of(read(call(f"{OPENAI}/responses", {"model": "gpt-5.4", "input": "Hi"}, reply))) == 24 * HOUR


@pytest.mark.parametrize(("model", "hours"), [("gpt-5.6", 12), ("claude-sonnet-4-6", 1)])
def test_writes_with_the_longer_lifetime_have_that_providers(model, hours):
    usage = Usage(input_tokens=9000, cache_write_tokens=9000, cache_write_1h_tokens=9000)
    assert lifetime_of(Event(execution_id="run", model=model, usage=usage)) == hours * HOUR


def test_explicit_mode_without_a_breakpoint_turns_the_cache_off():
    (found,) = misses(gpt(4, "gpt-5.6", **EXPLICIT)).values()
    assert found.signature == "cache_miss:not_enabled"
    assert "has no breakpoint" in found.note
    assert "prompt_cache_breakpoint" in advice(found) and "cache_control" not in advice(found)
    assert "the system prompt changes" in misses(gpt(4, "gpt-5.6", system=clock, **EXPLICIT))["not_enabled"].note


def test_a_breakpoint_that_moves_on_from_a_tool_result_changes_no_message():
    def prefix(output):
        items = [user("Go."), {"type": "function_call_output", "call_id": "c", "output": output}]
        return read(call(f"{OPENAI}/responses", {"input": items, **EXPLICIT}, {"output": []})).prefix

    mark = {"prompt_cache_breakpoint": {"mode": "explicit", "ttl": "12h"}}
    marked, plain = prefix([{"type": "input_text", "text": "4 degrees", **mark}]), prefix("4 degrees")
    assert (marked.marked, marked.lifetime_seconds, plain.marked) == (True, 12 * HOUR, False)
    assert marked.links == plain.links


def anthropic_warm_up(system, read, limit=0):
    request = {"model": "claude-sonnet-4-6", "max_tokens": limit, "system": system, "messages": [user("warmup")]}
    usage = {"input_tokens": 3, "cache_read_input_tokens": read, "cache_creation_input_tokens": 8000 - read}
    reply = {"content": [], "stop_reason": "max_tokens", "usage": usage | {"output_tokens": 0}}
    return "https://api.anthropic.com/v1/messages", request | {"cache_control": {"type": "ephemeral"}}, reply


def openai_warm_up(system, read, prewarm=True):
    request = {"model": "gpt-5.6", "instructions": system, "input": "warmup"}
    usage = {"input_tokens": 8003, "input_tokens_details": {"cached_tokens": read}, "output_tokens": 0}
    return (
        f"{OPENAI}/responses",
        request | {"prompt_cache_options": {"prewarm": prewarm}},
        {"output": [], "usage": usage},
    )


def kept_warm(exchanges, gap, **rules):
    run = Story(**rules)
    for n, exchange in enumerate(exchanges):
        run.apply(read(call(*exchange, id=str(n), timestamp=START + n * gap)))
    return run


@pytest.mark.parametrize("gap", [2, 50, 240])
@pytest.mark.parametrize("warm_up", [anthropic_warm_up, openai_warm_up])
def test_keeping_a_cache_warm_fires_no_rule(warm_up, gap):
    run = kept_warm([warm_up(MANUAL, 8000 * bool(n)) for n in range(30)], gap)
    assert run.detections == []
    assert all(run.engine.pricer.price(event).total > 0 for event in run.events)


@pytest.mark.parametrize("exchange", [anthropic_warm_up(MANUAL, 8000, 1024), openai_warm_up(MANUAL, 8000, False)])
def test_the_same_empty_replies_page_where_output_was_asked_for(exchange):
    assert "empty_replies" in kept_warm([exchange] * 5, 50).paged


def test_a_warm_up_that_never_hits_or_spends_a_budget_still_pages():
    run = kept_warm([anthropic_warm_up(clock(START + n), 0) for n in range(30)], 240, cost_limit={"max_usd": 0.5})
    assert run.paged == {"cache_miss", "cost_limit"}


def test_a_limit_of_zero_beside_an_answer_is_no_warm_up():
    url, request, reply = anthropic_warm_up(MANUAL, 0)
    assert read(call(url, request, reply | {"content": [{"type": "text", "text": prose(1)}]})).kind == "chat"
