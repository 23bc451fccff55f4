"""A signal's advice is about what is in use, and its dollars say what they are."""

from msgspec.structs import replace

from tests.support.company import steady
from tests.support.conversations import DAY, START
from tests.support.spend import HAIKU, OPUS, M, claude
from wastewatch.analysis.signals.kinds import KINDS
from wastewatch.analysis.signals.queries import find, severity_of
from wastewatch.analysis.signals.spend_signals import evaluate

MIDNIGHT = START - DAY / 2


def spend_signal(account, name):
    return next(each for each in evaluate(account.sums(), account.settings).signals if each.signal == name)


def release(service, name, first_day, days, tokens, start=MIDNIGHT, **fields):
    return steady(days, service, tokens, first_day, start, tags={"release": name}, **fields)


def test_a_release_that_was_replaced_gets_no_advice_and_pages_only_if_its_rise_stayed(account):
    small, large = 200_000, 600_000
    account.judge(
        *(e for name in ("back", "kept", "live", "canary") for e in release(name, "v1", 0, 2, small)),
        *release("back", "v2", 2, 2, 2 * large), *release("back", "v1", 4, 1, small),
        *release("kept", "v2", 2, 1, large), *release("kept", "v3", 3, 1, large),
        *release("live", "v2", 2, 2, large),
        *release("canary", "v1", 2, 1, small, a_day=240),
        *(replace(e, execution_id=f"c{e.id}") for e in release("canary", "v2", 2, 1, large, MIDNIGHT + 1, a_day=12)),
    )  # fmt: skip
    kind = KINDS["cost_regression"]
    found = {each.signature.partition(":")[2]: each for each in find(kind, account.sums(), account.settings)}
    assert list(found) == ["live@v2", "kept@v2", "canary@v2", "back@v2"], "the dearest is over, so it is last"
    assert [severity_of(kind, each, account.settings) for each in found.values()] == [*["warning"] * 3, "info"]
    assert [name for name, each in found.items() if "Roll it back" in each.advice] == ["live@v2", "canary@v2"]
    assert found["kept@v2"].advice.startswith("The rise has stayed with release v3.")
    assert found["back@v2"].advice == "Nothing needs to change: the rise is over with release v1."
    assert found["back@v2"].note.endswith("Release v1 has replaced it, at $0.52.")


def test_a_model_that_is_no_longer_used_is_not_to_be_rerouted(account):
    account.load(claude((0, OPUS, 50 * M), (7, HAIKU, M)))
    assert "claude-haiku" in spend_signal(account, "premium_concentration").advice
    account.load(claude((8, HAIKU, M)))
    signal = spend_signal(account, "premium_concentration")
    assert (signal.fired, signal.lighter_model) == (True, None)
    assert signal.advice.startswith("Nothing needs to change now")


def test_caching_is_to_be_turned_on_only_for_a_model_that_has_none(account):
    account.load(claude((0, HAIKU, 50 * M, 0, M)))
    assert spend_signal(account, "low_cache_utilization").advice.endswith("keep it identical.")
    account.load(claude((1, OPUS, M)))
    assert spend_signal(account, "low_cache_utilization").advice.endswith(f"Turn on prompt caching for {OPUS}.")
    account.load(claude((9, OPUS, 20_000, 0, 980_000)))
    assert spend_signal(account, "low_cache_utilization").advice.startswith("Nothing needs to change now")


def test_a_spike_is_a_rise_and_no_signal_calls_its_dollars_avoidable(account):
    account.load(claude(*[(n, HAIKU, M if n < 7 else 3 * M) for n in range(14)]))
    signals = {each.signal: each for each in account.report().signals}
    spike = signals["spend_spike"]
    assert (spike.wasted_usd, spike.dollars_are) == (14, "more than the week before")
    assert spike.advice.startswith("Look at what was deployed") and "avoidable" not in str(signals)
