"""The rules and totals over a stream of events, with no broker and no database. `demo` has the same result."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from decimal import Decimal
from typing import Any

import msgspec

from wastewatch.pricing.cache_terms import is_upper_bound
from wastewatch.pricing.pricer import Pricer
from wastewatch.pricing.rates import Price
from wastewatch.pricing.service_tiers import name_to_price
from wastewatch.schemas.detection import SEVERITY_RANK, Detection
from wastewatch.schemas.event import Event
from wastewatch.services.file_run import FileRun
from wastewatch.services.judging import Judged, by_execution, judge
from wastewatch.sources.notices import Notice, Rejected
from wastewatch.streams.engine.engine import Engine
from wastewatch.streams.engine.settings import EngineSettings

_TOKENS = ("input_tokens", "cache_read_tokens", "cache_write_tokens", "output_tokens")

Key = tuple[str, str]


@dataclass
class Caveats:
    """The calls whose cost is not wholly the registry's."""

    unpriced_fees: Counter[str] = field(default_factory=Counter)
    """For each fee that has no price, how many calls had it."""
    provider_priced_calls: int = 0
    upper_bound_calls: int = 0
    unpriced_models: set[str] = field(default_factory=set)

    def add(self, event: Event, price: Price | None) -> None:
        self.upper_bound_calls += is_upper_bound(event, price)
        if (price is None or price.is_reported) and (name := name_to_price(event)):
            self.unpriced_models.add(name)
        if price and (price.unpriced_fees or price.is_reported):
            self.unpriced_fees.update(price.unpriced_fees)
            self.provider_priced_calls += price.is_reported

    def update(self, other: "Caveats") -> None:
        self.unpriced_fees += other.unpriced_fees
        self.provider_priced_calls += other.provider_priced_calls
        self.upper_bound_calls += other.upper_bound_calls
        self.unpriced_models |= other.unpriced_models


@dataclass
class Result:
    executions: list[dict[str, Any]]
    detections: list[Detection]
    """The latest revision of each."""
    rejected: list[Rejected]
    caveats: Caveats = field(default_factory=Caveats)
    notices: list[Notice] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.executions.sort(key=lambda row: (row["project"], row["execution_id"]))
        self.detections.sort(key=lambda d: (d.project, d.execution_id or "", d.opened_at, d.rule, d.id))

    def total(self, column: str) -> Any:
        return sum(row[column] for row in self.executions)

    def reaches(self, severity: str) -> bool:
        return any(SEVERITY_RANK[found.severity] >= SEVERITY_RANK[severity] for found in self.detections)

    def as_json(self) -> dict[str, Any]:
        remarks = {
            "unpriced_fees": dict(sorted(self.caveats.unpriced_fees.items())),
            "provider_priced_calls": self.caveats.provider_priced_calls,
            "upper_bound_calls": self.caveats.upper_bound_calls,
            "notices": self.notices,
        }
        return {
            **{column: _tidy(self.total(column)) for column in ("calls", "cost_usd", "wasted_usd", "unpriced_calls")},
            **{key: value for key, value in remarks.items() if value},
            "rejected": self.rejected,
            "executions": [{key: _tidy(value) for key, value in row.items()} for row in self.executions],
            "detections": [{key: _tidy(value) for key, value in d.as_result().items()} for d in self.detections],
        }


def _tidy(value: Any) -> Any:
    """Equal amounts print alike, whatever places they were computed or stored with."""
    return Decimal(f"{value.normalize():f}") if isinstance(value, Decimal) else value


def scan_files(run: FileRun) -> Result:
    """Memory grows with the result only."""
    rows, detections, caveats = [], [], Caveats()
    for result in run.judge(_totals):
        rows += result.executions
        detections += result.detections
        caveats.update(result.caveats)
    return Result(rows, detections, run.rejected, caveats, run.notices)


def scan(items: Iterable[Event | Rejected], settings: EngineSettings) -> Result:
    """The same for events in memory, which are judged in the order given."""
    items, engine = list(items), Engine(settings)
    (result,) = _totals(judge(by_execution(item for item in items if isinstance(item, Event)), engine), engine.pricer)
    result.rejected = [item for item in items if isinstance(item, Rejected)]
    return result


def _totals(judged: Iterable[Judged], _: Pricer) -> Iterator[Result]:
    rows: dict[Key, dict[str, Any]] = {}
    detections: dict[str, Detection] = {}
    caveats = Caveats()
    for events, published in judged:
        for event, price in events:
            key = (event.project, event.execution_id)
            row = rows.get(key) or rows.setdefault(key, _new_row(*key))
            if event.is_call:
                _add_call(row, event, price)
                caveats.add(event, price)
        for detection in published:
            detections[detection.id] = msgspec.structs.replace(detection, claims=[], burns=[])
    for found in detections.values():
        rows[found.project, found.execution_id or ""]["wasted_usd"] += found.wasted_usd
    yield Result(list(rows.values()), list(detections.values()), [], caveats)


def _new_row(project: str, execution_id: str) -> dict[str, Any]:
    counts = dict.fromkeys(("calls", *_TOKENS), 0)
    money = dict.fromkeys(("cost_usd", "wasted_usd"), Decimal(0))
    return {"project": project, "execution_id": execution_id, **counts, **money, "unpriced_calls": 0}


def _add_call(row: dict[str, Any], event: Event, price: Price | None) -> None:
    row["calls"] += 1
    if event.usage:
        for column in _TOKENS:
            row[column] += getattr(event.usage, column) or 0
    if price is None:
        row["unpriced_calls"] += 1
    else:
        row["cost_usd"] += price.total
