"""A report lists only the start of its long lists. This completes them, so that they add up to its totals."""

import dataclasses
from collections.abc import Callable, Sequence
from decimal import Decimal
from typing import Any

import msgspec
from msgspec.structs import asdict, replace

from wastewatch.analysis.report import sql
from wastewatch.analysis.report.breakdown import costliest_executions
from wastewatch.analysis.report.problem_waste import ProblemWaste, rank_problems, rank_signatures
from wastewatch.analysis.report.projects import ProjectExecution, ProjectProblem, ProjectSignature
from wastewatch.analysis.report.report import Report
from wastewatch.analysis.sums import ALL_ROWS, Sums

_LISTS: dict[str | None, tuple[Callable[[Sums], Sequence[Any]], Callable[..., Any], str]] = {
    "problem": (lambda sums: msgspec.convert(rank_problems(sums), list[ProblemWaste]), ProjectProblem, "wasted_usd"),
    "signature": (lambda sums: rank_signatures(rank_problems(sums)), ProjectSignature, "wasted_usd"),
    "execution": (lambda sums: costliest_executions(sums, ALL_ROWS), ProjectExecution, "cost_usd"),
}
"""How one project's rows are read, their type with a project, and the amount that ranks them."""


class TagRest(msgspec.Struct):
    key: str
    unlisted_usd: Decimal
    """Of the values that the report's `tags` leaves out."""
    untagged_usd: Decimal


def with_all_rows(report: Report, sums: Sums, by: str | None) -> Report:
    """With the whole of the list that the table `by` shows. `sums` are those that it was built from. Blocks."""
    if by not in _LISTS:
        return report
    read, kind, amount = _LISTS[by]
    own = {each.project: read(dataclasses.replace(sums, projects=[each.project])) for each in report.projects}
    rows = [kind(**asdict(row), project=project) for project, some in own.items() for row in some]
    lists: dict[str, Any] = {f"{by}s": sorted(rows, key=lambda row: -getattr(row, amount))}
    return replace(report, **lists)


def report_json(report: Report, sums: Sums) -> dict[str, Any]:
    """Its fields, and `tag_rests`: what each key's `tags` lack of the total. `sums` count each call once. Blocks."""
    unlisted = {row["key"]: row["usd"] for row in sums.query(sql("tag_keys"))}
    untagged = {key: report.cost_usd - usd for key, usd in unlisted.items()}
    for tag in report.tags:
        unlisted[tag.key] = unlisted.get(tag.key, 0) - tag.cost_usd
    return asdict(report) | {"tag_rests": [TagRest(key, unlisted[key], untagged[key]) for key in sorted(untagged)]}
