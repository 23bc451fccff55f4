"""What each signal says, and what to do about it."""

from collections.abc import Sequence
from typing import NamedTuple

from wastewatch.schemas.phrases import listed


class SignalMessage(NamedTuple):
    finding: str
    """A template over `value`, `threshold` and, for the spike, `change`."""
    unknown: str
    """Why the data cannot tell."""
    dollars_are: str
    """What its estimate is, in words that follow the amount."""
    action: str
    advice: str


_REROUTE = (
    "Go through the workflows, and send labelling, extraction, formatting and summaries to {lighter}. "
    "Check the answers on a sample first."
)
SIGNAL_MESSAGES = {
    "low_cache_utilization": SignalMessage(
        "{value:.1%} of input is read from the cache (fires below {threshold:.0%}).",
        "No usage says how much of its input was read from the cache.",
        "that more cache hits might save",
        "improve_prompt_caching",
        "Put the context that requests share first, and keep it identical.",
    ),
    "high_output_ratio": SignalMessage(
        "Output is {value:,.2f} times input, as a mean over days and models (fires above {threshold:g}).",
        "There is no input.",
        "spent on output beyond the ratio",
        "limit_output",
        "Cap max_tokens, ask for short and structured answers, and keep reasoning out of the product's output.",
    ),
    "premium_concentration": SignalMessage(
        "The costliest quality-tier model has {value:.1%} of spend (fires above {threshold:.0%}).",
        "There is no priced spend.",
        "that a lighter model might save",
        "route_to_lighter_model",
        _REROUTE,
    ),
    "spend_spike": SignalMessage(
        "The last 7 days cost {change} than the 7 before (fires from {threshold:.0%} more).",
        "There is no spend 8 to 14 days before the newest day, or much more of one week is unpriced.",
        "more than the week before",
        "investigate_spike",
        "Look at what was deployed on those days. Give workflows budgets and retries a circuit breaker, "
        "and alert at 80% of a normal week.",
    ),
    "short_interaction_cost": SignalMessage(
        "Short requests to quality-tier models are {value:.1%} of spend (fires above {threshold:.0%}).",
        "There is no priced spend.",
        "that a lighter model might save",
        "route_to_lighter_model",
        _REROUTE,
    ),
}


def is_judged(signal: str, value: float | None, threshold: float, fired: bool | None) -> bool:
    return value is not None and not (signal == "low_cache_utilization" and not fired and value < threshold)


def describe(signal: str, value: float | None, threshold: float, fired: bool | None, severity: str) -> str:
    if value is None:
        return SIGNAL_MESSAGES[signal].unknown
    if not is_judged(signal, value, threshold, fired):
        return "Little or no prompt caching is in use, so its hit rate is not judged."
    change = f"{abs(value):,.1%} {'less' if value < 0 else 'more'}"
    note = SIGNAL_MESSAGES[signal].finding.format(value=value, threshold=threshold, change=change)
    return (
        f"{note} The data starts inside the earlier week, whose days are scaled up to 7."
        if severity == "info"
        else note
    )


def advise(signal: str, lighter_model: str | None, uncached_models: Sequence[str] = ()) -> str:
    advice = SIGNAL_MESSAGES[signal].advice.format(lighter=lighter_model or "a lighter model")
    return f"{advice} Turn on prompt caching for {listed([*uncached_models])}." if uncached_models else advice
