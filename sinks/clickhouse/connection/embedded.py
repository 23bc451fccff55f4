"""chDB under the data folder: held by this process if it is free, else reached through the one that holds it."""

import fcntl
import logging
import os
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import Any

from wastewatch.sinks.clickhouse.connection import channel
from wastewatch.sinks.clickhouse.connection.clients import SESSION, ClientPool, DatabaseError, Method, create_database
from wastewatch.sinks.clickhouse.settings import DEFAULT_DATABASE

log = logging.getLogger(__name__)
_NOTICE_SECONDS = 10
_WAIT_SECONDS = 600


class EmbeddedConnection:
    """A Connection. When the holder exits, the next statement of any other process makes that one the holder."""

    def __init__(self, data_dir: Path, *, share: bool, prepare: Callable[[ClientPool], None]) -> None:
        """`prepare` runs whenever this process comes to hold the engine, before any other can reach it."""
        self._prepare = prepare
        self.folder = data_dir / "database"
        self._where = f"{data_dir} (check WASTEWATCH_DATA_DIR)"
        self._share = share
        self._pool: ClientPool | None = None
        self._taking = threading.Lock()
        self._held = ExitStack()
        if "?" in os.path.realpath(data_dir):
            raise DatabaseError(f"cannot use {self._where}: chDB takes a ? in a path for the start of options")
        try:
            data_dir.mkdir(mode=0o700, parents=True, exist_ok=True)
            self.folder.mkdir(mode=0o700, exist_ok=True)
            if self.folder.stat().st_uid != os.geteuid():
                raise DatabaseError(f"cannot use {self._where}: its database belongs to another user")
            self.folder.chmod(0o700)
            self._lock_file = self._held.enter_context((self.folder / "lock").open("a"))
        except OSError as error:
            raise DatabaseError(f"cannot use {self._where}: {error.strerror}") from None

    def call(self, method: Method, *arguments: Any) -> Any:
        start, noticed = time.monotonic(), False
        while not (pool := self._pool or self._take()):
            try:
                return channel.ask(self.folder, method, arguments)
            except channel.NobodyThereError:
                waited = time.monotonic() - start
            if waited > _WAIT_SECONDS:
                raise DatabaseError(f"another process holds the database in {self._where} and does not answer")
            if waited > _NOTICE_SECONDS and not noticed:
                noticed = True
                log.warning("Waiting for the process that holds the database in %s", self.folder.parent)
            time.sleep(0.05)
        return pool.call(method, *arguments)

    def close(self) -> None:
        with self._taking:
            self._held.close()

    def _take(self) -> ClientPool | None:
        with self._taking:
            if self._lock_file.closed:
                raise DatabaseError("the database has been closed")
            if not self._pool:
                try:
                    fcntl.flock(self._lock_file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                except BlockingIOError:
                    return None
                self._pool = self._start()
            return self._pool

    def _start(self) -> ClientPool:
        from clickhouse_connect import get_client

        def new_pool(database: str | None) -> ClientPool:
            options: dict[str, Any] = {"path": str(self.folder / "chdb"), "settings": SESSION, "tz_mode": "aware"}
            return ClientPool(
                lambda: get_client(interface="chdb", database=database, **options), f"the database in {self._where}"
            )

        with ExitStack() as started:
            # The engine runs for as long as one client is open.
            with _in_utc():
                create_database(started.enter_context(closing(new_pool(None))), DEFAULT_DATABASE)
            pool = started.enter_context(closing(new_pool(DEFAULT_DATABASE)))
            self._prepare(pool)
            if self._share:
                started.enter_context(channel.offer(self.folder, pool))
            self._held.push(started.pop_all())
        return pool


@contextmanager
def _in_utc() -> Iterator[None]:
    """The engine does not load under a `TZ` that is no zone's name, such as `UTC0`. Its sessions are in UTC anyway."""
    zone, os.environ["TZ"] = os.environ.get("TZ"), "UTC"
    try:
        yield
    finally:
        if zone is None:
            del os.environ["TZ"]
        else:
            os.environ["TZ"] = zone
