"""Waste by problem: the cause that several signatures can be symptoms of."""

from collections.abc import Mapping
from decimal import Decimal
from typing import Any

import msgspec

from wastewatch.analysis.report import sql
from wastewatch.analysis.tags.filter import ask
from wastewatch.sinks.clickhouse.database import Database

_ONE_BUCKET = {"start": 0, "step": 2**62}


class Symptom(msgspec.Struct):
    signature: str
    rule: str
    executions: int
    wasted_usd: Decimal
    estimated_burn: Decimal
    has_warned: bool


class ProblemWaste(msgspec.Struct):
    problem: str
    rule: str
    """Of the leading symptom. Its playbook is the problem's."""
    executions: int
    wasted_usd: Decimal
    estimated_burn: Decimal
    """In each execution, its largest symptom's burn, and at least what was wasted."""
    waste_is_partial: bool
    symptoms: list[Symptom]
    """The leading one first: it warned, and holds the most waste."""

    @property
    def signatures(self) -> str:
        return ", ".join(symptom.signature for symptom in self.symptoms)


def rank_problems(
    database: Database, scope: Mapping[str, Any], *, limit: int, offset: int = 0, problem: str = ""
) -> list[dict[str, Any]]:
    """The rows of `problems.sql`, with `rule` and `symptoms`. `scope` may give a trend's `start` and `step`."""
    parameters = {**_ONE_BUCKET, **scope, "problem": problem, "limit": limit, "offset": offset}
    rows = ask(database, sql("problems"), parameters)
    for row in rows:
        row["symptoms"] = _symptoms(row["symptoms"])
        row["rule"] = row["symptoms"][0].rule
    return rows


def _symptoms(columns: tuple[list[Any], ...]) -> list[Symptom]:
    found = [
        Symptom(signature, signature.partition(":")[0], executions, wasted, burn, warnings > 0)
        for signature, executions, wasted, burn, warnings in zip(*columns, strict=True)
    ]
    return sorted(found, key=lambda each: (not each.has_warned, -each.wasted_usd, -each.estimated_burn, each.signature))
