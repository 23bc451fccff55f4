"""Putting calls and their detections into a database that is thrown away, with no broker in between."""

import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from wastewatch.pricing.pricer import Pricer
from wastewatch.schemas.detection import Detection
from wastewatch.schemas.event import Event
from wastewatch.services.scanner import judge
from wastewatch.settings import Settings
from wastewatch.sinks.clickhouse.database import Database, open_database
from wastewatch.sinks.clickhouse.ingest.writer import Writer

_BATCH = 5000


@contextmanager
def scratch_database(settings: Settings) -> Iterator[Database]:
    """An empty embedded database, whichever one the settings name."""
    with tempfile.TemporaryDirectory(prefix="wastewatch-report-") as folder:
        own = settings.model_copy(update={"data_dir": Path(folder), "clickhouse_url": None})
        with open_database(own, share=False) as database:
            yield database


def load(database: Database, events: Iterable[Event], settings: Settings) -> list[str]:
    """Stores what the pipeline would, a batch at a time. Returns the projects."""
    writer = Writer(database, Pricer(settings), merges_copies=False)
    projects: set[str] = set()
    calls: list[Event] = []
    detections: list[Detection] = []
    weight = 0
    for event, _, published in judge(events, settings):
        if event:
            calls.append(event)
            projects.add(event.project)
        detections += published
        weight += sum(10 + len(found.claims) + len(found.burns) + len(found.pending_claims) for found in published)
        if len(calls) >= _BATCH or weight >= 10 * _BATCH:
            writer.write_events(calls)
            calls = []
        if weight >= 10 * _BATCH:
            writer.write_detections(detections)
            detections, weight = [], 0
    writer.write_events(calls)
    writer.write_detections(detections)
    return sorted(projects)
