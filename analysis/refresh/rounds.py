"""Who refreshes the sums, and when: a sink every few seconds, a command before it reads, and a page where no sink does.

They take turns by a lock, which only spares work: two that rebuild at once both publish what was true when they began.
Everything here blocks, and raises DatabaseError.
"""

import logging
import threading
import time
from collections.abc import Callable, Collection, Sequence
from contextlib import ExitStack, suppress
from dataclasses import replace
from datetime import datetime, timedelta
from itertools import accumulate

from wastewatch.analysis.refresh import sql
from wastewatch.analysis.refresh.rebuild import Rebuild
from wastewatch.analysis.signals.settings import SpendSettings
from wastewatch.analysis.sums import MAX_LAG, Freshness, Outdated, Sums, read_freshness
from wastewatch.analysis.tag import Tag
from wastewatch.runtime.periodic import run_periodically
from wastewatch.schemas.phrases import counted
from wastewatch.sinks.clickhouse.connection.clients import DatabaseError
from wastewatch.sinks.clickhouse.connection.locks import BusyError
from wastewatch.sinks.clickhouse.database import Database
from wastewatch.sinks.clickhouse.deletion import SUMMED_TABLES
from wastewatch.sinks.clickhouse.ingest.waste import settle_repriced
from wastewatch.sinks.clickhouse.marks import Slice, refresh_turn
from wastewatch.sinks.clickhouse.period import Period

log = logging.getLogger(__name__)

Progress = Callable[[int, int], None]
"""Takes how many slices are done, and how many there are."""

BATCH_EVENTS = 1_000_000
BATCH_SLICES = 200
REPLACED_SECONDS = 120
"""How long a replaced version is kept, for a page or report that began before."""
_DELETION_SECONDS = 60
_DELETED_AT_ONCE = 200
_PATIENCE_SECONDS = 30
"""A process that is suspended keeps the lock, so after this long the others go on without it."""
_CHECK_SECONDS = 2
_BUSY_SHARE = 0.1
_LAG_SECONDS = MAX_LAG.seconds - _CHECK_SECONDS - 1
_ALL_TIME = Period()


def refresh(
    database: Database,
    settings: SpendSettings,
    projects: Sequence[str] = (),
    period: Period = _ALL_TIME,
    progress: Progress = lambda done, total: None,
    *,
    sink_stop: threading.Event | None = None,
) -> Freshness:
    """Rebuilds the slices that are outdated now, of these projects or of all, the newest first.

    A sink gives its `sink_stop`, and then leaves the rest undone once that is set.
    """
    freshness = read_freshness(database, settings.terms, projects)
    wanted = {_key(each) for each in freshness.outdated if period.has(each.day)}
    total, began = len(wanted), time.monotonic()
    while wanted and not (sink_stop and sink_stop.is_set()):
        progress(total - len(wanted), total)
        while not (sink_stop and sink_stop.is_set()):
            with suppress(BusyError):
                wanted = _rebuild_some(database, settings, projects, wanted, began, by_sink=sink_stop is not None)
                break
            time.sleep(0.1)
        began = time.monotonic()
    return read_freshness(database, settings.terms, projects) if total else freshness


def fresh_sums(
    database: Database,
    settings: SpendSettings,
    projects: Sequence[str],
    period: Period = _ALL_TIME,
    tag: Tag | None = None,
    progress: Progress = lambda done, total: None,
) -> Sums:
    """With all that is stored by now, unless this user may not write."""
    try:
        freshness = refresh(database, settings, projects, progress=progress)
    except DatabaseError as error:
        return replace(_sums_of_others(database, settings, projects, error), period=period, tag=tag)
    return Sums(database, settings.terms, freshness, projects, period, tag)


def current_sums(database: Database, settings: SpendSettings, projects: Sequence[str]) -> Sums:
    """For pages, which wait for nobody. Where no sink has refreshed lately, they rebuild one batch themselves."""
    freshness = read_freshness(database, settings.terms, projects)
    if freshness.outdated and freshness.checked_at - freshness.sink_read_at > MAX_LAG:
        try:
            with suppress(BusyError):
                _rebuild_some(database, settings, projects, set(map(_key, freshness.outdated)), time.monotonic())
        except DatabaseError as error:
            return _sums_of_others(database, settings, projects, error)
        freshness = read_freshness(database, settings.terms, projects)
    return Sums(database, settings.terms, freshness, projects)


def _sums_of_others(database: Database, settings: SpendSettings, projects: Sequence[str], error: DatabaseError) -> Sums:
    """For a user who may only read: those that were built last, under whatever settings. Raises any other error."""
    if not error.is_not_allowed:
        raise error
    (newest,) = database.query(sql("newest_terms"))
    terms = settings.terms._replace(hash=newest["terms"])
    return Sums(database, terms, read_freshness(database, terms, projects), projects)


def run_refresh(settings: SpendSettings, stop: threading.Event, database: Database) -> None:
    """Blocks until `stop` is set. An outage is logged and tried again."""
    run_periodically("refresh the sums", Refresher(settings, database, stop).round, _CHECK_SECONDS, stop)


class Refresher:
    """A sink's. Of several sinks, the first that finds a round due does it."""

    def __init__(self, settings: SpendSettings, database: Database, stop: threading.Event) -> None:
        self._settings, self._database, self._stop = settings, database, stop
        self._interval = timedelta()
        """From the start of one round, of whichever sink, to that of the next."""
        self._waits_since = time.monotonic()
        self._has_backlog = False

    def round(self, now: datetime) -> None:
        """Rebuilds the slices since yesterday, and at least a batch of the older ones."""
        began, freshness = time.monotonic(), read_freshness(self._database, self._settings.terms)
        if not freshness.outdated or freshness.checked_at - freshness.sink_read_at < self._interval:
            self._waits_since = began
            return
        wanted = set(map(_key, freshness.outdated))
        older = {each for each in wanted if each.day < now.date() - timedelta(days=1)}
        with suppress(BusyError):
            while wanted and wanted >= older and not self._stop.is_set():
                wanted = _rebuild_some(self._database, self._settings, (), wanted, self._waits_since, by_sink=True)
                self._waits_since = time.monotonic()
            # A change that just misses a round waits for the interval, and for the next round to end.
            took = time.monotonic() - began
            self._interval = timedelta(seconds=0 if wanted else min(took / _BUSY_SHARE, _LAG_SECONDS - took))
            if wanted:
                log.info("Adding up stored calls: %s to go", counted(len(wanted), "day"))
            elif self._has_backlog:
                log.info("All stored calls are added up")
            self._has_backlog = bool(wanted)


def _rebuild_some(
    database: Database,
    settings: SpendSettings,
    projects: Sequence[str],
    wanted: Collection[Slice],
    waits_since: float,
    *,
    by_sink: bool = False,
) -> set[Slice]:
    """Rebuilds one batch, and returns those that are left. Raises BusyError while it should wait for the lock."""
    with ExitStack() as turn:
        try:
            turn.enter_context(refresh_turn(database, wait=False))
        except BusyError:
            if time.monotonic() - waits_since < _PATIENCE_SECONDS:
                raise
        settle_repriced(database)
        # Whoever had the lock before may have done some.
        freshness = read_freshness(database, settings.terms, projects)
        outdated = [each for each in freshness.outdated if _key(each) in wanted]
        outdated.sort(key=lambda each: (each.day, each.project), reverse=True)
        if batch := _first_batch(database, outdated):
            Rebuild(database, settings, freshness, batch, by_sink=by_sink).run()
            _delete_replaced(database, settings)
    return set(map(_key, outdated[len(batch) :]))


def _first_batch(database: Database, outdated: list[Outdated]) -> list[Outdated]:
    batch = outdated[:BATCH_SLICES]
    if len(batch) <= 1:
        return batch
    rows = database.query(sql("sizes"), {"slices": list(map(_key, batch))})
    sizes = {Slice(row["project"], row["day"]): row["events"] for row in rows}
    totals = accumulate(sizes.get(_key(each), 0) for each in batch)
    return batch[: max(sum(total <= BATCH_EVENTS for total in totals), 1)]


def _delete_replaced(database: Database, settings: SpendSettings) -> None:
    """About once a minute, because a deletion rewrites files."""
    before = time.time_ns() - REPLACED_SECONDS * 10**9
    parameters = {"terms": settings.terms.hash, "before": before, "slack": _DELETION_SECONDS * 10**9}
    replaced = [tuple(row.values()) for row in database.query(sql("replaced"), parameters)]
    for start in range(0, len(replaced), _DELETED_AT_ONCE):
        # The table that shows what is left to delete goes last.
        for table in (*SUMMED_TABLES, "stored_slices"):
            database.command(
                sql("delete_versions"), {"table": table, "versions": replaced[start : start + _DELETED_AT_ONCE]}
            )


def _key(outdated: Outdated) -> Slice:
    return Slice(outdated.project, outdated.day)
