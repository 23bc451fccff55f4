"""Finding the table in a CSV file: its separator, its header and its data rows."""

import csv
import io
import re
from collections.abc import Iterator
from itertools import islice
from typing import BinaryIO

from wastewatch.schemas.errors import WastewatchError
from wastewatch.sources.exports.layouts import explain_unknown, normal_name, recognise

MAX_LINE_CHARS = 100_000
_HEADER_WITHIN = 30
_SEPARATORS = ",;\t|"
_MAY_BE_CUT_OFF = ("speed", "region", "api_key", "app")
_TOTAL = re.compile(r"(grand |sub)?(totals?|sum)\b", re.IGNORECASE)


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
        width, time, number = len(self.names), self.positions["time"], self._header_line
        least = max(position for key, position in self.positions.items() if key not in _MAY_BE_CUT_OFF) + 1
        places = list(self.positions.items())
        lines = islice(self._lines(), self._header_line, None)
        reader = csv.reader(lines, delimiter=self.separator, skipinitialspace=True, strict=True)
        try:
            for number, cells in enumerate(reader, self._header_line + 1):
                dated = len(cells) > time and cells[time].strip()[:1].isdigit()
                if not dated and self._is_not_data(number, cells):
                    continue
                if len(cells) != width:
                    if any(cell.strip() for cell in cells[width:]) or len(cells) < least:
                        raise self.error(number, f"it has {len(cells)} cells, and the header has {width}")
                    cells += [""] * (width - len(cells))
                yield number, {key: cells[position].strip() for key, position in places}
        except csv.Error as error:
            raise self.error(number + 1, f"not valid CSV ({error}); look for a stray quote") from None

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
            for number, line in enumerate(iter(lambda: text.readline(MAX_LINE_CHARS), ""), 1):
                if len(line) == MAX_LINE_CHARS:
                    raise self.error(number, f"the line is longer than {MAX_LINE_CHARS:,} characters")
                yield line
        except UnicodeDecodeError:
            raise ExportError(f'{self._name}: not UTF-8 text; save it as "CSV UTF-8"') from None
        finally:
            if not self._stream.closed:
                text.detach()
