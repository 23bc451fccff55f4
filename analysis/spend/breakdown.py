"""Spend by tag and by execution, which takes a pass over the calls of its own."""

from datetime import date
from decimal import Decimal
from typing import NamedTuple

import msgspec

from wastewatch.analysis.spend.settings import SpendSettings
from wastewatch.analysis.spend.signals import MAX_DRIVERS, Driver, Evaluation
from wastewatch.analysis.spend.statements import sql
from wastewatch.sinks.clickhouse.database import Database
from wastewatch.sinks.clickhouse.period import Period

MAX_EXECUTIONS = 20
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


class ExecutionSpend(msgspec.Struct):
    execution_id: str
    calls: int
    cost_usd: Decimal
    wasted_usd: Decimal = Decimal(0)


class Breakdown(NamedTuple):
    tags: list[TagSpend]
    """By key, then costliest first."""
    executions: list[ExecutionSpend]


def break_down(
    database: Database, settings: SpendSettings, project: str, period: Period, evaluation: Evaluation, top: int
) -> Breakdown:
    """The `top` values of each tag, and the costliest executions. Also gives the signals that fired their tags."""
    signals = {signal.signal: signal for signal in evaluation.signals}
    scope = {"project": project, **period.parameters()}
    parameters = {
        "top": top,
        "short_tokens": settings.signals.short_interaction_cost.input_tokens,
        "newest": max((row.day for row in evaluation.rows), default=date(1970, 1, 1)),
        **{key: [model.name for model in signals[name].models] for name, key in _MODEL_PARAMETERS.items()},
    }
    tags, executions = [], []
    for row in database.query(sql("breakdown"), scope | parameters) if evaluation.rows else ():
        if row["name"] == "tag":
            tags.append(TagSpend(row["key"], row["value"], row["usd"]))
        elif row["name"] == "execution":
            executions.append(ExecutionSpend(row["value"], row["calls"], row["usd"]))
        elif (signal := signals[row["name"]]).fired and len(signal.tags) < MAX_DRIVERS:
            signal.tags.append(Driver(f"{row['key']}={row['value']}", float(row["usd"])))

    costliest = {execution.execution_id: execution for execution in executions[:MAX_EXECUTIONS]}
    for row in database.query(sql("execution_waste"), scope | {"executions": list(costliest)}) if costliest else ():
        costliest[row["execution_id"]].wasted_usd = row["wasted_usd"]
    return Breakdown(sorted(tags, key=lambda tag: tag.key), list(costliest.values()))
