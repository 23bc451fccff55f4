"""Some rows of a table, column by column."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from itertools import compress
from typing import TypeVar

T = TypeVar("T")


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
