"""One execution's detections, grouped by the problem that they are symptoms of."""

from collections.abc import Iterable
from dataclasses import dataclass
from decimal import Decimal
from typing import Any

import msgspec

from wastewatch.schemas.detection import SEVERITY_RANK, Detection, Severity
from wastewatch.streams.engine.causes import STUCK
from wastewatch.streams.engine.excerpts import readable_arguments


class ShownStep(msgspec.Struct, frozen=True):
    tool: str
    arguments: str
    result: str | None = None


class _Sample(msgspec.Struct):
    raw: str = ""


class _Evidence(msgspec.Struct):
    """The keys that are about tool steps."""

    excerpts: list[ShownStep] = []
    hashes_only: bool = False
    tool: str = ""
    sample_args: list[_Sample] = []


@dataclass
class ExecutionProblem:
    name: str
    detections: list[Detection]
    """The gravest first. Either all are `info`, or none is."""

    @property
    def severity(self) -> Severity:
        return self.detections[0].severity

    @property
    def wasted_usd(self) -> Decimal:
        return sum((detection.wasted_usd for detection in self.detections), Decimal(0))

    @property
    def is_stuck_tool(self) -> bool:
        return self.name.startswith(STUCK)

    @property
    def excerpts(self) -> list[ShownStep]:
        """Of a cycle, one rule may have seen more steps than another."""
        return max((evidence.excerpts for evidence in self._evidence()), key=len)

    @property
    def raw_arguments(self) -> list[ShownStep]:
        """What a rule's `include_raw_args` has kept."""
        samples = [(evidence.tool, sample.raw) for evidence in self._evidence() for sample in evidence.sample_args]
        return list(dict.fromkeys(ShownStep(tool, readable_arguments(raw)) for tool, raw in samples if raw))

    @property
    def hashes_only(self) -> bool:
        return any(evidence.hashes_only for evidence in self._evidence())

    def _evidence(self) -> list[_Evidence]:
        return [_read(detection.evidence) for detection in self.detections]


def by_problem(detections: Iterable[Detection]) -> list[ExecutionProblem]:
    """The gravest first, and of those the costliest. What stayed `info` is apart from the warnings."""
    groups: dict[tuple[str, bool], list[Detection]] = {}
    for detection in sorted(detections, key=_importance, reverse=True):
        groups.setdefault((detection.problem, detection.severity == "info"), []).append(detection)
    problems = [ExecutionProblem(name, own) for (name, _), own in groups.items()]
    return sorted(problems, key=lambda problem: (SEVERITY_RANK[problem.severity], problem.wasted_usd), reverse=True)


def _importance(detection: Detection) -> tuple[Any, ...]:
    return SEVERITY_RANK[detection.severity], detection.wasted_usd, detection.updated_at


def _read(evidence: dict[str, Any]) -> _Evidence:
    """Stored evidence may come from another release or producer, with other shapes under these keys."""
    try:
        return msgspec.convert(evidence, _Evidence)
    except msgspec.ValidationError:
        return _Evidence()
