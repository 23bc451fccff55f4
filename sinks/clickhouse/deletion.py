"""Deleting a project's rows, and rows past their retention, from every table that has a `project` column."""

import logging
import threading
from datetime import UTC, date, datetime, timedelta

from wastewatch.sinks.clickhouse.clients import DatabaseError
from wastewatch.sinks.clickhouse.database import Database
from wastewatch.sinks.clickhouse.settings import StorageSettings
from wastewatch.sinks.clickhouse.statements import sql

log = logging.getLogger(__name__)
_CHECK_SECONDS = 3600
_EPOCH = date(1970, 1, 1)


def count_project(database: Database, project: str) -> dict[str, int]:
    """Stored rows by table, copies included. Tables with none are left out."""
    counts = {
        table: database.query(sql("count_project"), {"table": table, "project": project})[0]["rows"]
        for table in _tables(database)
    }
    return {table: rows for table, rows in counts.items() if rows}


def delete_project(database: Database, project: str) -> None:
    """Blocks until the rows are gone."""
    # Also where none are counted: retention may have hidden rows that are still in the files.
    for table in _tables(database):
        database.command(sql("delete_project"), {"table": table, "project": project})


def delete_before(database: Database, day: date) -> int:
    """Deletes the rows of earlier UTC days, and returns how many.

    A row's time is its `timestamp` or `updated_at`, else its table's first date or time column.
    """
    deleted = 0
    for table, column in _tables(database).items():
        parameters = {"table": table, "column": column, "day": day}
        if column and (rows := database.query(sql("count_old"), parameters)[0]["rows"]):
            database.command(sql("delete_old"), parameters)
            deleted += rows
    return deleted


def run_retention(settings: StorageSettings, stop: threading.Event, database: Database) -> None:
    """Applies `retention_days` now and every hour, until `stop` is set. Returns at once if it is unset."""
    while settings.retention_days and not stop.is_set():
        day = max(datetime.now(UTC).date() - timedelta(days=settings.retention_days), _EPOCH)
        try:
            if deleted := delete_before(database, day):
                log.info("Deleted %d rows from before %s (retention_days = %d)", deleted, day, settings.retention_days)
        except DatabaseError as error:
            log.warning("Could not delete old rows, and will try again in an hour: %s", error)
        stop.wait(_CHECK_SECONDS)


def _tables(database: Database) -> dict[str, str]:
    return {row["table"]: row["time_column"] for row in database.query(sql("project_tables"))}
