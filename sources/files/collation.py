"""Bringing together the events of many files: each once, and in the order in which they happened."""

import json
import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from wastewatch.schemas.errors import WastewatchError
from wastewatch.schemas.event import Event
from wastewatch.sources.files.call_log import read_record
from wastewatch.sources.files.checkpoints import Call, Checkpoints
from wastewatch.sources.files.event_order import EventSorter, tokens_of
from wastewatch.sources.json_values import Json, string
from wastewatch.sources.notices import Notice, Notify
from wastewatch.sources.providers.background import started_by
from wastewatch.sources.providers.exchange import is_fetch
from wastewatch.sources.settings import CaptureSettings

_TABLES = """
PRAGMA page_size = 32768;
PRAGMA journal_mode = OFF;
CREATE TABLE copies (reply TEXT, id TEXT, execution TEXT, main INTEGER, at REAL, relayed INTEGER, opened REAL,
    tokens INTEGER, unfinished_in BLOB, event INTEGER);
CREATE TABLE background (at REAL, fetches INTEGER, project TEXT, line TEXT);
"""
_CHOOSE = """
CREATE TABLE chosen AS
SELECT reply, id, execution, main, event, fullest, unfinished_in FROM (
    SELECT reply, id, execution, main, event,
        row_number() OVER (PARTITION BY reply, id ORDER BY relayed, main DESC, opened, ended, execution, event)
            AS place,
        first_value(event) OVER by_tokens AS fullest, first_value(unfinished_in) OVER by_tokens AS unfinished_in
    FROM (SELECT *, max(at) OVER (PARTITION BY execution) AS ended FROM copies)
    WINDOW by_tokens AS (PARTITION BY reply, id ORDER BY tokens DESC, unfinished_in, event)
)
WHERE place = 1
ORDER BY event
"""
_UNFINISHED = (
    "the final output count of {:,} of the agent's calls may be missing, the first of them here. Old versions often "
    "never wrote it. Output is counted as far as it was written, so its cost may be too low"
)
_BATCH = 100


class Copy(NamedTuple):
    """One file's record of a call."""

    event: Event
    reply: str
    """With the event's id, it names the call in any file and execution."""
    opened: float = 0.0
    """When the file was begun. The oldest has the original, and of two as old, the one that ended first."""
    main: bool = True
    relayed: bool = False
    """Whether another thread's file only reports on it."""
    unfinished_in: str = ""
    """The file's name, if it may lack the final output count."""


class _Waiting(NamedTuple):
    file: sqlite3.Connection
    sorter: EventSorter


class Collation:
    """Events wait in a temporary file, so memory does not grow with them. Methods raise WastewatchError."""

    def __init__(self, checkpoints: Checkpoints | None = None) -> None:
        self.checkpoints = checkpoints or Checkpoints()
        self._waiting: _Waiting | None = None
        self._settings: CaptureSettings | None = None
        """Those that the lines about background responses were read with, if there were any."""

    def add_event(self, event: Event) -> None:
        try:
            self._open().sorter.add(event)
        except sqlite3.Error as error:
            raise _no_room(error) from None

    def add(self, copy: Copy) -> None:
        """Takes a call that another file may have under another execution."""
        event = copy.event
        call = (copy.reply, event.id, event.execution_id, copy.main, event.timestamp, copy.relayed, copy.opened)
        with self._using() as (file, sorter):
            row = (*call, tokens_of(event), copy.unfinished_in.encode(errors="replace"), sorter.store(event))
            file.execute("INSERT INTO copies VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)", row)

    def read_record(self, fields: Json, settings: CaptureSettings, project: str | None = None) -> Event | None:
        """The event of a call log's line. Raises InvalidEventError.

        The fetch of a background response gives None. It is read by the request that started the response, which may
        be in a later line, so its event comes from `drain`.
        """
        event = read_record(fields, settings, project)
        fetches = is_fetch(string(fields.get("url")))
        if fetches or started_by(event):
            self._settings = settings
            with self._using() as (file, _):
                row = (event.timestamp, fetches, project, json.dumps(fields))
                file.execute("INSERT INTO background VALUES (?, ?, ?, ?)", row)
        return None if fetches else event

    def drain(self, notify: Notify | None = None) -> Iterator[Event]:
        """What was added since the last time, as `EventSorter.events` gives it."""
        if not self._waiting:
            return
        with self._using() as (file, sorter):
            if self._settings:
                _read_fetches(file, sorter, self._settings)
            self._choose_copies(file, sorter, notify)
            yield from sorter.events()
        file.close()
        self._waiting = None

    def close(self) -> None:
        if self._waiting:
            self._waiting.file.close()
        self.checkpoints.close()

    def _choose_copies(self, file: sqlite3.Connection, sorter: EventSorter, notify: Notify | None) -> None:
        """Each call once: the original, with its fullest copy's usage."""
        if not file.execute("SELECT 1 FROM copies").fetchone():
            return
        unfinished, first = 0, b""
        file.execute(_CHOOSE)
        self.checkpoints.assign(file.execute("SELECT reply, id, execution, main FROM chosen"))
        chosen = file.execute("SELECT * FROM chosen ORDER BY rowid")
        while rows := chosen.fetchmany(_BATCH):
            executions = self.checkpoints.take(Call(*row[:4]) for row in rows)
            for execution, (*_, original, fullest, unfinished_in) in zip(executions, rows, strict=True):
                if not execution:
                    continue
                unfinished, first = unfinished + bool(unfinished_in), first or unfinished_in
                event = sorter.load(original)
                event.execution_id = execution
                if fullest != original:
                    other = sorter.load(fullest)
                    event.usage, event.passes = other.usage, other.passes
                sorter.add(event)
        if unfinished and notify:
            notify(Notice(first.decode(), None, _UNFINISHED.format(unfinished)))

    def _open(self) -> _Waiting:
        if not self._waiting:
            file = sqlite3.connect("")
            file.executescript(_TABLES)
            self._waiting = _Waiting(file, EventSorter(file))
        return self._waiting

    @contextmanager
    def _using(self) -> Iterator[_Waiting]:
        try:
            yield self._open()
        except sqlite3.Error as error:
            raise _no_room(error) from None


def _no_room(error: sqlite3.Error) -> WastewatchError:
    return WastewatchError(f"cannot use a temporary file (check TMPDIR): {error}")


def _read_fetches(file: sqlite3.Connection, sorter: EventSorter, settings: CaptureSettings) -> None:
    """The starts are read again among them, because a process remembers only the latest."""
    for fetches, project, line in file.execute("SELECT fetches, project, line FROM background ORDER BY at, fetches"):
        event = read_record(json.loads(line), settings, project)
        if fetches:
            sorter.add(event)


class Unfetched:
    """The background responses that were started, and whose result has not come. It may be in a later file."""

    def __init__(self) -> None:
        self._files: dict[tuple[str, str], str] = {}

    def see(self, file: str, event: Event) -> None:
        if event.is_call:
            self._files.pop((event.project, event.id), None)
        elif response_id := started_by(event):
            self._files[event.project, response_id] = file

    def notices(self) -> list[Notice]:
        text = "is not counted: no later line fetches its result"
        return [Notice(file, None, f"background response {key[1]!r} {text}") for key, file in self._files.items()]
