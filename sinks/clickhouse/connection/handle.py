"""Running statements on an open database, and taking turns with its other users."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import msgspec

from wastewatch.sinks.clickhouse.connection.clients import Connection
from wastewatch.sinks.clickhouse.connection.locks import file_lock, table_lock

if TYPE_CHECKING:
    import pyarrow

Parameters = Mapping[str, Any] | None


class Database:
    """Safe to use from many threads. Every method blocks, and raises DatabaseError, a WastewatchError.

    Parameters are bound by the server: `{name:Type}`. Statements share no session, so a table that
    has to outlive one statement cannot be TEMPORARY.
    """

    def __init__(self, connection: Connection, folder: Path | None = None) -> None:
        """`folder` is that of an embedded database."""
        self._connection = connection
        self._folder = folder

    @property
    def connection(self) -> Connection:
        return self._connection

    def query(self, sql: str, parameters: Parameters = None) -> list[dict[str, Any]]:
        """The rows, with Decimal money and times that know their zone."""
        names, rows = self._connection.call("query", sql, dict(parameters or {}))
        return [dict(zip(names, row, strict=True)) for row in rows]

    def query_columns(self, sql: str, parameters: Parameters = None) -> "pyarrow.Table":
        """For many rows, which then need not become Python objects."""
        import pyarrow

        return pyarrow.ipc.open_stream(self._connection.call("columns", sql, dict(parameters or {}))).read_all()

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

    def lock(self, name: str, *, wait: bool = True, seconds: int | None = None) -> AbstractContextManager[None]:
        """Among all threads and processes that use this database. Without `wait`, entering can raise BusyError.

        On a server, a lock that a killed process left is free after `seconds`.
        """
        if self._folder:
            return file_lock(self._folder / f"{name}_lock", wait=wait)
        return table_lock(self._connection, f"{name}_lock", wait=wait, seconds=seconds)
