"""Putting events into the order in which they happened, with one event for a call that has several copies."""

import sqlite3
import zlib
from collections.abc import Callable, Iterable, Iterator
from heapq import heappop, heappush
from itertools import groupby
from typing import NamedTuple

import msgspec
from msgspec.structs import replace

from wastewatch.schemas.call_order import Keys, own_keys, previous_keys
from wastewatch.schemas.copies import (
    Copies,
    Sighting,
    fullest_first,
    kept_of,
    merged_tags,
    recorder_of,
    sighting_of,
    way_of,
)
from wastewatch.schemas.event import MAX_SUPERSEDED, Event

_SIGHTINGS_IN_MEMORY = 100_000
"""Copies are compared in the order of time, so this many events may lie between two."""
_TABLES = """
CREATE TABLE events (event BLOB);
CREATE TABLE facts (event INTEGER PRIMARY KEY, execution TEXT, id TEXT, at REAL, phase INTEGER, messages INTEGER,
    succeeded INTEGER, tokens INTEGER, checksum INTEGER, request TEXT, step TEXT, after_request TEXT, after_step TEXT);
"""
# Of events with the same time, those of a lower phase come first.
_OPTS_OUT, _CALL, _OTHER_MARK, _END = range(4)
# Nobody marks an execution as long-running five minutes after its last call, so that mark's clock is ahead.
_SORT = f"""
CREATE TABLE sorted AS
SELECT event, execution, phase, request, step, after_request, after_step FROM (
    SELECT *, row_number() OVER (PARTITION BY execution, id ORDER BY at, tokens DESC, checksum) AS copy FROM facts
)
WHERE copy = 1
WINDOW whole AS (PARTITION BY execution)
ORDER BY min(at) OVER whole, execution,
    iif(phase = {_OPTS_OUT} AND at > max(iif(phase = {_CALL}, at, NULL)) OVER whole + 300, 0, at),
    phase, messages, succeeded, length(id), id;

CREATE TABLE keys (execution TEXT, key TEXT, place INTEGER, PRIMARY KEY (execution, key)) WITHOUT ROWID;
INSERT INTO keys SELECT execution, key, min(place) FROM (
    SELECT execution, request AS key, rowid AS place FROM sorted UNION ALL SELECT execution, step, rowid FROM sorted
)
WHERE key != '' GROUP BY execution, key HAVING count() = 1;
"""
_PLACES = """
SELECT sorted.execution, sorted.rowid, event, coalesce(by_request.place, by_step.place, 0), phase FROM sorted
LEFT JOIN keys AS by_request ON by_request.execution = sorted.execution AND by_request.key = after_request
LEFT JOIN keys AS by_step ON by_step.execution = sorted.execution AND by_step.key = after_step
ORDER BY sorted.rowid
"""
_encode = msgspec.msgpack.Encoder().encode
_decode = msgspec.msgpack.Decoder(Event).decode


class CopyMerger:
    """Works on events that are kept by number, with a table in the given database. Methods raise sqlite3.Error."""

    def __init__(self, file: sqlite3.Connection, load: Callable[[int], Event]) -> None:
        self._file, self._load = file, load
        self._first_ways: dict[str, str] = {}
        self._mixed: set[str] = set()
        """The projects that may have copies."""
        file.execute("CREATE TABLE starts (event INTEGER PRIMARY KEY, project TEXT, at REAL)")

    def add(self, number: int, event: Event) -> None:
        if event.is_call:
            self._file.execute("INSERT INTO starts VALUES (?, ?, ?)", (number, event.project, event.timestamp))
            way = way_of(event.api, recorder_of(event.id, event.response_id))
            if self._first_ways.setdefault(event.project, way) != way or event.supersedes:
                self._mixed.add(event.project)

    def merged(self) -> Iterator[tuple[list[int], Event]]:
        """For each call with copies: their numbers, and the event that takes their place."""
        for call in self._calls():
            if len({(copy.key, copy.way, copy.supersedes) for copy in call}) > 1:
                yield [copy.order for copy in call], self._one_of(call)

    def _calls(self) -> Iterator[list[Sighting]]:
        copies = Copies()
        rows = (
            self._file.execute("SELECT event, project FROM starts ORDER BY project, at, event") if self._mixed else ()
        )
        for number, project in rows:
            if project in self._mixed:
                copies.add(sighting_of(self._load(number), number))
                yield from copies.forget(_SIGHTINGS_IN_MEMORY)
        yield from copies.forget()

    def _one_of(self, call: list[Sighting]) -> Event:
        copies, execution = fullest_first(call), kept_of(call).execution_id
        # No rule has seen any of them yet, so the fullest in the execution that is kept can stand for the call.
        kept = next(copy for copy in copies if copy.execution_id == execution)
        events = [self._load(copy.order) for copy in copies]
        return replace(
            events[0],
            execution_id=execution,
            id=kept.id,
            timestamp=kept.start,
            tags=merged_tags(event.tags for event in events),
            supersedes=[*dict.fromkeys(key for event in events for key in event.supersedes)][:MAX_SUPERSEDED],
        )


class _Entry(NamedTuple):
    place: int
    """In the order of time."""
    event: int
    previous: int
    """The place of the call whose reply it answers, or 0."""
    phase: int


class EventSorter:
    """Keeps events in tables of the given database, and sorts them there. Methods raise sqlite3.Error."""

    def __init__(self, file: sqlite3.Connection) -> None:
        self._file = file
        file.executescript(_TABLES)
        self._merger = CopyMerger(file, self.load)

    def store(self, event: Event) -> int:
        """Returns a number for `load`. The event is not among those to sort."""
        return self._store(_encode(event))

    def load(self, number: int) -> Event:
        return _decode(self._file.execute("SELECT event FROM events WHERE rowid = ?", (number,)).fetchone()[0])

    def add(self, event: Event) -> None:
        self._merger.add(self._add(event), event)

    def _add(self, event: Event) -> int:
        data = _encode(event)
        is_linked = event.prefix or event.tool_calls or event.tool_results
        own = _linking(own_keys(event)) if is_linked and event.succeeded else ("", "")
        row = (
            *(self._store(data), f"{event.project}/{event.execution_id}", event.id, event.timestamp, _phase(event)),
            *(event.message_count, int(event.succeeded), tokens_of(event), zlib.crc32(data)),
            *own,
            *(_linking(previous_keys(event)) if is_linked else ("", "")),
        )
        return (
            self._file.execute("INSERT INTO facts VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)", row).lastrowid or 0
        )

    def events(self) -> Iterator[Event]:
        """One execution after the other, and of events with one id the earliest. Call it once.

        docs/reference/call-log.md describes the order.
        """
        for numbers, event in self._merger.merged():
            self._file.executemany("DELETE FROM facts WHERE event = ?", zip(numbers))
            self._add(event)
        self._file.executescript(_SORT)
        for _, rows in groupby(self._file.execute(_PLACES), key=lambda row: row[0]):
            for entry in _after_their_previous(_Entry(*row[1:]) for row in rows):
                yield self.load(entry.event)

    def _store(self, data: bytes) -> int:
        return self._file.execute("INSERT INTO events VALUES (?)", (data,)).lastrowid or 0


def tokens_of(event: Event) -> int:
    return (event.usage.input_tokens or 0) + (event.usage.output_tokens or 0) if event.usage else 0


def _phase(event: Event) -> int:
    if event.is_call:
        return _CALL
    if event.kind == "end":
        return _END
    return _OPTS_OUT if event.kind == "long_running" and event.long_running else _OTHER_MARK


def _linking(keys: Keys) -> tuple[str, str]:
    """A request can be made again, so only with its reply does it stand for one call."""
    return keys.request and f"{keys.request}/{keys.reply}", keys.step


def _after_their_previous(entries: Iterable[_Entry]) -> Iterator[_Entry]:
    """One execution's entries. Where clocks differ, a call waits for the one that it answers, and an end for all."""
    held: dict[int, _Entry] = {}
    followers: dict[int, list[int]] = {}

    def release(ready: list[int]) -> Iterator[_Entry]:
        while ready:
            if entry := held.pop(heappop(ready), None):
                yield entry
                for place in followers.pop(entry.place, ()):
                    heappush(ready, place)

    ends, has_begun = [], False
    for entry in entries:
        has_begun |= entry.phase == _CALL
        if entry.phase == _END and (held or not has_begun):
            ends.append(entry)
            continue
        if entry.previous > entry.place or entry.previous in held:
            held[entry.place] = entry
            followers.setdefault(entry.previous, []).append(entry.place)
        else:
            yield entry
            if entry.place in followers:
                yield from release(followers.pop(entry.place))
    # What is left waits in a circle, which only ids that were used again can make.
    for place in list(held):
        yield from release([place])
    yield from ends
