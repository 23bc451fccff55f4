"""Spend by tag and by execution, which takes a pass over the calls of its own."""

from collections import defaultdict
from datetime import date
from decimal import Decimal
from typing import NamedTuple

import msgspec

from wastewatch.analysis.report import sql
from wastewatch.analysis.signals.settings import SpendSettings
from wastewatch.analysis.signals.signal import Driver, Signal
from wastewatch.analysis.signals.spend_signals import MAX_DRIVERS, Evaluation
from wastewatch.analysis.tags.filter import Tag, ask, tag_parameters
from wastewatch.sinks.clickhouse.database import Database
from wastewatch.sinks.clickhouse.period import Period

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


class Breakdown(NamedTuple):
    tags: list[TagSpend]
    """By key, then costliest first."""
    executions: list[ExecutionSpend]


def break_down(
    database: Database,
    settings: SpendSettings,
    project: str,
    period: Period,
    evaluation: Evaluation,
    top: int,
    tag: Tag | None = None,
) -> Breakdown:
    """The `top` values of each tag, and the costliest executions. Also gives the signals that fired their tags.

    `tag` narrows the costs, and not the signals.
    """
    signals = {signal.signal: signal for signal in evaluation.signals}
    days = period.parameters()
    scope = {"project": project, **days, **tag_parameters(tag)}
    newest = max((row.day for row in evaluation.rows), default=date(1970, 1, 1))
    fortnight = Period.last(14, newest).parameters()["since"]
    parameters = {
        "top": max(top, MAX_DRIVERS),
        "short_tokens": settings.signals.short_interaction_cost.input_tokens,
        "newest": newest,
        "read_since": min(days["since"], fortnight) if signals["spend_spike"].fired else days["since"],
        "earlier_days": evaluation.earlier_days,
        **{key: [model.name for model in signals[name].models] for name, key in _MODEL_PARAMETERS.items()},
    }
    tags: defaultdict[str, list[TagSpend]] = defaultdict(list)
    executions = []
    for row in database.query(sql("breakdown"), scope | parameters) if evaluation.rows else ():
        if row["name"] == "tag":
            tags[row["key"]].append(TagSpend(row["key"], row["value"], row["usd"], row["unpriced_calls"] > 0))
        elif row["name"] == "execution":
            executions.append(
                ExecutionSpend(row["value"], row["calls"], row["usd"], unpriced_calls=row["unpriced_calls"])
            )
        elif (signal := signals[row["name"]]).fired:
            _add_driver(signal, row["key"], Driver(row["value"], float(row["usd"])))
    for signal in signals.values():
        # A key whose few costliest values explain most comes first, and one with a value for each user last.
        ranked = sorted(signal.by_tag.items(), key=lambda item: (-round(sum(d.usd for d in item[1]), 6), item[0]))
        signal.by_tag = dict(ranked[:_DRIVING_KEYS])

    costliest = {execution.execution_id: execution for execution in executions[:MAX_EXECUTIONS]}
    for row in ask(database, sql("execution_waste"), scope | {"executions": list(costliest)}) if costliest else ():
        execution = costliest[row["execution_id"]]
        execution.wasted_usd, execution.waste_is_partial = row["wasted_usd"], row["waste_is_partial"]
    return Breakdown([each for key in sorted(tags) for each in tags[key][:top]], list(costliest.values()))


def _add_driver(signal: Signal, key: str, driver: Driver) -> None:
    """They arrive costliest first."""
    if len(signal.tags) < MAX_DRIVERS:
        signal.tags.append(Driver(f"{key}={driver.name}", driver.usd))
    if len(values := signal.by_tag.setdefault(key, [])) < MAX_DRIVERS:
        values.append(driver)
