"""A span of UTC days."""

from datetime import date, timedelta
from typing import NamedTuple

_FIRST, _LAST = date(1970, 1, 1), date(2149, 6, 6)


class Period(NamedTuple):
    """Both ends are included. None is open."""

    since: date | None = None
    until: date | None = None

    @classmethod
    def last(cls, days: int, until: date) -> "Period":
        return cls(until - timedelta(days=min(days - 1, (until - date.min).days)), until)

    def has(self, day: date) -> bool:
        return (self.since or date.min) <= day <= (self.until or date.max)

    def parameters(self) -> dict[str, date]:
        """Within the range of ClickHouse's Date."""
        ends = {"since": self.since or _FIRST, "until": self.until or _LAST}
        return {name: min(max(day, _FIRST), _LAST) for name, day in ends.items()}
