"""Spend by tag and by execution, and the tags behind the spend signals."""

from collections import defaultdict
from decimal import Decimal

import msgspec

from wastewatch.analysis.report import sql
from wastewatch.analysis.signals.signal import Driver, Signal
from wastewatch.analysis.signals.spend_signals import MAX_DRIVERS, SPIKE_REACH_DAYS, Evaluation
from wastewatch.analysis.sums import Sums

MAX_EXECUTIONS = 20
_DRIVING_KEYS = 8
_MODEL_PARAMETERS = {
    "low_cache_utilization": "cache_models",
    "high_output_ratio": "output_models",
    "premium_concentration": "premium_models",
    "short_interaction_cost": "short_models",
}


class TagSpend(msgspec.Struct):
    key: str
    value: str
    cost_usd: Decimal
    has_unpriced: bool = False


class ExecutionSpend(msgspec.Struct):
    execution_id: str
    calls: int
    cost_usd: Decimal
    wasted_usd: Decimal = Decimal(0)
    unpriced_calls: int = 0
    waste_is_partial: bool = False
    """Whether it was warned of and has unpriced calls."""


def costliest_executions(sums: Sums, most: int = MAX_EXECUTIONS) -> list[ExecutionSpend]:
    return msgspec.convert(sums.query(sql("costliest_executions"), {"limit": most}), list[ExecutionSpend])


def break_down(sums: Sums, evaluation: Evaluation, top: int) -> list[TagSpend]:
    """The `top` values of each tag, by key and then costliest first. Also gives the signals that fired their tags."""
    if not evaluation.rows:
        return []
    signals = {signal.signal: signal for signal in evaluation.signals}
    parameters = {
        "top": max(top, MAX_DRIVERS),
        "measures": ["tag", *(name for name, signal in signals.items() if signal.fired)],
        "first_day": sums.period.parameters()["since"],
        "newest": evaluation.spike_day,
        "earlier_days": evaluation.earlier_days,
        **{key: [model.name for model in signals[name].models] for name, key in _MODEL_PARAMETERS.items()},
    }
    tags: defaultdict[str, list[TagSpend]] = defaultdict(list)
    read = sums.from_earlier(SPIKE_REACH_DAYS) if signals["spend_spike"].fired else sums
    for row in read.query(sql("breakdown"), parameters):
        if row["name"] == "tag":
            tags[row["key"]].append(TagSpend(row["key"], row["value"], row["usd"], bool(row["has_unpriced"])))
        else:
            _add_driver(signals[row["name"]], row["key"], Driver(row["value"], float(row["usd"])))
    for signal in signals.values():
        # A key whose few costliest values explain most comes first, and one with a value for each user last.
        ranked = sorted(signal.by_tag.items(), key=lambda item: (-round(sum(d.usd for d in item[1]), 6), item[0]))
        signal.by_tag = dict(ranked[:_DRIVING_KEYS])
    return [each for key in sorted(tags) for each in tags[key][:top]]


def _add_driver(signal: Signal, key: str, driver: Driver) -> None:
    """They arrive costliest first."""
    if len(signal.tags) < MAX_DRIVERS:
        signal.tags.append(Driver(f"{key}={driver.name}", driver.usd))
    if len(values := signal.by_tag.setdefault(key, [])) < MAX_DRIVERS:
        values.append(driver)
