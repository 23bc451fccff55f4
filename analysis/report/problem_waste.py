"""Waste by signature, and by problem: the cause that several signatures can be symptoms of."""

from collections.abc import Iterable, Mapping
from decimal import Decimal
from typing import Any

import msgspec

from wastewatch.analysis.report import sql
from wastewatch.analysis.sums import Sums

_NO_TREND = {"start": 0, "step": 1, "has_trend": False}
_ANY_GRAVITY, _ONLY_SPLIT = 1, 4


class SignatureWaste(msgspec.Struct):
    signature: str
    rule: str
    executions: int
    wasted_usd: Decimal
    estimated_burn: Decimal
    waste_is_partial: bool = False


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


def rank_problems(sums: Sums, problem: str = "", buckets: Mapping[str, int] | None = None) -> list[dict[str, Any]]:
    """The rows of `problems.sql` with `rule`, `symptoms` and `signatures`: those that warned first, by waste.

    Burn ranks nothing, because healthy work has it too. `buckets` gives the `start` and `step` of a trend.
    """
    gravity = _ANY_GRAVITY if sums.tag and not sums.tag.value else _ONLY_SPLIT
    trend = {**buckets, "has_trend": True} if buckets else _NO_TREND
    rows = sums.query(sql("problems"), {"problem": problem, "gravity": gravity, **trend})
    for row in rows:
        symptoms, row["signatures"] = [], []
        for signature, executions, warnings, partial, first_in, wasted, burn in zip(*row["symptoms"], strict=True):
            rule = signature.partition(":")[0]
            symptoms.append(Symptom(signature, rule, executions, wasted, burn, warnings > 0))
            row["signatures"].append(SignatureWaste(signature, rule, first_in, wasted, burn, partial > 0))
        symptoms.sort(key=lambda each: (not each.has_warned, -each.wasted_usd, -each.executions, each.signature))
        row |= {"symptoms": symptoms, "rule": symptoms[0].rule}
        row["waste_is_partial"] = any(each.waste_is_partial for each in row["signatures"])
    rows.sort(key=lambda row: row["problem"])
    return sorted(
        rows, key=lambda r: (not r["warned_executions"], -r["wasted_usd"], -r["waste_is_partial"], -r["executions"])
    )


def rank_signatures(problems: Iterable[Mapping[str, Any]]) -> list[SignatureWaste]:
    """By waste, and then in the order of the rows of `rank_problems`.

    An execution counts for a signature under only one of its problems.
    """
    totals: dict[str, SignatureWaste] = {}
    for each in (each for row in problems for each in row["signatures"]):
        total = totals.setdefault(each.signature, SignatureWaste(each.signature, each.rule, 0, Decimal(0), Decimal(0)))
        total.executions += each.executions
        total.wasted_usd += each.wasted_usd
        total.estimated_burn += each.estimated_burn
        total.waste_is_partial |= each.waste_is_partial
    return sorted(totals.values(), key=lambda s: (-s.wasted_usd, -s.waste_is_partial))
