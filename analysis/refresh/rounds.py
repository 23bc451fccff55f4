"""Who refreshes the sums, and when: a sink every few seconds, a command before it reads, and a page where no sink does.

They take turns by a lock, which only spares work: two that rebuild at once both publish what was true when they began.
Everything here blocks, and raises DatabaseError.
"""

import logging
import threading
import time
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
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
_CHECK_SECONDS = 1
_REST_FOR_EACH_SECOND = 8
_LAG_SECONDS = MAX_LAG.seconds - 2 * _CHECK_SECONDS - 1
_ALL_TIME = Period()


def refresh(
    database: Database,
    settings: SpendSettings,
    projects: Sequence[str] = (),
    period: Period = _ALL_TIME,
    progress: Progress = lambda done, total: None,
    *,
    by_sink: bool = False,
) -> Freshness:
    """Rebuilds the slices that are outdated now, of these projects or of all, the newest first."""
    freshness = read_freshness(database, settings.terms, projects)
    wanted = {_key(each) for each in freshness.outdated if period.has(each.day)}
    total = len(wanted)
    while wanted:
        progress(total - len(wanted), total)
        wanted = _rebuild_some(database, settings, projects, wanted, by_sink=by_sink)
    if not total:
        return freshness
    progress(total, total)
    return read_freshness(database, settings.terms, projects)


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
    terms = settings.terms
    freshness = read_freshness(database, terms, projects)
    if freshness.outdated and freshness.checked_at - freshness.sink_read_at > MAX_LAG:
        try:
            with suppress(BusyError):
                _rebuild_some(database, settings, projects, set(map(_key, freshness.outdated)), wait=False)
        except DatabaseError as error:
            return _sums_of_others(database, settings, projects, error)
        freshness = read_freshness(database, terms, projects)
    return Sums(database, terms, freshness, projects)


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
    """A sink's. Of several sinks, the one that gets the lock does the round."""

    def __init__(self, settings: SpendSettings, database: Database, stop: threading.Event) -> None:
        self._settings, self._database, self._stop = settings, database, stop
        self._backlog = 0

    def round(self, now: datetime) -> None:
        """Rebuilds the slices since yesterday and at least a batch of the older ones, and then rests."""
        began, outdated = time.monotonic(), read_freshness(self._database, self._settings.terms).outdated
        recent = {_key(each) for each in outdated if each.day >= now.date() - timedelta(days=1)}
        wanted, older = set(map(_key, outdated)), len(outdated) - len(recent)
        with suppress(BusyError):
            while wanted and not self._stop.is_set() and (wanted & recent or len(wanted) == older):
                wanted = _rebuild_some(self._database, self._settings, (), wanted, wait=False, by_sink=True)
            if wanted:
                log.info("Adding up stored calls: %s to go", counted(len(wanted), "day"))
            elif self._backlog:
                log.info("All stored calls are added up")
            self._backlog = len(wanted)
        if outdated and not wanted:
            # A change that just missed this round waits for it, for the rest, and for the next round.
            took = time.monotonic() - began
            self._stop.wait(min(_REST_FOR_EACH_SECOND * took, _LAG_SECONDS - 2 * took))


def _rebuild_some(
    database: Database,
    settings: SpendSettings,
    projects: Sequence[str],
    wanted: Collection[Slice],
    *,
    wait: bool = True,
    by_sink: bool = False,
) -> set[Slice]:
    """Rebuilds one batch, and returns those that are left. Without `wait` it can raise BusyError."""
    with refresh_turn(database, wait=wait):
        settle_repriced(database)
        # Whoever had the lock before may have done some.
        freshness = read_freshness(database, settings.terms, projects)
        outdated = sorted(
            (s for s in freshness.outdated if _key(s) in wanted), key=lambda s: (s.day, s.project), reverse=True
        )
        batch = _first_batch(database, outdated)
        if batch:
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
