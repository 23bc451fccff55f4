"""One request for one project's page. Every query that goes through it is bound to that project."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any
from urllib.parse import quote

from wastewatch.analysis.dashboard import sql
from wastewatch.analysis.tags.filter import ask, tag_parameters
from wastewatch.settings import Settings
from wastewatch.sinks.clickhouse.database import Database
from wastewatch.web.dashboard.selection import Selection, with_query

Row = dict[str, Any]
View = tuple[str, dict[str, Any]]
"""A template's name and its values."""


def project_url(project: str, page: str = "", /, **query: object) -> str:
    """Empty values are left out of the query."""
    return with_query(f"/projects/{quote(project, safe='')}/{page}", query)


@dataclass
class PageContext(Selection):
    """Its methods block."""

    settings: Settings
    database: Database
    project: str
    query: Mapping[str, str]

    @property
    def projects(self) -> list[str]:
        return [self.project]

    def path(self, page: str = "") -> str:
        return project_url(self.project, page)

    @property
    def scope(self) -> dict[str, object]:
        """The parameters of a query: the project, the period's `since` and `until`, and the tag."""
        return {"project": self.project, **self.choice.period.parameters(), **tag_parameters(self.tag)}

    def rows(self, name: str, **parameters: object) -> list[Row]:
        """Of a query that may also use `scope`."""
        return ask(self.database, sql(name), parameters | self.scope)
