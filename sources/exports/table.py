"""Finding the table in a CSV file: its separator, its header, and its data rows in blocks of columns."""

import csv
import io
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from itertools import compress, islice
from typing import BinaryIO, TypeVar

from wastewatch.schemas.errors import WastewatchError
from wastewatch.sources.exports.layouts import explain_unknown, normal_name, recognise

T = TypeVar("T")
MAX_LINE_CHARS = 100_000
_HEADER_WITHIN = 30
_CHUNK_ROWS = 250
"""So few that their lists are freed before the garbage collector looks at them."""
_SEPARATORS = ",;\t|"
_MAY_BE_CUT_OFF = ("speed", "region", "api_key", "app")
_TOTAL = re.compile(r"(grand |sub)?(totals?|sum)\b", re.IGNORECASE)


@dataclass(frozen=True)
class Block:
    numbers: list[int]
    """Of the rows, as a spreadsheet shows them."""
    columns: Mapping[str, list[str]]
    """By field."""
    names: Mapping[str, str]
    """What the file calls each field."""

    def __len__(self) -> int:
        return len(self.numbers)

    def __getitem__(self, key: str) -> list[str]:
        """A column that the file lacks has empty cells."""
        return self.columns[key] if key in self.columns else [""] * len(self)

    def where(self, wanted: Sequence[object]) -> "Block":
        """The rows for which `wanted` has a true value."""
        if all(wanted):
            return self
        columns = {key: list(compress(cells, wanted)) for key, cells in self.columns.items()}
        return Block(list(compress(self.numbers, wanted)), columns, self.names)

    def halves(self) -> list["Block"]:
        parts = (slice(len(self) // 2), slice(len(self) // 2, None))
        return [
            Block(self.numbers[part], {key: cells[part] for key, cells in self.columns.items()}, self.names)
            for part in parts
        ]

    def parsed(self, key: str, parse: Callable[[str], T]) -> list[T]:
        """For a column whose cells repeat: `parse` gets each distinct one once. Its ValueError gains the column."""
        if key not in self.columns:
            return [parse("")] * len(self)
        values = {}
        for text in set(self.columns[key]):
            try:
                values[text] = parse(text)
            except ValueError as error:
                raise self.refusal(key, text, error) from None
        return list(map(values.__getitem__, self.columns[key]))

    def refusal(self, key: str, text: str, cause: object) -> ValueError:
        return ValueError(f"{self.names[key]} {text[:40]!r} {cause}" if text else f"{self.names[key]} is empty")


class ExportError(WastewatchError):
    """A file is not a readable usage export. The message names the file, the row and the cause."""


class Table:
    """Reads a seekable UTF-8 stream, from its start each time. Raises ExportError."""

    def __init__(self, stream: BinaryIO, name: str) -> None:
        self._stream = stream
        self._name = name
        headers = []
        for number, line in enumerate(list(islice(self._lines(), _HEADER_WITHIN)), 1):
            for separator in _SEPARATORS:
                names = [normal_name(cell) for cell in next(csv.reader([line], delimiter=separator), [])]
                if layout := recognise(names):
                    self.layout, self.separator, self.names, self._header_line = layout, separator, names, number
                    self.positions = self._single_positions()
                    return
                headers.append(names)
        if not any(map(any, headers)):
            raise ExportError(f"{name}: the file is empty")
        raise ExportError(f"{name}: {explain_unknown(headers)}")

    def error(self, row: int, cause: object) -> ExportError:
        return ExportError(f"{self._name}, row {row}: {cause}")

    def rows(self) -> Iterator[tuple[int, dict[str, str]]]:
        """Each data row's number, as a spreadsheet shows it, and its fields. Empty and totals rows are left out."""
        for block in self.blocks(_CHUNK_ROWS):
            for index, number in enumerate(block.numbers):
                yield number, {key: cells[index] for key, cells in block.columns.items()}

    def blocks(self, size: int) -> Iterator[Block]:
        """The same rows, at most about `size` at a time."""
        names = {key: self.names[position] for key, position in self.positions.items()}
        block = Block([], {key: [] for key in names}, names)
        for numbers, rows in self._chunks(min(size, _CHUNK_ROWS)):
            block.numbers.extend(numbers)
            columns = list(zip(*rows, strict=False))
            for key, position in self.positions.items():
                block.columns[key].extend(map(str.strip, columns[position]))
            if len(block) >= size:
                yield block
                block = Block([], {key: [] for key in names}, names)
        if block:
            yield block

    @contextmanager
    def aside(self) -> Iterator[None]:
        """For reading the table in the middle of another reading, which can then go on."""
        position = self._stream.tell()
        yield
        self._stream.seek(position)

    def _chunks(self, size: int) -> Iterator[tuple[Sequence[int], list[list[str]]]]:
        """The numbers and cells of some data rows, each at least as wide as the header."""
        time, first = self.positions["time"], self._header_line + 1
        lines = islice(self._lines(), self._header_line, None)
        reader = csv.reader(lines, delimiter=self.separator, skipinitialspace=True, strict=True)
        while True:
            rows: list[list[str]] = []
            try:
                rows.extend(islice(reader, size))
            except csv.Error as error:
                self._data_rows(first, rows)
                raise self.error(first + len(rows), f"not valid CSV ({error}); look for a stray quote") from None
            if not rows:
                return
            if set(map(len, rows)) == {len(self.names)} and all(cells[time][:1].isdigit() for cells in rows):
                yield range(first, first + len(rows)), rows
            elif data := self._data_rows(first, rows):
                yield list(data), list(data.values())
            first += len(rows)

    def _data_rows(self, first: int, rows: list[list[str]]) -> dict[int, list[str]]:
        width, time, data = len(self.names), self.positions["time"], {}
        least = max(position for key, position in self.positions.items() if key not in _MAY_BE_CUT_OFF) + 1
        for number, cells in enumerate(rows, first):
            dated = len(cells) > time and cells[time].strip()[:1].isdigit()
            if not dated and self._is_not_data(number, cells):
                continue
            if any(cell.strip() for cell in cells[width:]) or len(cells) < least:
                raise self.error(number, f"it has {len(cells)} cells, and the header has {width}")
            data[number] = cells + [""] * (width - len(cells))
        return data

    def _is_not_data(self, number: int, cells: list[str]) -> bool:
        if [normal_name(cell) for cell in cells] == self.names:
            raise self.error(number, "the header is repeated; import each export as a file of its own")
        return not any(cell.strip() for cell in cells) or any(_TOTAL.match(cell.strip()) for cell in cells)

    def _single_positions(self) -> dict[str, int]:
        positions = self.layout.positions(self.names)
        for places in positions.values():
            if len(places) > 1:
                raise self.error(self._header_line, f"two columns are named {self.names[places[0]]}")
        return {key: places[0] for key, places in positions.items()}

    def _lines(self) -> Iterator[str]:
        self._stream.seek(0)
        text = io.TextIOWrapper(self._stream, encoding="utf-8-sig", newline="")
        try:
            for number, line in enumerate(iter(partial(text.readline, MAX_LINE_CHARS), ""), 1):
                if len(line) == MAX_LINE_CHARS:
                    raise self.error(number, f"the line is longer than {MAX_LINE_CHARS:,} characters")
                yield line
        except UnicodeDecodeError:
            raise ExportError(f'{self._name}: not UTF-8 text; save it as "CSV UTF-8"') from None
        finally:
            if not self._stream.closed:
                text.detach()
