"""From stored calls alone, the refresh finds the misses after a pause that the engine finds."""

import random

import pytest
from msgspec.structs import replace

from tests.support.burns import summed_burns
from tests.support.conversations import DAY, MANUAL, START, Conversation, clock, events_of
from wastewatch.pricing.cache_terms import cache_terms
from wastewatch.schemas.event import PreviousCall
from wastewatch.schemas.times import to_datetime
from wastewatch.services.judging import by_execution, judge
from wastewatch.settings import Settings
from wastewatch.sinks.clickhouse.marks import marking
from wastewatch.streams.engine.engine import Engine

EXPIRED = "cache_miss:expired"
MODELS = {
    "anthropic": ["claude-sonnet-4-6", "claude-opus-4-6", "us.amazon.nova-pro-v1:0"],
    "openai": ["gpt-4o", "gpt-5.5", "gpt-5.6", "gemini-2.5-pro", "deepseek-chat"],
}
GAPS = [20, 20, 20, 200, 400, 2000, 3500, 5000, 30_000, 2 * DAY]


def engine_misses(events, settings=None, rel=1e-9):
    found = [each for _, published in judge(by_execution(events), Engine(settings or Settings())) for each in published]
    burns = [(each, burn) for each in found if each.problem == EXPIRED for burn in each.burns if burn.usd]
    return {
        (each.execution_id, burn.event_id, EXPIRED): pytest.approx(float(burn.usd), rel=rel) for each, burn in burns
    }


def replayed_misses(account):
    return {key: float(usd) for key, (usd, _) in summed_burns(account).items() if usd and key[2] == EXPIRED}


def conversation(seed, provider, model, way, project):
    """Pauses of all lengths, with some edits, retries, failures, other system prompts and changes of model."""
    rng, talk = random.Random(seed), Conversation(seed, provider=provider)
    for _ in range(12):
        change, gap = rng.random(), rng.choice(GAPS)
        if change < 0.1 and len(talk.history) > 4:
            talk.history[2] = {"role": "user", "content": f"Shortened {gap}. {talk.history[2]['content'][100:]}"}
        elif change < 0.2 and len(talk.history) > 2:
            del talk.history[-2:]
        talk.turn(hit=rng.random() < (0.9 if gap < 300 else 0.2), gap=gap, system=clock if change > 0.9 else MANUAL)
    events, before, is_hourly = events_of(talk, project=project), None, rng.random() < 0.3
    for event in events:
        usage, chance = event.usage, rng.random()
        event.provider, event.model = "", "claude-haiku-4-5" if chance < 0.05 else model
        event.cache_miss_reason = "tools_changed" if chance > 0.95 else ""
        usage.cache_write_1h_tokens = usage.cache_write_tokens * is_hourly
        if way != "messages":
            event.prefix = replace(event.prefix, stored_history=True) if way == "stored history" else None
            event.thread = "main" if way in ("thread", "given") else ""
        if way == "given":
            cached = usage.cache_read_tokens + usage.cache_write_tokens
            lifetime = 3600 if is_hourly else cache_terms(event.model).lifetime_seconds
            event.previous = before
            before = PreviousCall(event.timestamp, event.model, usage.input_tokens, cached, lifetime)
    return events


@pytest.mark.parametrize("way", ["messages", "counts", "thread", "stored history", "given"])
def test_calls_without_detections_give_the_engines_misses_and_dollars(account, way):
    cases = [(provider, model) for provider, models in MODELS.items() for model in models] * 2
    events = [e for n, case in enumerate(cases) for e in conversation(f"{way}-{n}", *case, way, account.project)]
    # Where a request was rewound, the worker counts the reply's tokens too.
    expected = engine_misses(events, rel=0.005 if way == "messages" else 1e-9)
    assert len(expected) > 20
    account.store(*random.Random(1).sample(events, len(events)))
    found = replayed_misses(account)
    assert {key: found.get(key) for key in expected} == expected
    account.judge(*events)
    # Only the replay takes counts that keep growing for a conversation, where the cache does not show it.
    assert way == "counts" or replayed_misses(account) == expected


def paused(account, *gaps, **tags):
    talk = Conversation(**tags).turn(hit=False)
    for gap in gaps:
        talk.turn(hit=False, gap=gap)
    return events_of(talk, project=account.project)


def test_agents_that_take_turns_over_one_history_each_miss_their_own_cache(account):
    talk = Conversation()
    for turn in range(6):
        talk.turn(hit=False, gap=200, system=f"You are {['the writer', 'an editor'][turn % 2]}. {MANUAL}")
    events = events_of(talk, project=account.project)
    account.store(*events)
    assert len(engine_misses(events)) == 4
    assert replayed_misses(account) == engine_misses(events)


def test_the_order_of_arrival_changes_no_dollar(account):
    events = paused(account, *[600] * 9)
    account.judge(*events[::2], *events[1::2])
    assert replayed_misses(account) == engine_misses(events)


def test_a_late_call_that_fills_a_pause_takes_the_miss_away(account):
    first, middle, last = events = paused(account, 240, 240)
    account.judge(first, last)
    assert replayed_misses(account) == engine_misses([first, last]) != {}
    account.store(middle)
    assert replayed_misses(account) == engine_misses(events) == {}


def test_a_day_looks_at_least_nine_days_back_whatever_else_is_rebuilt_with_it(account):
    events = paused(account, 9 * DAY, 14 * DAY, 600)
    account.store(*events)
    together = summed_burns(account)
    assert [key[1] for key in sorted(together)] == [events[1].id, events[3].id]
    for event in events:
        with marking(account.database, [(account.project, to_datetime(event.timestamp).date())]):
            pass
        assert summed_burns(account) == together


@pytest.mark.parametrize(
    "rules",
    [{"disabled": ["cache_miss"]}, {"mute_signatures": ["cache_miss:*"]}, {"mute_tags": {"env": "test"}}],
    ids=["off", "signature", "tag"],
)
def test_settings_silence_it_as_they_do_the_worker(account, rules):
    events = paused(account, 600, 600, start=START, env="test")
    events[2].tags = {}
    account.settings = Settings(projects={account.project: {"rules": rules}})
    account.store(*events)
    assert replayed_misses(account) == engine_misses(events, account.settings)
    assert not any(saving for _, saving in summed_burns(account).values())
    account.settings = Settings()
    assert sum(saving > 0 for _, saving in summed_burns(account).values()) == 2


def test_a_miss_without_a_detection_has_its_providers_advice():
    note, advice = Settings().pause_miss_words("claude-sonnet-4-6")
    assert "pause" in note
    assert '"ttl": "1h"' in advice
