"""Deleting a project's rows, and rows past their retention, from our own tables. Users may keep others beside them."""

import logging
import threading
import time
from contextlib import suppress
from datetime import UTC, date, datetime, timedelta

from msgspec.structs import replace

from wastewatch.runtime.kafka.deletions import announce_expiry
from wastewatch.schemas.errors import WastewatchError
from wastewatch.schemas.phrases import counted
from wastewatch.sinks.clickhouse.connection.locks import BusyError
from wastewatch.sinks.clickhouse.database import Database
from wastewatch.sinks.clickhouse.imports.manifest import changing, commit, importing_projects, tidy
from wastewatch.sinks.clickhouse.ingest.rows import event_version
from wastewatch.sinks.clickhouse.marks import Slice, marking, refresh_turn
from wastewatch.sinks.clickhouse.settings import SinkSettings
from wastewatch.sinks.clickhouse.statements import sql

log = logging.getLogger(__name__)
_CHECK_SECONDS = 3600
_REMEMBERED_SECONDS = 86_400
"""A worker keeps an execution for hours after its last event, and each resend prolongs that."""
_EPOCH = date(1970, 1, 1)
SUMMED_TABLES = (
    *("summed_burns", "summed_executions", "summed_findings", "summed_problems", "summed_runs", "summed_savings"),
    *("summed_replays", "summed_usage"),
)
TIME_COLUMNS = {
    "stored_burns": "timestamp",
    "stored_claims": "updated_at",
    "stored_copies": "timestamp",
    "stored_detection_days": "updated_at",
    "stored_detections": "updated_at",
    "stored_event_days": "day",
    "stored_events": "timestamp",
    "stored_pending_claims": "updated_at",
    "stored_problem_activity": "last_at",
    "stored_repriced_pages": "started_at",
    "stored_signal_states": "timestamp",
    "stored_waste": "timestamp",
    "stored_web_records": "expires_at",
}
"""The tables that retention deletes from, each with the column that says how old a row is."""
_REFRESH_TABLES = ("stored_slices", *SUMMED_TABLES, "stored_marks")
"""They go by day, after the facts. The marks are last, so that what is cut short is rebuilt from what is left."""
_IMPORT_TABLES = ("staged_usage", "stored_import_rows", "stored_usage")
"""Their rows expire through their project's manifest."""
_LASTING_TABLES = ("stored_budgets", "stored_fixes", "stored_problem_changes", "stored_manifests")
_FACT_TABLES = (*TIME_COLUMNS, *_IMPORT_TABLES, *_LASTING_TABLES)
PROJECT_TABLES = (*_FACT_TABLES, *_REFRESH_TABLES)
"""Every table with projects' rows, in the order of deletion. The manifests come after the imported rows."""


def count_project(database: Database, project: str) -> dict[str, int]:
    """Stored rows by table, copies included. Sums count only where a deletion that was cut short has left no more."""
    return _counts(database, project, _FACT_TABLES) or _counts(database, project, _REFRESH_TABLES)


def _counts(database: Database, project: str, tables: tuple[str, ...]) -> dict[str, int]:
    counts = {
        table: database.query(sql("count_project"), {"table": table, "project": project})[0]["rows"]
        for table in sorted(tables)
    }
    return {table: rows for table, rows in counts.items() if rows}


def delete_project(database: Database, project: str) -> None:
    """Blocks until the rows are gone."""
    with changing(database, project) as manifest:
        # The imports go first, and at once, so that a deletion that is cut short leaves no part of one.
        commit(database, manifest, [])
        # Also where none are counted: retention may have hidden rows that are still in the files.
        with marking(database, _marked(database, project, date.max)):
            for table in _FACT_TABLES:
                database.command(sql("delete_project"), {"table": table, "project": project})
        with refresh_turn(database):
            for table in _REFRESH_TABLES:
                database.command(sql("delete_project"), {"table": table, "project": project})


def delete_before(database: Database, day: date) -> int:
    """Deletes the rows of earlier UTC days, and returns how many."""
    deleted = sum(_delete_imported_before(database, project, day) for project in importing_projects(database))
    with marking(database, _marked(database, "", day)):
        deleted += sum(_delete_old(database, table, column, day) for table, column in TIME_COLUMNS.items())
    with refresh_turn(database):
        for table in _REFRESH_TABLES:
            _delete_old(database, table, "day", day)
    return deleted


def _delete_old(database: Database, table: str, column: str, day: date) -> int:
    parameters = {"table": table, "column": column, "day": day}
    if rows := database.query(sql("count_old"), parameters)[0]["rows"]:
        database.command(sql("delete_old"), parameters)
    return int(rows)


def _marked(database: Database, project: str, day: date) -> list[Slice]:
    """The slices before that day that have facts, of one project or of all."""
    rows = database.query(sql("marked_slices"), {"project": project})
    return [Slice(**row) for row in rows if row["day"] < day]


def run_retention(settings: SinkSettings, stop: threading.Event, database: Database) -> None:
    """Now and every hour until `stop` is set: applies `retention_days`, and tidies the tables of imports."""
    while not stop.is_set():
        try:
            if days := settings.retention_days:
                day = max(datetime.now(UTC).date() - timedelta(days=days), _EPOCH)
                remembered = _remembered_before(database, day)
                if deleted := delete_before(database, day):
                    log.info("Deleted %s from before %s (retention_days = %d)", counted(deleted, "row"), day, days)
                if remembered:
                    announce_expiry(settings, remembered)
            for project in importing_projects(database):
                with suppress(BusyError):
                    tidy(database, project)
        except WastewatchError as error:
            log.warning("Could not delete old rows, and will try again in an hour: %s", error)
        stop.wait(_CHECK_SECONDS)


def _remembered_before(database: Database, day: date) -> list[str]:
    """The executions with earlier calls that came so lately that a worker would take them for resends."""
    version = event_version(int((time.time() - _REMEMBERED_SECONDS) * 1000), 0)
    return [row["execution"] for row in database.query(sql("lately_stored"), {"day": day, "version": version})]


def _delete_imported_before(database: Database, project: str, day: date) -> int:
    scope = {"project": project, "day": day}
    if not database.query(sql("import_expiry"), scope):
        return 0
    with changing(database, project) as manifest:
        old = {row["rows_id"]: row for row in database.query(sql("import_expiry"), scope)}
        imports = [
            replace(entry, rows_hash="expired") if entry.rows_id in old else entry
            for entry in manifest.imports
            if not (entry.rows_id in old and old[entry.rows_id]["is_all"])
        ]
        commit(database, manifest, imports, since=day)
        database.command(sql("import_delete_old"), scope)
    return sum(row["rows"] for row in old.values())
