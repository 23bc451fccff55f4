"""Applying the numbered files in `migrations/` that a database has not seen. A new one starts from `schema.sql`.

A migration that was interrupted runs again from its start, so each of its statements must be safe to repeat.
Views are no part of the migrations: the files named `*.view.sql` hold today's, and are applied after the last
migration. Those of the tables are in `views/`, and a signal's lies beside its code.
"""

import logging
import re
import time
from collections.abc import Iterator
from contextlib import nullcontext
from importlib import resources
from importlib.resources.abc import Traversable

from wastewatch.sinks.clickhouse.connection.clients import Connection, DatabaseError
from wastewatch.sinks.clickhouse.connection.handle import Database
from wastewatch.sinks.clickhouse.connection.locks import table_lock
from wastewatch.sinks.clickhouse.imports.manifest import DAMAGE, importing_projects, read_manifest, rebuild_all
from wastewatch.sinks.clickhouse.ingest.waste import settle_waste
from wastewatch.sinks.clickhouse.statements import split_statements, sql

log = logging.getLogger(__name__)

MIGRATIONS = resources.files(__package__).joinpath("migrations")
SCHEMA = resources.files(__package__).joinpath("schema.sql")
_BEGUN = 0
"""In `migrations`: the tables are being made from the schema."""
_QUIET_SECONDS = 2
_PACKAGES_WITH_VIEWS = ("wastewatch.sinks.clickhouse", "wastewatch.analysis")
_UNKNOWN_TABLE = 60


def migrate(
    connection: Connection,
    *,
    alone: bool = False,
    folder: Traversable = MIGRATIONS,
    schema: Traversable | None = SCHEMA,
) -> None:
    """Takes turns with other processes, unless `alone`. Raises DatabaseError if a newer release has been here."""
    known = {int(file.name[:4]): file for file in folder.iterdir() if file.name.endswith(".sql")}
    if not _pending(connection, known):
        return
    try:
        with nullcontext() if alone else table_lock(connection, "migration_lock"):
            _apply(connection, known, schema)
    except DatabaseError as error:
        if not error.is_not_allowed:
            raise
        advice = "start `wastewatch sink` or any other command once as a user who may change it"
        raise DatabaseError(f"this user may not bring the database up to date: {advice}", error.code) from None


def _apply(connection: Connection, known: dict[int, Traversable], schema: Traversable | None) -> None:
    connection.call("command", sql("migrations_table"), {})
    pending = _pending(connection, known)
    if schema and len(pending) == len(known) and connection.call("query", sql("is_new"), {})[1]:
        _create_tables(connection, schema)
        _create_views(connection)
        _record(connection, known)
        return
    is_upgrade = bool(pending) and pending[0] != min(known)
    if is_upgrade:
        log.warning("Upgrading the database. With much stored this takes a while, and is safe to interrupt.")
    began = time.monotonic()
    for done, number in enumerate(pending, 1):
        if is_upgrade and time.monotonic() - began > _QUIET_SECONDS:
            log.warning("Upgrading the database: step %d of %d", done, len(pending))
        for statement in split_statements(known[number].read_text(encoding="utf-8")):
            connection.call("command", statement, {})
        if number == pending[-1]:
            _create_views(connection)
            if is_upgrade:
                _derive_tables(connection)
        _record(connection, {number: known[number]})


def _create_tables(connection: Connection, schema: Traversable) -> None:
    """What a start that was cut short has left is empty, and may be of another release."""
    script = schema.read_text(encoding="utf-8")
    if connection.call("query", "SELECT 1 FROM migrations", {})[1]:
        for name in reversed(re.findall(r"(?m)^CREATE (?:TABLE|MATERIALIZED VIEW) (\w+)", script)):
            connection.call("command", "DROP TABLE IF EXISTS {name:Identifier}", {"name": name})
    _record(connection, {_BEGUN: schema})
    for statement in split_statements(script):
        connection.call("command", statement, {})


def _record(connection: Connection, files: dict[int, Traversable]) -> None:
    Database(connection).insert("migrations", ("number", "name"), [(n, file.name) for n, file in files.items()])


def _derive_tables(connection: Connection) -> None:
    """Renews the tables that are worked out from others."""
    settle_waste(connection, None)
    database = Database(connection)
    for project in importing_projects(database):
        for entry in rebuild_all(database, read_manifest(database, project)).imports:
            if entry.damage:
                log.warning(
                    "Import %s of project %r, %r: %s", entry.import_id, project, entry.file, DAMAGE[entry.damage]
                )


def views_script() -> str:
    """The statements that make every view, each after those that it reads."""
    files = [file for package in _PACKAGES_WITH_VIEWS for file in _view_files(resources.files(package))]
    return "\n".join(file.read_text(encoding="utf-8") for file in files)


def _view_files(folder: Traversable) -> Iterator[Traversable]:
    for entry in sorted(folder.iterdir(), key=lambda entry: entry.name):
        if entry.is_dir():
            yield from _view_files(entry)
        elif entry.name.endswith(".view.sql"):
            yield entry


def _create_views(connection: Connection) -> None:
    script = views_script()
    ((database,),) = connection.call("query", "SELECT currentDatabase()", {})[1]
    # ClickHouse binds a view's tables to its database, but looks for a view with parameters in the reader's.
    names = "|".join(re.findall(r"CREATE OR REPLACE VIEW (\w+)", script))
    for statement in split_statements(re.sub(rf"(?<=FROM )(?=(?:{names})\()", f"`{database}`.", script)):
        connection.call("command", statement, {})


def _pending(connection: Connection, known: dict[int, Traversable]) -> list[int]:
    try:
        applied = {number for (number,) in connection.call("query", "SELECT number FROM migrations", {})[1]} - {_BEGUN}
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
