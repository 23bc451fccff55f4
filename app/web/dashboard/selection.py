"""What a page is narrowed to, which its links keep: a period, and perhaps a tag.

A period is whole UTC days, counted back from the newest day with data.
"""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from datetime import UTC, date, datetime
from functools import cached_property
from typing import NamedTuple
from urllib.parse import quote, urlencode

from wastewatch.analysis.dashboard import sql
from wastewatch.analysis.refresh.rounds import current_sums
from wastewatch.analysis.sums import Sums
from wastewatch.analysis.tag import Tag
from wastewatch.schemas.errors import SettingsError
from wastewatch.settings import Settings
from wastewatch.sinks.clickhouse.database import Database
from wastewatch.sinks.clickhouse.period import Period
from wastewatch.web.dashboard.formats import day
from wastewatch.web.refusal import RefusalError

PRESETS = {"1": "1 day", "7": "7 days", "30": "30 days", "90": "90 days", "all": "All"}
DEFAULT = "30"
PERIOD_KEYS = ("days", "since", "until")


class Choice(NamedTuple):
    period: Period
    preset: str
    """Empty for dates of the viewer's own."""
    query: dict[str, str]
    """What keeps this choice in a link. Empty if the viewer made none."""

    def __str__(self) -> str:
        since, until = self.period
        if since and until:
            return day(since) if since == until else f"{day(since)} to {day(until)}"
        return f"From {day(since)}" if since else f"Until {day(until)}" if until else "All stored data"


def choose(query: Mapping[str, str], newest: date, default: str = DEFAULT) -> Choice:
    """From `since` and `until`, or `days`. Raises RefusalError."""
    if dates := {key: query[key] for key in ("since", "until") if query.get(key)}:
        try:
            period = Period(**{key: date.fromisoformat(text) for key, text in dates.items()})
        except ValueError:
            raise RefusalError(400, "since and until must be dates, such as 2026-01-31") from None
        if period.since and period.until and period.since > period.until:
            raise RefusalError(400, "the period ends before it begins")
        return Choice(period, "", dates)
    preset = query.get("days", default)
    if preset not in PRESETS:
        raise RefusalError(400, f"days must be one of {', '.join(PRESETS)}; for other periods give since and until")
    period = Period() if preset == "all" else Period.last(int(preset), newest)
    return Choice(period, preset, {"days": preset} if "days" in query else {})


def with_query(path: str, query: Mapping[str, object]) -> str:
    """Empty values are left out."""
    text = urlencode({key: value for key, value in query.items() if value}, quote_via=quote)
    return f"{path}?{text}" if text else path


class Selection(ABC):
    """Its methods block, and raise RefusalError for a wrong query."""

    settings: Settings
    database: Database
    query: Mapping[str, str]

    @property
    @abstractmethod
    def projects(self) -> list[str]: ...

    @abstractmethod
    def path(self, page: str = "") -> str:
        """Of a page, with no query."""

    @cached_property
    def today(self) -> date:
        return datetime.now(UTC).date()

    @cached_property
    def newest_day(self) -> date | None:
        """None if there is no data."""
        rows = self.database.query(sql("newest_day"), {"projects": self.projects, "today": self.today})
        return rows[0]["day"] if rows else None

    @cached_property
    def choice(self) -> Choice:
        return choose(self.query, self.newest_day or self.today)

    @cached_property
    def tag(self) -> Tag | None:
        try:
            return Tag.parse(self.query["tag"]) if self.query.get("tag", "").strip() else None
        except SettingsError as error:
            raise RefusalError(400, str(error)) from None

    @cached_property
    def all_sums(self) -> Sums:
        """Of all days and tags."""
        return current_sums(self.database, self.settings, self.projects)

    @property
    def sums(self) -> Sums:
        return self.all_sums.during(self.choice.period).for_tag(self.tag)

    def url(self, page: str = "", /, **query: object) -> str:
        """Of another page, for the same period and tag unless `query` gives others."""
        period = {} if query.keys() & PERIOD_KEYS else self.choice.query
        return with_query(self.path(page), {**query, **period, "tag": query.get("tag", self.tag)})
