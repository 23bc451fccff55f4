"""Running an analyst's statement, and showing what came back."""

import re
from decimal import Decimal
from typing import Any, NamedTuple

import msgspec
from rich.cells import cell_len

from wastewatch.cli.terminal import err, new_table, out, plain
from wastewatch.schemas.codec import json_encoder
from wastewatch.schemas.phrases import counted
from wastewatch.schemas.visible import csv_cell
from wastewatch.sinks.clickhouse.database import Database

TABLE_ROWS = 1000
_ENOUGH_FOR_A_TABLE = f" SETTINGS max_result_rows = {TABLE_ROWS + 1}, result_overflow_mode = 'break'"
_MAY_NOT_LIMIT = "SELECT 1 FROM system.settings WHERE name IN ('max_result_rows', 'result_overflow_mode') AND readonly"
_NOT_CODE = re.compile(r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*"|`(?:[^`\\]|\\.)*`|--[^\n]*|/\*.*?\*/""", re.DOTALL)
_GIVES_ROWS = re.compile(r"[\s(]*(SELECT|WITH|FROM|SHOW|DESC|DESCRIBE|EXPLAIN|EXISTS|CHECK)\b", re.IGNORECASE)
_OWN_FORMAT = re.compile(r"\bFORMAT\s+(\w+)\s*(SETTINGS\b.*)?$", re.IGNORECASE | re.DOTALL)
_TEXT_CELLS = {
    # In CSV ClickHouse quotes all text, and no number.
    re.compile(r"CSV\w*", re.IGNORECASE): re.compile(r'(")((?:[^"]++|"")*+)(")'),
    re.compile(r"(TSV|TabSeparated)(?!Raw)\w*", re.IGNORECASE): re.compile(
        r"(^|\t)(?!-(?:\d[\d.]*(?:e[-+]?\d+)?|inf|nan)(?:\t|\r?$))([^\t\n]+)()", re.MULTILINE
    ),
}
"""For the formats that spreadsheets open: the cells that hold text, between what surrounds them."""
_NUMBER = re.compile(r"(Nullable\(|LowCardinality\()*(U?Int\d|Float|Decimal)")
_NARROWEST_COLUMN = 14


class QueryResult(NamedTuple):
    names: list[str]
    types: list[str]
    rows: list[list[Any]]


def statements_in(script: str) -> list[str]:
    """Split at semicolons outside quotes and comments. One that holds no code is left out."""
    code = _code(script)
    return [script[part.start() : part.end()].strip() for part in re.finditer("[^;]+", code) if part[0].strip()]


def run_statement(database: Database, statement: str, *, all_rows: bool = True) -> QueryResult | bytes:
    """Rows, or else ClickHouse's own output: for a statement that gives none or that names its FORMAT.

    Without `all_rows`, it stops soon after it has more than a table shows, so that any result fits in memory.
    """
    code = _code(statement)
    if own := _OWN_FORMAT.search(code):
        return _without_formulas(database.raw(statement), statement[own.start(1) : own.end(1)].strip("'\"`"))
    if not _GIVES_ROWS.match(code):
        return database.raw(statement)
    limited = not all_rows and not database.query(_MAY_NOT_LIMIT)
    output = database.raw(f"{statement}\nFORMAT JSONCompact{_ENOUGH_FOR_A_TABLE if limited else ''}")
    if not output:
        return output
    answer = msgspec.json.Decoder(float_hook=Decimal).decode(output)
    return QueryResult([c["name"] for c in answer["meta"]], [c["type"] for c in answer["meta"]], answer["data"])


def print_result(result: QueryResult) -> None:
    """A table, or one block for each row where the columns would not fit."""
    names = [plain(name) for name in result.names]
    rows = [[_cell(value) for value in row] for row in result.rows[:TABLE_ROWS]]
    numbers = [bool(_NUMBER.match(kind)) for kind in result.types]
    widest = [max(map(cell_len, column)) for column in zip(names, *rows, strict=True)]
    needed = [width if number else min(width, _NARROWEST_COLUMN) for width, number in zip(widest, numbers, strict=True)]
    if sum(needed) + 3 * len(needed) <= out.width:
        table = new_table()
        for name, number in zip(names, numbers, strict=True):
            table.add_column(name, justify="right" if number else "left", no_wrap=number, overflow="fold")
        for row in rows:
            table.add_row(*row)
        out.print(table)
    else:
        width = max(map(len, names))
        for position, row in enumerate(rows, 1):
            print(f"Row {position}", *(f"  {n:<{width}}  {cell}" for n, cell in zip(names, row, strict=True)), sep="\n")
    count = len(result.rows)
    if count > TABLE_ROWS:
        err.print(f"The first {TABLE_ROWS:,} rows are shown; --json or FORMAT CSV gives all", style="dim")
    else:
        err.print(counted(count, "row"), style="dim")


def _without_formulas(output: bytes, format_name: str) -> bytes:
    for names, cells in _TEXT_CELLS.items():
        if names.fullmatch(format_name):
            text = cells.sub(
                lambda cell: cell[1] + csv_cell(cell[2]) + cell[3], output.decode(errors="surrogateescape")
            )
            return text.encode(errors="surrogateescape")
    return output


def _code(statement: str) -> str:
    """Of the same length, with comments blanked and quoted text reduced to a harmless word."""
    return _NOT_CODE.sub(lambda part: (" " if part[0][0] in "-/" else "_") * len(part[0]), statement)


def _cell(value: Any) -> str:
    if value is None:
        return "NULL"
    if isinstance(value, Decimal):
        return f"{value:f}" if abs(value.adjusted()) < 30 else str(value)
    return plain(value if isinstance(value, str) else json_encoder.encode(value).decode())
