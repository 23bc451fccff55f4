"""The one way to reach ClickHouse, wherever it runs, and telling one database from another."""

import socket
from collections.abc import Iterator
from contextlib import closing, contextmanager
from functools import partial
from urllib.parse import urlsplit

from wastewatch.runtime.kafka.database_claim import DatabaseClaim
from wastewatch.schemas.hashes import digest
from wastewatch.sinks.clickhouse.connection.clients import Connection, connect_to_server
from wastewatch.sinks.clickhouse.connection.embedded import EmbeddedConnection
from wastewatch.sinks.clickhouse.connection.handle import Database, Parameters
from wastewatch.sinks.clickhouse.migrate import migrate
from wastewatch.sinks.clickhouse.settings import StorageSettings
from wastewatch.sinks.clickhouse.statements import sql

__all__ = ["Database", "Parameters", "open_database"]


@contextmanager
def open_database(settings: StorageSettings, *, share: bool = True) -> Iterator[Database]:
    """The server named in the settings, else chDB under the data folder, with every migration applied.

    One process at a time can hold chDB. With `share`, the holder runs other processes' statements
    for them; without, they wait until it closes. Raises DatabaseError, which names the setting.
    """
    if settings.clickhouse_url:
        connection: Connection = connect_to_server(settings)
    else:
        connection = EmbeddedConnection(settings.data_dir, share=share, prepare=partial(migrate, alone=True))
    with closing(connection):
        migrate(connection)
        yield Database(connection, connection.folder if isinstance(connection, EmbeddedConnection) else None)


def claim_for(settings: StorageSettings, database: Database, replaces: str | None = None) -> DatabaseClaim:
    """Its id is the same by whichever address or user a server is reached. Raises DatabaseError."""
    (row,) = database.query(sql("identity"))
    if settings.clickhouse_url:
        host = urlsplit(settings.clickhouse_url.get_secret_value()).netloc.rpartition("@")[2]
        return DatabaseClaim(digest(f"{row['uuid']}", 12), f"{row['database']} on ClickHouse at {host}", replaces)
    # A copy of the folder has the same UUID.
    folder = settings.data_dir.resolve()
    return DatabaseClaim(digest(f"{row['uuid']} {folder}", 12), f"{folder} on {socket.gethostname()}", replaces)
