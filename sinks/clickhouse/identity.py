"""Telling one database from another."""

import socket
from urllib.parse import urlsplit

from wastewatch.runtime.kafka.binding import DatabaseClaim
from wastewatch.schemas.hashing import digest
from wastewatch.sinks.clickhouse.database import Database
from wastewatch.sinks.clickhouse.settings import StorageSettings
from wastewatch.sinks.clickhouse.statements import sql


def claim_for(settings: StorageSettings, database: Database, replaces: str | None = None) -> DatabaseClaim:
    """Its id is the same by whichever address or user a server is reached. Raises DatabaseError."""
    (row,) = database.query(sql("identity"))
    if settings.clickhouse_url:
        host = urlsplit(settings.clickhouse_url.get_secret_value()).netloc.rpartition("@")[2]
        return DatabaseClaim(digest(f"{row['uuid']}", 12), f"{row['database']} on ClickHouse at {host}", replaces)
    # A copy of the folder has the same UUID.
    folder = settings.data_dir.resolve()
    return DatabaseClaim(digest(f"{row['uuid']} {folder}", 12), f"{folder} on {socket.gethostname()}", replaces)
