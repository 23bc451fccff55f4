"""Holding the claims that workers publish to the calls that are stored, so that waste never exceeds spend.

Calls and claims arrive in any order and through different sinks. Whoever stores either settles the execution
afterwards, so the last to finish has seen both. Settling again changes nothing.
"""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from typing import Any

from wastewatch.sinks.clickhouse.connection.clients import Connection
from wastewatch.sinks.clickhouse.connection.handle import Database
from wastewatch.sinks.clickhouse.ingest import sql
from wastewatch.sinks.clickhouse.marks import marking

ExecutionKey = tuple[str, str]
"""A project and an execution's id."""

# A server takes at most 128 KiB in one parameter, and a character can take four bytes.
_CHARS_PER_STATEMENT = 25_000
_CLAIMS_PER_STATEMENT = 250_000
_PAGE_COLUMNS = ("project", "started_at", "execution_ids", "is_settled")
_LONGEST_INSERT = timedelta(minutes=10)
"""A server can finish an insert after its process was killed."""


def key_parameters(keys: Iterable[ExecutionKey] | None) -> Iterator[dict[str, Any]]:
    """The values of `everything` and `keys` for as many statements as the keys need. None stands for all."""
    if keys is None:
        yield {"everything": True, "keys": []}
        return
    portion, size = [], 0
    for key in sorted(set(keys)):
        portion.append(key)
        size += len(key[0]) + len(key[1]) + 4
        if size > _CHARS_PER_STATEMENT:
            yield {"everything": False, "keys": portion}
            portion, size = [], 0
    if portion:
        yield {"everything": False, "keys": portion}


def settle_waste(connection: Connection, keys: Iterable[ExecutionKey] | None, *, if_waiting: bool = False) -> None:
    """Of these executions, or of all. Blocks; raises DatabaseError.

    `if_waiting` is for new calls, which change nothing where every published dollar has found its call.
    """
    database = Database(connection)
    for some in _portions(database, keys):
        if if_waiting and not database.query(sql("waste_status"), some):
            continue
        columns, changed = connection.call("query", sql("settle_waste"), some)
        with marking(database, ((project, day) for project, day, *_ in changed)):
            database.insert("stored_waste", columns, changed)


def settle_leftovers(connection: Connection) -> None:
    """A sink of the first release stores claims without settling them, also in a database that has been migrated."""
    waiting = Database(connection).query(sql("waste_status"), {"keys": [], "pages": 1, "page": 0})
    settle_waste(connection, [(row["project"], row["execution_id"]) for row in waiting if row["may_be_left_over"]])


@contextmanager
def repricing(database: Database, project: str, execution_ids: Iterable[str]) -> Iterator[None]:
    """Settles these executions after the block. If it does not get that far, `settle_repriced` does."""
    started_at = datetime.now(UTC)
    database.insert("stored_repriced_pages", _PAGE_COLUMNS, [(project, started_at, sorted(set(execution_ids)), 0)])
    yield
    settle_repriced(database)
    database.insert("stored_repriced_pages", _PAGE_COLUMNS, [(project, started_at, [], 1)])


def settle_repriced(database: Database) -> None:
    """Brings waste up to the prices that an unfinished reprice has stored. With none, it is one small query."""
    if pages := database.query(sql("repriced_pages")):
        found = database.query(sql("repriced_executions"))
        settle_waste(database.connection, [(row["project"], row["execution_id"]) for row in found])
        ended = [page for page in pages if page["now"] - page["started_at"] > _LONGEST_INSERT]
        database.insert("stored_repriced_pages", _PAGE_COLUMNS, [(p["project"], p["started_at"], [], 1) for p in ended])


def _portions(database: Database, keys: Iterable[ExecutionKey] | None) -> list[dict[str, Any]]:
    """A statement takes the executions in `keys`, or else one of so many pages of all."""
    if keys is not None:
        return [some | {"pages": 0, "page": 0} for some in key_parameters(keys)]
    pages = database.query(sql("count_claims"))[0]["claims"] // _CLAIMS_PER_STATEMENT + 1
    return [{"keys": [], "pages": pages, "page": page} for page in range(pages)]
