"""Where input dollars go, and the cache misses that are not savings."""

from collections import defaultdict
from collections.abc import Container, Sequence
from datetime import datetime
from decimal import Decimal
from typing import Literal

import msgspec

from wastewatch.analysis.savings import sql
from wastewatch.analysis.sums import Sums

MAX_TOOLS = 10
_LEAST_SHARE = 0.005


class InputPart(msgspec.Struct):
    part: Literal["start", "tool", "rest"]
    tool: str
    usd: float

    @property
    def label(self) -> str:
        if self.part == "tool":
            return f"Results of {self.tool or 'an unnamed tool'}, carried along"
        return "The fixed start: tools and system prompt" if self.part == "start" else "The rest"


class Misses(msgspec.Struct):
    """Those of one cause that no fix would save."""

    problem: str
    calls: int
    usd: Decimal
    example_execution: str

    @property
    def cause(self) -> str:
        return self.problem.partition(":")[2]


class HourCache(msgspec.Struct):
    """What the longer lifetime, such as Anthropic's hour, would have changed for a service whose cache expired."""

    service: str
    gain_usd: Decimal
    """On the calls that came after a pause."""
    cost_usd: Decimal
    """On all other writes."""


class ServiceInput(msgspec.Struct):
    service: str
    input_usd: float
    start_usd: float
    by_tool: tuple[list[str], list[float]]
    cost_usd: Decimal
    first_at: datetime
    last_at: datetime
    coding_agents: list[str]


class MissRow(msgspec.Struct):
    problem: str
    service: str
    has_fix: int
    calls: int
    usd: Decimal
    dearest_usd: Decimal
    example: str


def read_services(sums: Sums) -> list[ServiceInput]:
    return msgspec.convert(sums.query(sql("input")), list[ServiceInput])


def newest_call(services: Sequence[ServiceInput], sums: Sums) -> datetime:
    """A day in the future, from a wrong clock, counts only if there is no other."""
    ends, today = [service.last_at for service in services], sums.freshness.checked_at.date()
    return max([end for end in ends if end.date() <= today] or ends)


def read_misses(sums: Sums) -> list[MissRow]:
    return msgspec.convert(sums.query(sql("misses")), list[MissRow])


def input_parts(services: Sequence[ServiceInput]) -> list[InputPart]:
    """The start, the dearest tools, and the rest. Empty if no source said what its requests hold."""
    tools: defaultdict[str, float] = defaultdict(float)
    for service in services:
        for tool, usd in zip(*service.by_tool, strict=True):
            tools[tool] += usd
    dearest = sorted(tools.items(), key=lambda item: (-item[1], item[0]))[:MAX_TOOLS]
    total = sum(service.input_usd for service in services)
    dearest = [(tool, usd) for tool, usd in dearest if usd >= _LEAST_SHARE * total]
    parts = [InputPart("start", "", sum(service.start_usd for service in services))]
    parts = [part for part in (*parts, *(InputPart("tool", *item) for item in dearest)) if part.usd > 0]
    rest = total - sum(part.usd for part in parts)
    if parts:
        parts.append(InputPart("rest", "", max(rest, 0)))
    return [msgspec.structs.replace(part, usd=round(part.usd, 8)) for part in parts]


def other_misses(rows: Sequence[MissRow], paying: Container[tuple[str, str]]) -> list[Misses]:
    """`paying` has the problems and services whose fix pays."""
    found: dict[str, Misses] = {}
    for row in sorted(rows, key=lambda row: -row.dearest_usd):
        if not (row.has_fix and (row.problem, row.service) in paying):
            misses = found.setdefault(row.problem, Misses(row.problem, 0, Decimal(0), row.example))
            misses.calls += row.calls
            misses.usd += row.usd
    return sorted(found.values(), key=lambda misses: (-misses.usd, misses.problem))
