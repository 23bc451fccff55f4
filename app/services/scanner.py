"""The rules and totals over a stream of events, with no broker and no database. `demo` has the same result."""

import sqlite3
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass, field
from decimal import Decimal
from itertools import islice
from typing import Any, NamedTuple

import msgspec
from cachetools import LRUCache

from wastewatch.pricing.cache_terms import is_upper_bound
from wastewatch.pricing.rates import Price
from wastewatch.pricing.service_tiers import name_to_price
from wastewatch.schemas.detection import SEVERITY_RANK, Detection
from wastewatch.schemas.event import Event
from wastewatch.sources.notices import Notice, Rejected
from wastewatch.streams.engine.engine import Engine
from wastewatch.streams.engine.settings import EngineSettings
from wastewatch.streams.engine.state import State, restore, save
from wastewatch.streams.engine.windows import packed

_STATES_IN_MEMORY = 200
_BURST_EVENTS = 64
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


class Judged(NamedTuple):
    event: Event | None
    """None for what is published at the end of the input."""
    price: Price | None
    detections: list[Detection]


def judge(events: Iterable[Event], settings: EngineSettings) -> Iterator[Judged]:
    """Each event once, with what a worker would publish. Ids and resting states wait in a temporary file."""
    engine = Engine(settings)
    with closing(_Scratch()) as scratch:
        for event in events:
            key = (event.project, event.execution_id)
            # The file has every id, where an execution's state has room for only so many.
            if scratch.is_new(key, event.id):
                price = engine.pricer.price(event) if event.is_call else None
                yield Judged(event, price, engine.apply([(scratch.state(key), event, price)]))
        for state in scratch.all_states():
            yield Judged(None, None, engine.flush(state))


def accepted(items: Iterable[Event | Rejected], rejected: list[Rejected]) -> Iterator[Event]:
    """The events. The others are added to `rejected`."""
    for item in items:
        if isinstance(item, Rejected):
            rejected.append(item)
        else:
            yield item


def scan(items: Iterable[Event | Rejected], settings: EngineSettings) -> Result:
    """Memory grows with the result only."""
    rows: dict[Key, dict[str, Any]] = {}
    detections: dict[str, Detection] = {}
    rejected: list[Rejected] = []
    caveats = Caveats()
    for event, price, published in judge(_in_bursts(accepted(items, rejected)), settings):
        if event:
            key = (event.project, event.execution_id)
            row = rows.get(key) or rows.setdefault(key, _new_row(*key))
            if event.is_call:
                _add_call(row, event, price)
                caveats.add(event, price)
        for detection in published:
            detections[detection.id] = msgspec.structs.replace(detection, claims=[], burns=[])
    for found in detections.values():
        rows[found.project, found.execution_id or ""]["wasted_usd"] += found.wasted_usd
    return Result(list(rows.values()), list(detections.values()), rejected, caveats)


def _in_bursts(events: Iterator[Event]) -> Iterator[Event]:
    """Reading and judging evict each other's code from the processor's caches, so they take turns less often."""
    while burst := list(islice(events, _BURST_EVENTS)):
        yield from burst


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


class _StatesInMemory(LRUCache[Key, State]):
    """Writes the state that it drops to the file."""

    def __init__(self, file: sqlite3.Connection) -> None:
        super().__init__(_STATES_IN_MEMORY)
        self._file = file

    def popitem(self) -> tuple[Key, State]:
        key, state = super().popitem()
        self._file.execute("REPLACE INTO states VALUES (?, ?, ?)", (*key, save(state)))
        return key, state


class _Scratch:
    def __init__(self) -> None:
        self._file = sqlite3.connect("")
        self._recent = _StatesInMemory(self._file)
        self._file.execute("CREATE TABLE ids (execution BLOB, id TEXT, PRIMARY KEY (execution, id)) WITHOUT ROWID")
        self._file.execute("CREATE TABLE states (project TEXT, id TEXT, state BLOB, PRIMARY KEY (project, id))")

    def is_new(self, key: Key, event_id: str) -> bool:
        return self._file.execute("INSERT OR IGNORE INTO ids VALUES (?, ?)", (packed(*key), event_id)).rowcount == 1

    def state(self, key: Key) -> State:
        if key not in self._recent:
            stored = self._file.execute("SELECT state FROM states WHERE project = ? AND id = ?", key).fetchone()
            self._recent[key] = restore(stored[0]) if stored else State()
        return self._recent[key]

    def all_states(self) -> Iterator[State]:
        yield from self._recent.values()
        for project, execution_id, stored in self._file.execute("SELECT project, id, state FROM states"):
            if (project, execution_id) not in self._recent:
                yield restore(stored)

    def close(self) -> None:
        self._file.close()
