"""Applying the numbered files in `migrations/` that a database has not seen.

A migration that was interrupted runs again from its start, so each of its statements must be safe to repeat.
"""

import time
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from importlib import resources
from importlib.resources.abc import Traversable

from wastewatch.sinks.clickhouse.clients import Connection, DatabaseError
from wastewatch.sinks.clickhouse.statements import split_statements, sql

MIGRATIONS = resources.files(__package__).joinpath("migrations")
ABANDONED_SECONDS = 60
_TABLE_ALREADY_EXISTS = 57
_UNKNOWN_TABLE = 60


def migrate(connection: Connection, *, alone: bool = False, folder: Traversable = MIGRATIONS) -> None:
    """Takes turns with other processes, unless `alone`. Raises DatabaseError if a newer release has been here."""
    known = {int(file.name[:4]): file for file in folder.iterdir() if file.name.endswith(".sql")}
    if not _pending(connection, known):
        return
    with nullcontext() if alone else _turn(connection):
        connection.call("command", sql("migrations_table"), {})
        for number in _pending(connection, known):
            for statement in split_statements(known[number].read_text(encoding="utf-8")):
                connection.call("command", statement, {})
            connection.call("command", sql("migration_done"), {"number": number, "name": known[number].name})


def _pending(connection: Connection, known: dict[int, Traversable]) -> list[int]:
    try:
        applied = {number for (number,) in connection.call("query", "SELECT number FROM migrations", {})[1]}
    except DatabaseError as error:
        if error.code != _UNKNOWN_TABLE:
            raise
        applied = set()
    if applied - known.keys():
        raise DatabaseError(
            f"a newer release of wastewatch has changed this database (migration {max(applied)}; "
            f"this release knows {max(known)}): upgrade wastewatch"
        )
    return sorted(known.keys() - applied)


@contextmanager
def _turn(connection: Connection) -> Iterator[None]:
    """ClickHouse has no locks, but only one of several processes can create a table."""
    release = "DROP TABLE IF EXISTS migration_lock"
    while True:
        try:
            connection.call("command", "CREATE TABLE migration_lock (unused UInt8) ENGINE = Null", {})
            break
        except DatabaseError as error:
            if error.code != _TABLE_ALREADY_EXISTS:
                raise
        if connection.call("query", sql("migration_lock_abandoned"), {"seconds": ABANDONED_SECONDS})[1]:
            connection.call("command", release, {})
        time.sleep(0.2)
    try:
        yield
    finally:
        connection.call("command", release, {})
