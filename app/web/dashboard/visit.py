"""One request for one project's page. Every query that goes through it is bound to that project."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import UTC, date, datetime
from functools import cached_property
from typing import Any
from urllib.parse import quote, urlencode

from wastewatch.analysis.dashboard import sql
from wastewatch.settings import Settings
from wastewatch.sinks.clickhouse.database import Database
from wastewatch.web.dashboard.periods import Choice, choose

Row = dict[str, Any]
View = tuple[str, dict[str, Any]]
"""A template's name and its values."""


def project_url(project: str, page: str = "", /, **query: object) -> str:
    """Empty values are left out of the query."""
    text = urlencode({key: value for key, value in query.items() if value}, quote_via=quote)
    return f"/projects/{quote(project, safe='')}/{page}{'?' * bool(text)}{text}"


@dataclass
class Visit:
    """Its methods block."""

    settings: Settings
    database: Database
    project: str
    query: Mapping[str, str]

    @cached_property
    def today(self) -> date:
        return datetime.now(UTC).date()

    @cached_property
    def newest_day(self) -> date | None:
        """None if the project has no data."""
        rows = self.database.query(sql("newest_day"), {"project": self.project, "today": self.today})
        return rows[0]["day"] if rows else None

    @cached_property
    def choice(self) -> Choice:
        return choose(self.query, self.newest_day or self.today)

    def rows(self, name: str, **parameters: object) -> list[Row]:
        """Of a query that may also use the period's `since` and `until`."""
        return self.database.query(
            sql(name), {**parameters, **self.choice.period.parameters(), "project": self.project}
        )

    def url(self, page: str = "", /, **query: object) -> str:
        """Of another page of this project, for the same period."""
        return project_url(self.project, page, **query, **self.choice.query)
