"""Long lists, a page at a time."""

import math
import re
from collections.abc import Mapping
from typing import NamedTuple, TypeVar

from wastewatch.web.refusal import RefusalError

T = TypeVar("T")


class Pagination(NamedTuple):
    number: int
    size: int

    @classmethod
    def requested(cls, query: Mapping[str, str], size: int) -> "Pagination":
        text = query.get("page", "1")
        if not re.fullmatch(r"[1-9][0-9]{0,8}", text):
            raise RefusalError(400, "page must be a number from 1")
        return cls(int(text), size)

    def parameters(self) -> dict[str, int]:
        return {"limit": self.size, "offset": (self.number - 1) * self.size}

    def of(self, rows: list[T]) -> list[T]:
        return rows[(self.number - 1) * self.size : self.number * self.size]

    def page_of(self, place: int) -> int:
        """The page that holds the item at this place, counted from 1."""
        return math.ceil(place / self.size)

    def checked(self, rows: list[T]) -> list[T]:
        if self.number > 1 and not rows:
            raise RefusalError(404, "the list does not have that many pages")
        return rows
