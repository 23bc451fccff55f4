"""A detection's advice fits what was found."""

import pytest

from tests.streams.stories import Story, prompt, prose
from wastewatch.schemas.event import Usage
from wastewatch.streams.engine.registry import RULES

CLAUDE = {"provider": "anthropic", "model": "claude-sonnet-4-6"}


def advice(run, rule):
    return RULES[rule].advise(run.found(rule).evidence)


@pytest.mark.parametrize(
    ("model", "read", "written", "unknown", "start"),
    [
        (CLAUDE, 0.98, 0.02, False, "The history is already read from the cache"),
        (CLAUDE, 0, 1, False, "Little of the history is read"),
        (CLAUDE, 0, 0, False, "Turn on prompt caching"),
        (CLAUDE, 0, 0, True, "Have the source report cached tokens"),
        ({"model": "gpt-4o"}, 0, 0, False, "Little of the history is read"),
        ({"model": "gpt-4"}, 0, 0, False, "Shorten tool results"),
    ],
    ids=["cached", "only written", "not marked", "not reported", "needs no mark", "no cheaper reads"],
)
def test_only_a_history_whose_cache_is_off_is_told_to_turn_it_on(model, read, written, unknown, start):
    run = Story()
    for tokens in range(10_000, 70_000, 10_000):
        cache = {"cache_read_tokens": int(tokens * read), "cache_write_tokens": int(tokens * written)}
        run.call(usage=Usage(input_tokens=tokens, output_tokens=10, cache_unknown=unknown, **cache), **model)
    assert advice(run, "context_bloat").startswith(start)


def test_only_a_run_that_is_stuck_is_told_to_end():
    assert advice(Story().advancing(9, gap=60), "zombie").startswith("Nothing needs to change")
    assert advice(Story().stuck(9, gap=60), "zombie").startswith("It is stuck: end it.")
    failing = Story().times(9, lambda run, _: run.call(gap=60, status=500, usage=None))
    assert advice(failing, "zombie").startswith("Its calls keep failing.")


def test_like_calls_that_bring_new_results_need_no_change():
    run = Story().times(5, lambda run, n: run.step("run_tests", {"path": "tests"}, f"{n} passed"))
    assert advice(run, "tool_loop").startswith("Nothing needs to change")
    assert "you already tried this" in advice(Story().stuck(6), "tool_loop")


def test_a_repeated_prompt_is_not_told_to_cache_what_is_cached_or_what_should_not_be_sent():
    def asked(**fields):
        return Story().times(4, lambda run, _: run.call(prompt=prompt(prose(1)), **fields))

    assert advice(asked(cached=980), "token_waste").startswith("Nothing needs to change")
    assert "have it cached" in advice(asked(), "token_waste")
    assert advice(asked(request_hash="r"), "token_waste").startswith("The whole request repeats.")
    assert advice(asked(request_hash="r"), "loops").startswith("Keep the answer")


@pytest.mark.parametrize(("status", "start"), [(529, "Back off"), (200, "Every attempt was answered.")])
def test_a_storm_is_told_to_back_off_only_if_calls_fail(status, start):
    run = Story().times(5, lambda run, _: run.call(request_hash="r", status=status))
    assert advice(run, "retry_storm").startswith(start)


@pytest.mark.parametrize(("out", "is_cut_off"), [(4000, True), (2, False)])
def test_empty_replies_are_told_to_raise_the_limit_only_if_they_had_output(out, is_cut_off):
    run = Story().times(4, lambda run, _: run.call(out=out, empty_reply=True))
    assert ("raise the limit" in advice(run, "empty_replies")) == is_cut_off


@pytest.mark.parametrize("rule", RULES)
def test_evidence_from_another_release_gets_advice_too(rule):
    assert RULES[rule].advise({})
