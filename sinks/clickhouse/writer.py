"""Storing events and detections. Writing the same thing again changes nothing that a view shows."""

import itertools
import time
from collections.abc import Iterable

from wastewatch.pricing.pricer import Pricer
from wastewatch.schemas.detection import Detection
from wastewatch.schemas.event import Event
from wastewatch.sinks.clickhouse import rows
from wastewatch.sinks.clickhouse.database import Database

_COST = rows.EVENT_COLUMNS.index("cost_usd")


class Writer:
    """Each method blocks until ClickHouse has the rows, and raises DatabaseError."""

    def __init__(self, database: Database, pricer: Pricer) -> None:
        self._database = database
        self._pricer = pricer

    def write_events(self, events: Iterable[Event], versions: Iterable[int] | None = None) -> int:
        """Stores calls and marks, and returns how many calls were unpriced.

        Of events with one id, the one with the highest of `versions` counts; by default the one written first.
        """
        if versions is None:
            versions = itertools.count(rows.event_version(time.time_ns() // 1_000_000, 0), -1)
        batch, unpriced = [], 0
        for event, version in zip(events, versions, strict=False):
            row = rows.event_row(event, version, self._pricer)
            batch.append(row)
            unpriced += row[_COST] is None and event.is_call
        self._database.insert("stored_events", rows.EVENT_COLUMNS, batch)
        return unpriced

    def write_detections(self, detections: Iterable[Detection]) -> None:
        detections = list(detections)
        # Claims go first, so that whoever sees a detection also sees its calls marked.
        self._database.insert("stored_claims", rows.CLAIM_COLUMNS, [r for d in detections for r in rows.claim_rows(d)])
        self._database.insert("stored_detections", rows.DETECTION_COLUMNS, map(rows.detection_row, detections))
