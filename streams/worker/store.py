"""Execution state in a Faust tumbling-window table, read through a cache and written behind."""

import asyncio
import secrets
import struct
import time
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from typing import Any

import msgspec

from wastewatch.streams.engine.state import State, restore, save
from wastewatch.streams.worker.producer import WorkerProducer

WINDOW_SECONDS = 3600
_CACHED = 2000
_CACHED_SECONDS = 30
_SLICE_SECONDS = 0.01
# Before the state: the last applied offset, and these flags. The first release reads any flag as the first.
_HEADER = struct.Struct(">qB")
_UNPUBLISHED, _BLOCKS = 1, 2

Key = tuple[int, str]
"""A partition, and an execution's key."""
TableKey = tuple[str, tuple[float, float]]
"""`partition/epoch/key`, and the window."""
Row = tuple[Key, TableKey, bytes | None]
"""None deletes the execution."""

_decode_key = msgspec.json.Decoder(TableKey).decode


@dataclass(slots=True)
class CachedState:
    state: State
    offset: int = -1
    window: float = 0.0
    """The start of the table's window that holds its latest Kafka record time."""
    used_at: float = 0.0


class Store:
    """Each assignment writes under an epoch of its own, and recovery keeps the row with the highest offset.

    So a worker that wakes from a freeze and writes once more cannot replace what its successor wrote.
    """

    def __init__(self, table: Any, producer: WorkerProducer) -> None:
        self._table = table
        self._window = table.window
        self._producer = producer
        self._epoch = ""
        self._rows: dict[Key, TableKey] = {}
        self._cache: dict[Key, CachedState] = {}
        self._changed: dict[Key, CachedState] = {}
        self._outdated: list[tuple[Key, TableKey]] = []

    def __len__(self) -> int:
        return len(self._rows)

    def __contains__(self, key: Key) -> bool:
        return key in self._cache or key in self._rows

    def replay(self, records: Iterable[Any]) -> None:
        """Applies records of the changelog. Call `recovered` after the last."""
        data = self._table.data
        for record in records:
            if record.value:
                data[_decode_key(record.key)] = record.value
            else:
                data.pop(_decode_key(record.key), None)

    def recovered(self, partitions: Collection[int]) -> list[Key]:
        """Starts over from the table, and returns the executions that have unpublished changes."""
        data = self._table.data
        self._epoch, self._rows, self._cache, self._changed, self._outdated = secrets.token_hex(4), {}, {}, {}, []
        for row in list(data):
            number, _, name = row[0].split("/", 2)
            key = (int(number), name)
            if key[0] not in partitions:
                del data[row]
                continue
            rival = self._rows.setdefault(key, row)
            if rival != row:
                older, self._rows[key] = sorted((rival, row), key=self._rank)
                self._outdated.append((key, older))
        return self._flagged(_UNPUBLISHED)

    def blocked(self) -> list[Key]:
        """The executions that had a block when they were last written."""
        return self._flagged(_BLOCKS)

    def unwritten(self) -> list[Key]:
        return list(self._changed)

    def keys_in(self, partition: int) -> list[Key]:
        return [key for key in self._rows.keys() | self._cache.keys() if key[0] == partition]

    def forget(self, key: Key, offset: int) -> bool:
        """Empties the execution as of that offset, unless it has a later event. The next checkpoint deletes its row."""
        cached = self._cache.get(key)
        if (cached.offset if cached else _HEADER.unpack_from(self._table.data[self._rows[key]])[0]) > offset:
            return False
        # In place, for a snapshot that is under way may hold it.
        execution = self._changed[key] = self._cache.setdefault(key, CachedState(State()))
        execution.state, execution.offset = State(), offset
        return True

    def get(self, key: Key) -> CachedState:
        cached = self._cache.pop(key, None)
        execution = self._cache[key] = cached or self._load(key)
        execution.used_at = time.monotonic()
        return execution

    def window_at(self, record_time: float) -> float:
        """The start of the table's window that holds that time."""
        return float(self._window.current(record_time)[0])

    def has_expired(self, window: float, record_time: float) -> bool:
        """Whether the table no longer keeps the window with that start."""
        return bool(self._window.stale(window, record_time))

    def changed(self, key: Key) -> None:
        """Has the next checkpoint write an execution that `get` has just given."""
        self._changed[key] = self._cache[key]

    async def snapshot(self) -> list[Row]:
        """The rows of all that had changed at the call. Events go on meanwhile, so a row may be newer than that."""
        changed, self._changed = self._changed, {}
        rows: list[Row] = []
        pause_at = time.monotonic() + _SLICE_SECONDS
        for key, execution in changed.items():
            row = (f"{key[0]}/{self._epoch}/{key[1]}", self._window.current(execution.window))
            flags = (_UNPUBLISHED if execution.state.unpublished else 0) | (_BLOCKS if execution.state.blocks else 0)
            value = _HEADER.pack(execution.offset, flags) + save(execution.state) if execution.state.seen else None
            rows.append((key, row, value))
            self._changed.pop(key, None)
            if time.monotonic() > pause_at:
                await asyncio.sleep(_SLICE_SECONDS)
                pause_at = time.monotonic() + _SLICE_SECONDS
        return rows

    async def write(self, rows: list[Row]) -> None:
        """Returns when the changelog has the rows."""
        data = self._table.data
        for key, row, value in rows:
            if value is None:
                if key in self._rows:
                    self._outdated.append((key, self._rows.pop(key)))
                continue
            if (before := self._rows.get(key, row)) != row:
                self._outdated.append((key, before))
            self._rows[key], data[row] = row, value
            self._producer.changelog(key[0], msgspec.json.encode(row), value)
        await self._producer.acknowledged()
        self._trim_cache()

    async def delete_outdated(self) -> None:
        """Deletes the rows that were replaced or swept."""
        outdated, self._outdated = self._outdated, []
        for key, row in outdated:
            if self._rows.get(key) != row:
                del self._table.data[row]
                self._producer.changelog(key[0], msgspec.json.encode(row), None)
        await self._producer.acknowledged()

    def sweep(self, clocks: dict[int, float], keep: Collection[Key]) -> None:
        """Deletes the executions whose window has expired at their partition's stream time."""
        for key, row in list(self._rows.items()):
            if key not in self._cache and key not in keep and self.has_expired(row[1][0], clocks.get(key[0], 0)):
                self._outdated.append((key, self._rows.pop(key)))

    def _flagged(self, flag: int) -> list[Key]:
        return [key for key, row in self._rows.items() if _HEADER.unpack_from(self._table.data[row])[1] & flag]

    def _rank(self, row: TableKey) -> tuple[int, bool, TableKey]:
        """Every worker must pick the same of two rows, or each could delete the one that the other keeps."""
        offset, flags = _HEADER.unpack_from(self._table.data[row])
        return offset, not flags & _UNPUBLISHED, row

    def _load(self, key: Key) -> CachedState:
        if (row := self._rows.get(key)) is None:
            return CachedState(State())
        value = self._table.data[row]
        return CachedState(restore(value[_HEADER.size :]), _HEADER.unpack_from(value)[0], row[1][0])

    def _trim_cache(self) -> None:
        stale = time.monotonic() - _CACHED_SECONDS
        for key, execution in list(self._cache.items()):
            if key in self._changed or (len(self._cache) <= _CACHED and execution.used_at > stale):
                break
            del self._cache[key]
