"""The one way to reach ClickHouse, wherever it runs."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from typing import TYPE_CHECKING, Any

import msgspec

from wastewatch.sinks.clickhouse.clients import Connection, connect_to_server
from wastewatch.sinks.clickhouse.embedded import EmbeddedConnection
from wastewatch.sinks.clickhouse.migrate import migrate
from wastewatch.sinks.clickhouse.settings import StorageSettings

if TYPE_CHECKING:
    import pyarrow

Parameters = Mapping[str, Any] | None


class Database:
    """Safe to use from many threads. Every method blocks, and raises DatabaseError, a WastewatchError.

    Parameters are bound by the server: `{name:Type}`. Statements share no session, so a table that
    has to outlive one statement cannot be TEMPORARY.
    """

    def __init__(self, connection: Connection) -> None:
        self._connection = connection

    @property
    def connection(self) -> Connection:
        return self._connection

    def query(self, sql: str, parameters: Parameters = None) -> list[dict[str, Any]]:
        """The rows, with Decimal money and times that know their zone."""
        names, rows = self._connection.call("query", sql, dict(parameters or {}))
        return [dict(zip(names, row, strict=True)) for row in rows]

    def command(self, sql: str, parameters: Parameters = None) -> None:
        self._connection.call("command", sql, dict(parameters or {}))

    def insert(self, table: str, columns: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
        """Sends the rows as one block of columns. Digits beyond a Decimal column's scale are cut off."""
        if block := list(zip(*rows, strict=True)):
            self._connection.call("insert", table, list(columns), msgspec.json.encode(block))

    def insert_columns(self, table: str, columns: "pyarrow.Table") -> None:
        """For many rows, which ClickHouse then need not parse. The columns are named as in the table."""
        import pyarrow

        block = pyarrow.BufferOutputStream()
        with pyarrow.ipc.new_stream(block, columns.schema) as writer:
            writer.write_table(columns)
        self._connection.call("insert", table, columns.column_names, block.getvalue().to_pybytes(), "ArrowStream")

    def raw(self, sql: str) -> bytes:
        """The output of any statement as ClickHouse wrote it: tab-separated, unless it has a FORMAT clause."""
        return bytes(self._connection.call("raw", sql))


@contextmanager
def open_database(settings: StorageSettings, *, share: bool = True) -> Iterator[Database]:
    """The server named in the settings, else chDB under the data folder, with every migration applied.

    One process at a time can hold chDB. With `share`, the holder runs other processes' statements
    for them; without, they wait until it closes. Raises DatabaseError, which names the setting.
    """
    if settings.clickhouse_url:
        connection: Connection = connect_to_server(settings)
    else:
        connection = EmbeddedConnection(settings.data_dir, share=share)
    with closing(connection):
        migrate(connection)
        yield Database(connection)
