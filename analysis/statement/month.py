"""A calendar month in UTC."""

import calendar
from contextlib import suppress
from datetime import UTC, date, datetime, timedelta
from typing import NamedTuple

from wastewatch.schemas.errors import SettingsError
from wastewatch.sinks.clickhouse.period import Period

_SPELLINGS = ("%Y %m", "%m %Y", "%B %Y", "%b %Y", "%Y %B", "%Y %b", "%Y%m")
_SEPARATORS = str.maketrans("-/.,", "    ")
_YEARS = range(1971, 2149)
"""Those whose months, and the ones before them, ClickHouse's Date can hold."""


class Month(NamedTuple):
    year: int
    number: int

    @classmethod
    def of(cls, day: date) -> "Month":
        return cls(day.year, day.month)

    @classmethod
    def parse(cls, text: str | None) -> "Month":
        """Without any text, the last whole month. Raises SettingsError."""
        if not text or not text.strip():
            return cls.of(datetime.now(UTC).date()).previous
        for spelling in _SPELLINGS:
            with suppress(ValueError):
                month = cls.of(datetime.strptime(text.translate(_SEPARATORS).strip(), spelling).replace(tzinfo=UTC))
                if month.year in _YEARS:
                    return month
        raise SettingsError(f"{text[:40]!r} is not a month; give the year and the month, like 2026-11")

    def __str__(self) -> str:
        return f"{self.year}-{self.number:02}"

    @property
    def name(self) -> str:
        return f"{self.first:%B %Y}"

    @property
    def first(self) -> date:
        return date(self.year, self.number, 1)

    @property
    def last(self) -> date:
        return self.first.replace(day=calendar.monthrange(self.year, self.number)[1])

    @property
    def previous(self) -> "Month":
        return self.of(self.first - timedelta(days=1))

    @property
    def following(self) -> "Month":
        return self.of(self.last + timedelta(days=1))

    @property
    def days(self) -> Period:
        return Period(self.first, self.last)

    @property
    def with_previous(self) -> Period:
        return Period(self.previous.first, self.last)
