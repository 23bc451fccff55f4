"""Putting calls and their detections into a database that is thrown away, with no broker in between."""

import subprocess
import tempfile
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from typing import NamedTuple

import msgspec

from wastewatch.pricing.pricer import Pricer
from wastewatch.schemas.detection import Detection
from wastewatch.schemas.event import Event
from wastewatch.services.file_run import FileRun
from wastewatch.services.judging import Judged, by_execution, judge
from wastewatch.settings import Settings
from wastewatch.sinks.clickhouse.database import Database, open_database
from wastewatch.sinks.clickhouse.ingest.rows import EVENT_COLUMNS, Row, event_row, event_version
from wastewatch.sinks.clickhouse.ingest.writer import Writer
from wastewatch.streams.engine.engine import Engine

_BATCH = 5000
_PIECE = 500
_REMOVE_AT_END_OF_INPUT = ("/bin/sh", "-c", 'read -r _; command -p rm -rf -- "$0"')


class _Piece(NamedTuple):
    rows: bytes
    """Of `stored_events`, as JSON, which is the quickest way between processes and the one into ClickHouse."""
    projects: set[str]
    detections: list[Detection]


@contextmanager
def scratch_database(settings: Settings) -> Iterator[Database]:
    """An empty embedded database, whichever one the settings name."""
    with (
        tempfile.TemporaryDirectory(prefix="wastewatch-report-") as folder,
        # The pipe closes however this process ends, so not even `kill -9` leaves the folder behind.
        subprocess.Popen([*_REMOVE_AT_END_OF_INPUT, folder], stdin=subprocess.PIPE, start_new_session=True),
    ):
        own = settings.model_copy(update={"data_dir": Path(folder), "clickhouse_url": None})
        with open_database(own, share=False) as database:
            yield database


def load_files(database: Database, run: FileRun) -> list[str]:
    """Stores what the pipeline would, a batch at a time. Returns the projects."""

    def pieces() -> Iterator[_Piece]:
        yield from run.judge(_pieces)
        run.progress.begin("Storing", None)

    return _store(database, pieces(), run.pricer)


def load(database: Database, events: Iterable[Event], settings: Settings) -> list[str]:
    """The same for events in memory, which are judged in the order given."""
    engine = Engine(settings)
    return _store(database, _pieces(judge(by_execution(events), engine), engine.pricer), engine.pricer)


def _pieces(judged: Iterable[Judged], pricer: Pricer) -> Iterator[_Piece]:
    versions = count(event_version(time.time_ns() // 1_000_000, 0), -1)
    rows: list[Row] = []
    projects: set[str] = set()
    detections: list[Detection] = []
    for events, published in judged:
        for event, _ in events:
            rows.append(event_row(event, next(versions), pricer))
            projects.add(event.project)
        detections += published
        if len(rows) >= _PIECE:
            yield _Piece(msgspec.json.encode(rows), projects, detections)
            rows, projects, detections = [], set(), []
    yield _Piece(msgspec.json.encode(rows), projects, detections)


def _store(database: Database, pieces: Iterable[_Piece], pricer: Pricer) -> list[str]:
    writer = Writer(database, pricer)
    projects: set[str] = set()
    rows: list[Row] = []
    detections: list[Detection] = []
    weight = 0
    for piece in pieces:
        rows += msgspec.json.decode(piece.rows)
        projects |= piece.projects
        detections += piece.detections
        weight += sum(10 + len(d.claims) + len(d.burns) + len(d.pending_claims) for d in piece.detections)
        if len(rows) >= _BATCH or weight >= 10 * _BATCH:
            _insert_events(database, rows)
            rows = []
        if weight >= 10 * _BATCH:
            writer.write_detections(detections)
            detections, weight = [], 0
    _insert_events(database, rows)
    writer.write_detections(detections)
    return sorted(projects)


def _insert_events(database: Database, rows: list[Row]) -> None:
    """Each call comes once, and before any claim on it. So none of the writer's settling is needed.

    Nobody refreshes meanwhile, so the marks that the table sets by itself are enough.
    """
    database.insert("stored_events", EVENT_COLUMNS, rows)
