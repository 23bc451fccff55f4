"""Holding the claims that workers publish to the calls that are stored, so that waste never exceeds spend.

Calls and claims arrive in any order and through different sinks. Whoever stores either settles the execution
afterwards, so the last to finish has seen both. Settling again changes nothing.
"""

from collections.abc import Iterable, Iterator
from typing import Any

from wastewatch.sinks.clickhouse.connection.clients import Connection
from wastewatch.sinks.clickhouse.ingest import sql

ExecutionKey = tuple[str, str]
"""A project and an execution's id."""

# A server takes at most 128 KiB in one parameter, and a character can take four bytes.
_CHARS_PER_STATEMENT = 25_000
_SPREAD = "UNION ALL SELECT * FROM placed UNION ALL SELECT * FROM spread"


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
    for parameters in key_parameters(keys):
        waiting = connection.call("query", sql("waste_status"), parameters)[1]
        if if_waiting and not waiting:
            continue
        has_unnamed = any(unnamed for *_, unnamed in waiting)
        # Planning the part for unnamed calls takes as long as all the rest, and it is rarely needed.
        statement = sql("settle_waste") if has_unnamed else sql("settle_waste").replace(_SPREAD, "")
        connection.call("command", statement, parameters)
        connection.call("command", sql("add_waste_days"), parameters)


def settle_leftovers(connection: Connection) -> None:
    """A sink of the first release stores claims without settling them, also in a database that has been migrated."""
    (everything,) = key_parameters(None)
    waiting = connection.call("query", sql("waste_status"), everything)[1]
    settle_waste(connection, [(project, execution) for project, execution, is_settled, _ in waiting if not is_settled])
