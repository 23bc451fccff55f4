"""A what-if, held against what the same work then costs."""

import random
from decimal import Decimal

import numpy as np
import pytest
from msgspec.structs import replace

from tests.support.company import cron, plain_call, stuck
from tests.support.conversations import DAY, MANUAL, START, Conversation, clock, events_of
from tests.support.simulated_agent import Setup, bill, events, tasks
from tests.support.spend import HAIKU, Account, M, claude, day
from wastewatch.analysis.replay import blocks
from wastewatch.analysis.replay.explanation import explain
from wastewatch.analysis.tag import Tag
from wastewatch.pricing.replay.changes import parse_changes
from wastewatch.schemas.errors import SettingsError
from wastewatch.schemas.event import Usage
from wastewatch.sinks.clickhouse.period import Period

SONNET = "claude-sonnet-4-6"
ALL_FOUR = {"compact_at": 120_000, "cap_results": 5000, "cache_lifetime": "1h", "model": SONNET}


@pytest.mark.parametrize(
    ("before", "results"),
    [(Setup(), True), (Setup(), False), (Setup(cache_lifetime="1h"), True), (Setup(compact_at=200_000), True)],
    ids=["as it is", "counts alone", "kept for an hour", "already compacts"],
)
def test_a_prediction_comes_true(account, before, results):
    work = tasks(1)
    account.store(*events(work, before, results=results, thread="main" * results))
    other = {"5m": "1h", "1h": "5m"}[before.cache_lifetime]
    singles = [{"compact_at": 120_000}, {"compact_at": 42_000}, {"cache_lifetime": other}, {"model": SONNET}]
    # A cap would also move the compactions that the agent already makes.
    for changes in [*singles, ALL_FOUR, *([{"cap_results": 5000}] if before.compact_at > M else [])]:
        asked = changes | ({"model": f"{before.model}={SONNET}"} if "model" in changes else {})
        found, cost = account.what_if(**asked), bill(work, before)
        assert float(found.cost_usd) == pytest.approx(cost)
        assert float(found.saving_usd) == pytest.approx(
            cost - bill(work, before._replace(**changes)), abs=0.02 * cost
        ), changes
        assert found.low_usd <= found.saving_usd <= found.high_usd


def test_the_low_end_of_compaction_is_what_more_reading_leaves(account):
    work = tasks(2)
    account.store(*events(work, Setup()))
    found = account.what_if(compact_at="150k")
    assert float(found.cost_usd - found.low_usd) == pytest.approx(bill(work, Setup(compact_at=150_000, kept=50_000)))
    costs = {each.tokens: float(each.cost_usd) for each in found.compaction}
    assert costs == {limit: pytest.approx(bill(work, Setup(compact_at=limit or 10**9))) for limit in costs}
    assert len(costs) > 3


def mixed_traffic(dice):
    """Any provider, cache use and kind of call, with long contexts, audio, fees and calls that have no price."""
    found = [
        *stuck("stuck", START),
        *events(tasks(dice.random(), lengths=[90]), Setup(dice.choice([SONNET, "claude-opus-4-6"]))),
    ]
    for number in range(8):
        talk = Conversation(f"talk-{number}", START + dice.randrange(DAY), dice.choice(["anthropic", "openai"]))
        for _ in range(dice.randrange(1, 7)):
            talk.turn(dice.random() < 0.5, dice.choice([1, 20, 900]), dice.choice([MANUAL, clock]), dice.random() < 0.7)
        found += events_of(talk)
    models = ["gemini-2.5-pro", "claude-sonnet-4-5", "gpt-4o-audio-preview", "text-embedding-3-large", "our-own"]
    for number in range(60):
        tokens, model = dice.randrange(1, 400_000), dice.choice(models)
        audio = dice.randrange(tokens // 2 + 1) * ("audio" in model)
        counts = {"cache_read_tokens": dice.randrange(tokens // 2 + 1), "input_audio_tokens": audio}
        usage = Usage(input_tokens=tokens, output_tokens=dice.randrange(999), web_searches=number % 2, **counts)
        more = {"model": model, "provider": "", "usage": usage, "service_tier": dice.choice(["", "", "batch"])}
        found.append(plain_call(f"odd-{number % 5}", START + 9000 * number, "odd", **more))
    return found


@pytest.mark.parametrize("seed", range(3))
def test_no_change_gives_each_calls_bill_and_the_totals_are_in_order(account, seed):
    account.judge(*mixed_traffic(random.Random(seed)))
    account.load(claude((40, HAIKU, M)))
    for block in blocks.read_blocks(account.database, account.settings, [account.project], Period()):
        assert np.abs(block.calls.cost() - block.calls.usd).max() < 1e-10
    report, found = account.report(), account.what_if(compact_at="900m", cap_results="900m")
    assert (found.cost_usd, found.saving_usd) == (pytest.approx(report.cost_usd, abs=Decimal("1e-7")), 0)
    assert {each.reason for each in found.not_replayed} == {"they have no price", "a usage export has only their sums"}
    assert 0 < report.wasted_usd <= report.avoidable_usd < report.reducible_usd <= report.cost_usd
    for part in account.report(day(1), day(3)), account.report(tag=Tag("service", "odd")):
        assert part.wasted_usd <= part.avoidable_usd <= part.reducible_usd <= part.cost_usd


def test_days_tags_and_blocks_add_up_to_the_whole(account, monkeypatch):
    account.store(*events(tasks(3, pauses=0.4), Setup(), every=DAY / 3))
    whole = account.what_if(**ALL_FOUR | {"model": f"claude-opus-*={SONNET}"})
    changes = {"compact_at": "100k", "cache_lifetime": "1h"}
    saved = account.what_if(**changes).saving_usd
    assert whole.until >= day(2)
    assert sum(account.what_if(day(n), day(n), **changes).saving_usd for n in range(6)) == pytest.approx(saved)
    assert sum(account.what_if(tag=Tag("task", str(n)), **changes).saving_usd for n in range(3)) == pytest.approx(saved)
    monkeypatch.setattr(blocks, "BLOCK_EVENTS", 30)
    assert account.what_if(compact_at="100k").compaction == account.what_if().compaction
    assert account.what_if(**ALL_FOUR | {"model": f"claude-opus-*={SONNET}"}).saving_usd == pytest.approx(
        whole.saving_usd, rel=Decimal("0.01")
    )


def test_a_miss_that_the_change_would_not_prevent_stays(account):
    account.judge(*events_of(Conversation().turns(4, hit=False, gap=900, system=clock)))
    assert account.what_if(stable_prefix=True).saving_usd == 0
    assert account.what_if(cache_lifetime="1h").saving_usd < 0
    assert account.what_if(stable_prefix=True, cache_lifetime="1h").saving_usd > 0


def test_the_documents_of_a_batch_are_no_thread(account):
    sizes = [300_000, 310_000, 250_000, 320_000, 330_000]
    account.store(*(plain_call("batch", START + n, "docs", size, model="gpt-4.1") for n, size in enumerate(sizes)))
    found = account.what_if(compact_at="100k")
    assert (found.saving_usd, [each.calls for each in found.not_replayed]) == (0, [5])


def test_a_tier_or_a_model_without_a_price_is_named(account):
    account.store(*cron(4), replace(cron(1, service="audio")[0], model="deepseek-chat", provider="deepseek"))
    found = account.what_if(tier="batch")
    assert (found.saving_usd, [each.models for each in found.not_replayed]) == (Decimal("0.5"), [["deepseek-chat"]])
    assert (
        str(account.what_if(model="gpt-4o=nonesuch").not_replayed[0])
        == "4 calls to gpt-4o, worth $1.00: nonesuch had no price for such calls."
    )
    assert account.what_if(model="gpt-9=gpt-4o").remarks == ["This applies to no call: Use gpt-4o in place of gpt-9."]


@pytest.mark.parametrize(
    "asked",
    [
        *([("compact_at", text)] for text in ("0", "-5", "20000", "nan", "inf", "lots", "2e12")),
        [("compact_at", "100k"), ("compact_at", "200k")],
        [("model", "gpt-4o")],
        [("tier", "gold")],
        [("cache_lifetime", "2h")],
        [("stable_prefix", "false")],
    ],
)
def test_a_wrong_change_is_refused_by_its_flag(asked):
    with pytest.raises(SettingsError, match=asked[0][0].replace("_", "-")):
        parse_changes(asked)


def test_an_executions_parts_add_up_to_its_cost(account):
    work = tasks(4)[-1:]
    account.store(*events(work, Setup(), carried={"read": 9000}))
    found = explain(account.database, account.settings, account.project, "task-0", Period())
    assert found.cost == pytest.approx(bill(work, Setup()))
    assert found.pauses == sum(wait > 300 for wait, _, _ in work[0][1:])
    assert found.parts["output"] == pytest.approx(25e-6 * sum(reply for _, reply, _ in work[0]))
    assert "were those of read" in found.sentences[-1]


def test_a_thread_of_six_weeks_saves_about_what_one_of_a_day_does(account):
    work = tasks(8, pauses=0, lengths=[300])
    fast = events(work, Setup(), results=False)
    slow = [replace(event, timestamp=START + n * DAY / 7) for n, event in enumerate(fast)]
    for event in slow:
        event.usage = replace(event.usage, cache_read_tokens=0, cache_write_tokens=0)
    account.store(*slow)
    quick = Account(account.database)
    quick.store(*(replace(event, timestamp=START + n) for n, event in enumerate(slow)))
    found = account.what_if(compact_at="200k")
    assert found.saving_usd == pytest.approx(quick.what_if(compact_at="200k").saving_usd, rel=Decimal("0.05"))
    assert found.not_replayed == []


def test_a_model_does_not_replace_itself_and_one_without_output_replaces_none(account):
    account.store(*cron(2))
    assert account.what_if(model="gpt*=gpt-4o").low_usd == 0
    assert account.what_if(model="gpt*=text-embedding-3-small").saving_usd == 0
