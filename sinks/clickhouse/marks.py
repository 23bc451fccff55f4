"""Telling the refresh which days of a project have changed. Whatever changes facts does so inside `marking`."""

from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from datetime import date
from typing import NamedTuple

from wastewatch.sinks.clickhouse.connection.handle import Database

_TURN_SECONDS = 8
"""After which another takes over from a sink that was killed in its turn."""
_COLUMNS = ("project", "day", "open_writes")


class Slice(NamedTuple):
    """What the refresh rebuilds as a whole."""

    project: str
    day: date


def refresh_turn(database: Database, *, wait: bool = True) -> AbstractContextManager[None]:
    """The lock of whoever rebuilds or deletes sums. Without `wait`, entering can raise BusyError."""
    return database.lock("refresh", wait=wait, seconds=_TURN_SECONDS)


@contextmanager
def marking(database: Database, slices: Iterable[tuple[str, date]]) -> Iterator[None]:
    """Marks them before the block and after it. Blocks; raises DatabaseError.

    The first mark stays open if the block fails or its process is killed. The refresh then rebuilds those slices until
    a statement that was under way must have ended.
    """
    marked = set(slices)
    database.insert("stored_marks", _COLUMNS, [(*each, 1) for each in marked])
    yield
    database.insert("stored_marks", _COLUMNS, [(*each, -1) for each in marked])
