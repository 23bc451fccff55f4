"""Reading the stored sums: which slices are outdated, and the versions that one page or report sees of them."""

from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from datetime import date, datetime, timedelta
from typing import Any, NamedTuple

import msgspec

from wastewatch.analysis.tag import Tag
from wastewatch.schemas.phrases import counted
from wastewatch.sinks.clickhouse.database import Database
from wastewatch.sinks.clickhouse.period import Period
from wastewatch.sinks.clickhouse.statements import statements_of

sql = statements_of("wastewatch.analysis")

MAX_LAG = timedelta(seconds=15)
LEADING = 100
"""So many executions of a slice are kept apart for each order, so that the start of a list reads only those."""
ALL_ROWS = 2**48
"""A limit that leaves nothing out."""
EPOCH_DAYS, THREAD_DAYS = 5, 9
"""A replay follows the threads of an epoch of so many days back to so many days before it."""
_SLOT = timedelta(seconds=2)
"""Of the marks that are set within this time, the database keeps the time of the last."""
_OPEN_SECONDS = 60
"""After a write that never closed its mark, its slices stay outdated for this long."""
_THREADS = 3


class Terms(NamedTuple):
    """The settings that sums depend on. Each set of them has slices of its own."""

    hash: int
    reach_days: int
    """How many days before its own a slice depends on."""


class Outdated(msgspec.Struct, array_like=True):
    project: str
    day: date
    marks: int
    waits_since: datetime
    has_exports: bool


class Freshness(msgspec.Struct):
    checked_at: datetime
    """By the database's clock, like the other times."""
    as_of: int
    """The newest version that is published."""
    sink_read_at: datetime
    """When a sink last began to rebuild one of these slices."""
    outdated: list[Outdated]


class Scope(msgspec.Struct):
    """The parameter of the view `slices`."""

    terms: int
    as_of: int
    projects: Sequence[str]
    since: date
    until: date
    building: int = 0
    """An unpublished version, which only the refresh that writes it sees."""

    def __str__(self) -> str:
        return msgspec.json.encode(self).decode()


def list_projects(database: Database) -> list[str]:
    return [row["project"] for row in database.query(sql("projects"))]


def read_freshness(database: Database, terms: Terms, projects: Sequence[str] = ()) -> Freshness:
    """Of these projects, or of all. Blocks."""
    parameters = {"projects": list(projects), "terms": terms.hash, "reach": terms.reach_days}
    (row,) = database.query(sql("outdated_slices"), parameters | {"open_seconds": _OPEN_SECONDS})
    return msgspec.convert(row, Freshness, strict=False)


@dataclass(frozen=True)
class Sums:
    """Those of some projects, in a period and perhaps for one tag. All its queries see the same versions."""

    database: Database
    terms: Terms
    freshness: Freshness
    projects: Sequence[str]
    period: Period = Period()  # noqa: RUF009
    tag: Tag | None = None

    @property
    def project(self) -> str:
        (project,) = self.projects
        return project

    @property
    def lag_notice(self) -> str:
        """Empty unless a day of the period is further behind the facts than `MAX_LAG`, or nothing is added up yet."""
        if self.freshness.outdated and not self.freshness.as_of:
            return "The stored calls have not been added up yet, so these figures lack them."
        limit = self.freshness.checked_at - MAX_LAG + _SLOT
        days = {each.day for each in self.freshness.outdated if each.waits_since < limit and self.period.has(each.day)}
        if not days:
            return ""
        return (
            f"These figures are more than {MAX_LAG.seconds} seconds behind. "
            f"They lack the latest changes to {counted(len(days), 'day')}, the newest of which is {max(days)}."
        )

    def during(self, period: Period) -> "Sums":
        return replace(self, period=period)

    def from_earlier(self, days: int) -> "Sums":
        since = self.period.since
        return self.during(self.period._replace(since=since and Period.last(days + 1, since).since))

    def for_tag(self, tag: Tag | None) -> "Sums":
        return replace(self, tag=tag)

    def query(self, statement: str, parameters: Mapping[str, Any] | None = None) -> list[dict[str, Any]]:
        """Blocks. The statement has these parameters too:

        - `scope` for the period's slices, and `history` for those of all days
        - `project`, `since`, `until` and `leading`
        - `label`, `tag_key` and `tag_value` for the rows of the tag. Without one, `tags[tag_key] = tag_value` holds.
        """
        tag, days = self.tag or Tag("", ""), self.period.parameters()
        own = {
            "scope": self._scope(self.period),
            "history": self._scope(Period()),
            "project": self.projects[0] if len(self.projects) == 1 else "",
            "label": f"{tag.key}={tag.value}" if tag.value else "*" if tag.key else "",
            "leading": LEADING,
            "tag_key": tag.key,
            "tag_value": tag.value,
        }
        return self.database.query(statement, {**own, **days, **(parameters or {})})

    def _scope(self, period: Period) -> str:
        since, until = period.parameters().values()
        return str(Scope(self.terms.hash, self.freshness.as_of, self.projects, since, until))


def together(*jobs: Callable[[], Any]) -> list[Any]:
    """Their results. Planning a statement takes one core, and on sums that is most of its time."""
    with ThreadPoolExecutor(_THREADS, thread_name_prefix="statement") as threads:
        return [result.result() for result in [threads.submit(job) for job in jobs]]
