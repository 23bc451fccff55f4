from decimal import Decimal

import pytest
from msgspec.structs import replace

from tests.streams.stories import Story, prose
from tests.support.conversations import MANUAL, START, TOOLS, Conversation, clock, events_of, misses
from wastewatch.schemas.codec import encode_event
from wastewatch.services.scanner import scan
from wastewatch.settings import Settings
from wastewatch.streams.engine.registry import RULES

REWRITE = Decimal("3.45e-6")
"""A token of Claude Sonnet 4.6 that is written to the cache, less the same token read from it."""


@pytest.mark.parametrize("provider", ["anthropic", "openai"])
def test_a_conversation_that_reads_its_cache_has_no_miss(provider):
    assert misses(Conversation(provider=provider).turns(12)) == {}


@pytest.mark.parametrize("capture", ["excerpts", "hashes"])
def test_a_clock_in_the_system_prompt_is_named_with_its_place_and_dollars(capture):
    run = Conversation().turns(14, hit=False, system=clock)
    (found,) = misses(run, capture=capture).values()
    assert (found.signature, found.severity) == ("cache_miss:system", "warning")
    assert found.note.endswith("the system prompt changes at about character 5, in what looks like a time.")
    assert found.estimated_burn == found.wasted_usd == sum(run.missed) * REWRITE


def test_two_misses_do_not_page_however_dear_they_are():
    run = Conversation().turns(3, hit=False, system=clock)
    assert misses(run, rules={"warning_usd": 0})["system"].severity == "info"
    assert misses(run.turn(hit=False, system=clock), rules={"warning_usd": 0})["system"].severity == "warning"


def test_tools_in_another_order_break_the_cache():
    run = Conversation().turn(tools=TOOLS).turn(hit=False, tools=TOOLS[::-1])
    assert "the tool definitions come in another order" in misses(run)["tools"].note


def test_an_edited_message_is_placed():
    run = Conversation().turns(4)
    run.history[2] = {"role": "user", "content": prose("edited", 4000)}
    found = misses(run.turn(read=9000))
    assert list(found) == ["history"]
    assert found["history"].evidence["from_message"] <= 3 <= found["history"].evidence["to_message"]


@pytest.mark.parametrize(
    ("cause", "change"),
    [
        ("expired", {"gap": 400}),
        ("expired", {"gap": 2 * 3600, "system": clock}),
        ("model", {"model": "claude-opus-5"}),
        ("provider", {}),
    ],
)
def test_a_cause_that_is_nobodys_fault_never_pages(cause, change):
    run = Conversation().turns(2).turn(hit=False, **change)
    found = misses(run, rules={"warning_usd": 0, "cache_miss": {"min_misses": 1}})
    assert [(name, each.severity, each.wasted_usd) for name, each in found.items()] == [(cause, "info", 0)]


def on_two_clocks(run, seconds):
    """The signatures and dollars, with every second call stamped that much later."""
    events = events_of(run)
    events[1::2] = [replace(event, timestamp=event.timestamp + seconds) for event in events[1::2]]
    found = scan(events, Settings()).detections
    return {each.signature: each.estimated_burn for each in found if each.rule == "cache_miss"}


@pytest.mark.parametrize(("seconds", "gap"), [(-7200, 20), (-7200, 200), (-600, 20)])
def test_a_second_clock_is_no_pause(seconds, gap):
    run = Conversation().turns(12, hit=False, system=clock, gap=gap)
    assert on_two_clocks(run, seconds) == {"cache_miss:system": sum(run.missed) * REWRITE}


@pytest.mark.parametrize("gap", [1000, 4 * 3600])
def test_a_pause_of_another_length_than_the_clocks_differ_by_is_an_expiry(gap):
    run = Conversation().turns(4).turn(hit=False, gap=gap)
    assert list(on_two_clocks(run, -7200)) == ["cache_miss:expired"]


@pytest.mark.parametrize(("read", "cause"), [(8000, "expired"), (18_000, "provider")])
def test_a_call_that_read_more_than_others_keep_cached_followed_no_expiry(read, cause):
    assert list(misses(Conversation().turns(14).turn(read=read, gap=7200))) == [cause]


def test_an_option_that_the_provider_keys_on_is_named():
    run = Conversation().turns(2).turn(hit=False, thinking={"type": "enabled", "budget_tokens": 2000})
    assert "the option thinking changes" in misses(run)["settings"].note


def test_a_request_without_a_mark_is_told_so_only_where_the_api_needs_one():
    assert list(misses(Conversation().turns(4, hit=False, mark=False))) == ["not_enabled"]
    assert list(misses(Conversation(provider="openai").turns(4, hit=False, mark=False))) == ["provider"]


def test_the_providers_own_cause_wins():
    label = {"diagnostics": {"cache_miss_reason": {"type": "tools_changed"}}}
    assert list(misses(Conversation().turns(2).turn(hit=False, reply=label))) == ["tools"]


def test_conversations_that_take_turns_are_each_compared_with_their_own():
    planner, worker = Conversation(), Conversation(start=START + 10)
    worker.history = [{"role": "user", "content": "Another task."}, {"role": "assistant", "content": "Go on."}]
    assert misses(planner.turns(6), worker.turns(6, system=prose("worker", 20_000))) == {}


def test_a_compaction_and_a_prompt_below_the_minimum_are_no_miss():
    compacted = Conversation().turns(12)
    compacted.history = [{"role": "user", "content": "A summary."}, {"role": "assistant", "content": "Go on."}]
    assert misses(compacted.turn(read=len(MANUAL) // 4).turns(2)) == {}
    assert misses(Conversation().turns(4, hit=False, system="Be brief.", question="And then?")) == {}


def test_counts_alone_give_an_unknown_cause():
    run = Story().call(20_000).call(21_000, cached=20_000).call(22_000)
    assert run.found("cache_miss").signature == "cache_miss:unknown"


def test_the_prefix_adds_a_bounded_size_to_an_event_of_any_length():
    for event in events_of(Conversation().turns(150, question="More.", system=clock, tools=TOOLS)):
        assert 0 < len(encode_event(event)) - len(encode_event(replace(event, prefix=None))) < 500


@pytest.mark.parametrize("options", [{"gap": 900}, {"mark": False}])
def test_a_fix_that_would_raise_the_bill_alone_is_named_with_the_other(options):
    (found,) = misses(Conversation().turns(3, hit=False, system=clock, **options)).values()
    assert ", and the system prompt changes at about character 5" in found.note
    assert "Move what changes out of the system prompt" in RULES["cache_miss"].advise(found.evidence)


@pytest.mark.parametrize(
    ("before", "after", "place"),
    [
        (f"{MANUAL} Ann", f"{MANUAL} Bob", f"between characters 31,528 and {len(MANUAL) + 4:,}."),
        (MANUAL, MANUAL[:31_528], "between characters 31,527 and 31,528."),
        (f"Ann {MANUAL}", f"Bob {MANUAL}", "between characters 0 and 32."),
    ],
    ids=["at the end", "cut short", "at the top"],
)
def test_the_place_of_a_change_lies_within_the_system_prompt(before, after, place):
    talk = Conversation().turns(3, system=before).turn(hit=False, system=after)
    assert place in misses(talk)["system"].note


def test_an_event_without_the_length_of_its_system_prompt_names_no_character_past_it():
    events = events_of(Conversation().turns(3, system=f"{MANUAL} Ann").turn(hit=False, system=f"{MANUAL} Bob"))
    for event in events:
        event.prefix.system_length = 0
    (found,) = (each for each in scan(events, Settings()).detections if each.rule == "cache_miss")
    assert "between character 31,528 and its end." in found.note
