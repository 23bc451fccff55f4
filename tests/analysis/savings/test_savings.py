"""The list of what to fix first."""

import random
from decimal import Decimal

import pytest
from msgspec.structs import replace

from tests.streams.stories import prose
from tests.support.company import cron, plain_call, questions, steady, stuck
from tests.support.conversations import DAY, MANUAL, START, Conversation, clock, events_of
from tests.support.spend import HAIKU, M, claude, day
from wastewatch.settings import Settings


def listed(report):
    return [(saving.rule, saving.service, saving.usd) for saving in report.savings]


def test_the_list_starts_with_what_costs_most_a_month_and_ends_with_what_has_stopped(account):
    digest = cron(57, tags={"team": "data"})
    digest[5] = replace(digest[5], tags=digest[5].tags | {"customer": "one"})
    account.judge(*digest, *cron(3, start=START + 13 * DAY, service="mail"), *cron(81, every=60, service="ingest"))
    report = account.report()

    assert [(s.service, s.usd, s.usd_per_month, s.executions, s.pace) for s in report.savings] == [
        ("digest", 14, 30, 56, "$30.00 a month"),
        ("mail", Decimal("0.5"), 0, 2, "$0.50 in 6 hours"),
        ("ingest", 20, 0, 80, "$20.00, once, on 2 November"),
    ]
    assert report.savings[0].tags == {"service": "digest", "team": "data"}
    assert report.avoidable_usd == Decimal("34.5")
    assert listed(account.report(day(13), day(13)))[0] == ("repeated_request", "digest", 1)
    assert account.report(day(12), day(13)).savings[0].usd_per_month == 30


@pytest.mark.parametrize("service", ["digest", "other"])
def test_a_call_dated_in_the_future_stops_no_saving(account, service):
    account.judge(*cron(57))
    (before,) = account.report().savings
    account.store(account.call(20_000, HAIKU, 1000, tags={"service": service}))
    assert [saving.usd_per_month for saving in account.report().savings] == [before.usd_per_month] == [30]


def test_a_warning_claims_first_and_another_saving_has_only_the_rest(account):
    account.judge(*stuck("first", START), *stuck("second", START + 600))
    report = account.report()
    repeats = [saving.usd for saving in report.savings if saving.rule == "repeated_request"]
    assert report.avoidable_usd - sum(repeats) == report.wasted_usd == 4
    assert repeats == [Decimal("0.5")], "the second run's calls that no warning claimed"


def test_a_problem_is_described_by_the_rule_that_has_most_of_its_dollars(account):
    slow_and_dear = [replace(e, usage=replace(e.usage, input_tokens=150_000)) for e in stuck("slow", START, gap=31)]
    account.judge(*slow_and_dear, *stuck("first", START + 3600), *stuck("second", START + 7200))
    report = account.report()
    assert {row.rule: row.wasted_usd for row in report.signatures if row.wasted_usd} == {"tool_loop": 4, "loops": 3}
    assert [saving.rule for saving in report.savings if saving.problem == "stuck:read_file"] == ["tool_loop"]


def test_a_steady_prompt_and_a_marked_history_are_two_rows_each_worth_its_own_fix(account):
    talk = Conversation(service="chat")
    for turn in range(15):
        system = [{"type": "text", "text": clock(START + turn), "cache_control": {"type": "ephemeral"}}]
        talk.turn(hit=False, mark=False, question=prose(turn, 16_000))
        talk.lines[-1]["request"]["system"] = system
        talk.lines[-1]["response"]["usage"] |= {"input_tokens": talk.tokens - 8000, "cache_creation_input_tokens": 8000}
    account.judge(*events_of(talk))
    report = account.report()
    rows = {saving.problem: saving for saving in report.savings}
    assert rows["cache_miss:system"].usd == 14 * 8000 * Decimal("3.45e-6")
    assert rows["cache_miss:system"].title == "A clock in the system prompt defeats the cache"
    both = account.what_if(stable_prefix=True, cache_history=True)
    assert sum(rows[f"cache_miss:{cause}"].usd for cause in ("system", "not_enabled")) == pytest.approx(both.saving_usd)
    assert 0 < report.wasted_usd <= report.avoidable_usd


def test_a_clock_that_a_rule_and_a_signal_find_is_one_row(account):
    runs = [Conversation(f"run-{n}", START + n * 70, "openai", service="chat") for n in range(9)]
    account.judge(*events_of(*(run.turns(3, hit=False, system=clock) for run in runs)))
    report = account.report()
    (signal,) = [each for each in report.signals if each.signal == "shared_prefix"]
    (saving,) = report.savings
    within = sum(sum(run.missed) for run in runs) * 1.25e-6
    assert signal.fired and (saving.problem, saving.executions) == ("cache_miss:system", 9)
    assert float(saving.usd) == pytest.approx(within + signal.wasted_usd)


def test_what_has_stopped_gets_no_advice_and_is_no_first_step(account):
    account.judge(*cron(12), *steady(8))
    report = account.report()
    assert [(s.pattern, s.advice) for s in report.savings] == [("stopped", "Nothing, unless it comes back.")]
    assert report.steps == []


def test_cheaper_ways_add_up_over_executions_that_never_warn(account):
    runs = [
        Conversation(f"run-{n}", START + n * 3600, service="chat").turns(3, hit=False, system=clock) for n in range(9)
    ]
    account.judge(*events_of(*runs))
    report = account.report()
    (saving,) = report.savings
    assert (saving.problem, saving.executions, report.wasted_usd) == ("cache_miss:system", 9, 0)
    assert saving.usd == sum(sum(run.missed) for run in runs) * Decimal("3.45e-6")
    assert saving.advice.startswith("Move what changes") and "Not paged" not in saving.note


def test_turning_the_cache_on_saves_what_the_same_calls_cost_less_with_it(account):
    account.judge(*events_of(Conversation(service="off").turns(8, hit=False, mark=False)))
    account.judge(*events_of(Conversation("nur", START + DAY, service="on").turns(8)))
    report = account.report()
    off, on = (each.cost_usd for each in report.days)
    assert listed(report) == [("cache_miss", "off", pytest.approx(off - on, abs=Decimal("1e-11")))]


@pytest.mark.parametrize(("other_runs", "is_saving"), [(0, True), (12, False)])
def test_a_longer_lifetime_is_a_saving_only_if_it_wins_over_the_whole_service(account, other_runs, is_saving):
    paused = Conversation(service="chat").turns(5, hit=False, gap=900)
    others = [Conversation(f"other-{n}", START + 4000 * (n + 2), service="chat").turns(2) for n in range(other_runs)]
    account.judge(*events_of(paused, *others))
    report = account.report()
    assert [saving.problem for saving in report.savings] == ["cache_miss:expired"] * is_saving
    assert [(each.cause, each.calls) for each in report.other_cache_misses] == [("expired", 4)] * (not is_saving)


@pytest.mark.parametrize(
    ("provider", "turn", "words"),
    [("openai", {"model": "gpt-4.1"}, 'prompt_cache_retention="24h"'), ("anthropic", {"system": clock}, "Two things")],
)
def test_a_pause_is_a_saving_where_a_retention_or_two_fixes_together_prevent_it(account, provider, turn, words):
    account.judge(*events_of(Conversation(provider=provider).turns(6, hit=False, gap=1200, **turn)))
    (saving,) = account.report().savings
    lifetime = "24h" if provider == "openai" else "1h"
    assert saving.usd == pytest.approx(account.what_if(stable_prefix=True, cache_lifetime=lifetime).saving_usd)
    assert words in saving.advice


def test_the_documents_of_a_batch_are_no_growing_history(account):
    dice = random.Random(3)
    account.judge(*(plain_call("batch", START + 9 * n, "docs", dice.randrange(5000, 120_000)) for n in range(300)))
    assert account.report().avoidable_usd == 0
    account.judge(*(plain_call("turns", START + 9 * n, "two", 9000 + n % 2 * (150_000 + n)) for n in range(24)))
    assert [saving.service for saving in account.report().savings] == ["two"], "but two histories may take turns"


def test_healthy_work_and_muted_problems_are_not_in_the_list(account):
    account.settings = Settings(rules={"mute_tags": {"service": ["fixer", "digest"]}})
    account.judge(*events_of(Conversation().turns(25)), *stuck("muted", START), *cron(9))
    report = account.report()
    assert (report.savings, report.avoidable_usd) == ([], 0)


def test_input_dollars_are_divided_into_the_start_each_tool_and_the_rest(account):
    account.judge(plain_call("run", START, "chat", start_tokens=20_000, carried={"read_file": 50_000, "grep": 10_000}))
    parts = [(part.tool or part.part, part.usd) for part in account.report().input_parts]
    assert parts == [("start", 0.05), ("read_file", 0.125), ("grep", 0.025), ("rest", 0.05)]


def test_an_export_alone_has_no_list_and_leaves_the_signals_across_executions_unjudged(account):
    account.load(claude((0, HAIKU, M)))
    report = account.report()
    assert (report.savings, report.month_from_days) == ([], 0)
    assert [signal.fired for signal in report.signals[5:]] == [None] * 5


def test_whatever_overlaps_avoidable_dollars_stay_within_each_days_and_each_services_cost(account):
    """Every service is one small random mix of faults, so that no healthy spend can cover an excess."""
    dice, events = random.Random(12), []
    account.settings = Settings(rules={"warning_usd": 0.01})
    for number in range(25):
        start, mix = START + DAY / 2 - dice.randrange(900), []
        for run in range(dice.randrange(2, 7)):
            talk = Conversation(
                f"talk-{run}", start + run * dice.choice([0, 30, 400]), dice.choice(["anthropic", "openai"])
            )
            for _ in range(dice.randrange(1, 7)):
                if dice.random() < 0.5:
                    talk.history = []
                system, gap = dice.choice([MANUAL, clock]), dice.choice([1, 20, 900])
                talk.turn(False, gap, system, dice.random() < 0.5, question="Classify this ticket.")
            mix += events_of(talk)
        mix += dice.choice([[], stuck("a", start) + stuck("b", start + 5), events_of(*questions(6, start=start))])
        own = [replace(e, execution_id=f"{number}-{e.execution_id}", tags={"service": f"s{number}"}) for e in mix]
        events += sorted(own, key=lambda event: event.timestamp)
    account.judge(*events)
    account.judge(*dice.sample(events, len(events) // 2))

    whole, *days = account.report(), account.report(day(0), day(0)), account.report(day(1), day(1))
    assert len({saving.rule for saving in whole.savings}) >= 4
    for report in whole, *days:
        assert report.wasted_usd <= report.avoidable_usd == sum(saving.usd for saving in report.savings)
        assert report.avoidable_usd <= report.reducible_usd <= report.cost_usd
        for service in report.tags:
            assert sum(saving.usd for saving in report.savings if saving.service == service.value) <= service.cost_usd
