"""Taking turns with other threads and processes. ClickHouse has no locks of its own."""

import fcntl
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from wastewatch.sinks.clickhouse.connection import sql
from wastewatch.sinks.clickhouse.connection.clients import Connection, DatabaseError

ABANDONED_SECONDS = 60
_RENEWALS = 4
"""In the time after which a lock counts as abandoned."""
_TABLE_ALREADY_EXISTS = 57


class BusyError(DatabaseError):
    """Another holds the lock."""


@contextmanager
def file_lock(path: Path, *, wait: bool = True) -> Iterator[None]:
    """Among the processes of one machine. It is free as soon as its holder has ended, in whatever way."""
    with path.open("a") as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX if wait else fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise BusyError(f"{path} is taken") from None
        yield


@contextmanager
def table_lock(connection: Connection, table: str, *, wait: bool = True, seconds: int | None = None) -> Iterator[None]:
    """Only one of several processes can create a table. One that nobody renews is free after `seconds`."""
    seconds = seconds or ABANDONED_SECONDS
    release = f"DROP TABLE IF EXISTS {table}"
    while True:
        try:
            connection.call("command", f"CREATE TABLE {table} (unused UInt8) ENGINE = Null", {})
            break
        except DatabaseError as error:
            if error.code != _TABLE_ALREADY_EXISTS:
                raise
        if connection.call("query", sql("lock_abandoned"), {"table": table, "seconds": seconds})[1]:
            connection.call("command", release, {})
        elif not wait:
            raise BusyError(f"{table} is taken")
        time.sleep(0.2)
    done = threading.Event()
    renewing = threading.Thread(target=_renew, args=(connection, table, seconds / _RENEWALS, done), name=table)
    renewing.start()
    try:
        yield
    finally:
        done.set()
        renewing.join()
        connection.call("command", release, {})


def _renew(connection: Connection, table: str, pause: float, done: threading.Event) -> None:
    """Copying a large table takes longer than others wait for a lock that was left behind."""
    while not done.wait(pause):
        with suppress(DatabaseError):
            connection.call("command", f"ALTER TABLE {table} MODIFY COMMENT 'renewed at {time.time()}'", {})
