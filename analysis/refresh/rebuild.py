"""Rebuilding outdated slices under a new version. docs/internals/sums.md has the same steps.

Nothing is visible before the last step, so a crash at any point only causes another rebuild.
"""

import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from datetime import date, datetime, timedelta
from functools import partial
from typing import Any

from wastewatch.analysis.refresh import sql
from wastewatch.analysis.replay.scenarios import NETTED
from wastewatch.analysis.signals.kinds import KINDS
from wastewatch.analysis.signals.queries import view_parameters
from wastewatch.analysis.signals.settings import SpendSettings
from wastewatch.analysis.signals.signal import Row
from wastewatch.analysis.sums import LEADING, Freshness, Outdated, Scope, together
from wastewatch.sinks.clickhouse.database import Database
from wastewatch.sinks.clickhouse.marks import Slice
from wastewatch.sinks.clickhouse.period import Period
from wastewatch.sinks.clickhouse.statements import split_statements

_SLICE_COLUMNS = ("project", "day", "marks", "read_at", "terms", "version", "by_sink", "is_published")
_LONGEST_GAP_DAYS = 10


class Rebuild:
    """Of one batch of slices, by whoever holds the refresh's lock."""

    def __init__(
        self,
        database: Database,
        settings: SpendSettings,
        freshness: Freshness,
        batch: Sequence[Outdated],
        *,
        by_sink: bool,
    ) -> None:
        self._database, self._settings, self._by_sink = database, settings, by_sink
        self._terms, self._as_of = settings.terms.hash, freshness.as_of
        self._version = max(time.time_ns(), freshness.as_of + 1)
        self._marks: dict[Slice, tuple[int, datetime]] = {
            Slice(each.project, each.day): (each.marks, freshness.checked_at) for each in batch
        }
        self._with_exports = {Slice(each.project, each.day) for each in batch if each.has_exports}
        self._projects = sorted({each.project for each in batch})

    def run(self) -> None:
        """Blocks; raises DatabaseError."""
        slices = list(self._marks)
        while slices:
            # 1. Name the version, so that it is deleted if this goes no further.
            self._record(slices, is_published=False)
            # 2. Add up the executions. One that has grown into a slice brings its other days with it.
            self._run("executions", slices=slices)
            slices = self._unsplit()
        # 3. Work out the rest.
        together(self._savings, self._usage, self._problems)
        # 4. Publish all of it with one insert.
        self._record(list(self._marks), is_published=True)

    def _record(self, slices: Sequence[Slice], *, is_published: bool) -> None:
        common = (self._terms, self._version, self._by_sink, is_published)
        self._database.insert("stored_slices", _SLICE_COLUMNS, [(*s, *self._marks[s], *common) for s in slices])

    def _unsplit(self) -> list[Slice]:
        """They keep the marks that they had, which at worst causes another rebuild."""
        rows = self._database.query(sql("unsplit"), self._parameters())
        found = {Slice(row["project"], row["day"]): (row["marks"], row["read_at"]) for row in rows}
        self._with_exports |= {Slice(row["project"], row["day"]) for row in rows if row["has_exports"]}
        slices = [each for each in found if each not in self._marks]
        self._marks = found | self._marks
        return slices

    def _usage(self) -> None:
        self._run("live_usage")
        for project, days in _runs(self._with_exports):
            self._run("export_usage", project=project, days=days, since=days[0], until=days[-1])
        self._run("labels")

    def _problems(self) -> None:
        self._run("problems")
        self._run("runs")

    def _savings(self) -> None:
        """Planning these statements takes longer than running most of them, so each runs only where it may find any."""
        rows = self._database.query(sql("activity"), self._parameters())
        activity = {key: row for row in rows if (key := Slice(row["project"], row["day"])) in self._marks}
        jobs = [self._replays, *self._findings(activity)] if activity else []
        if any(row["may_have_burns"] for row in activity.values()):
            jobs.append(partial(self._run, "burns"))
        together(*jobs)
        self._run("savings", signals=list(KINDS), netted=list(NETTED))

    def _replays(self) -> None:
        from wastewatch.analysis.refresh.replays import store_replays

        if store_replays(self._database, self._settings, list(self._marks), self._version):
            self._run("replay_labels")

    def _findings(self, activity: Mapping[Slice, Row]) -> Iterator[Callable[[], None]]:
        for kind in KINDS.values():
            limits = getattr(self._settings.signals, kind.name)
            for project, days in _runs({key for key, row in activity.items() if kind.may_fire(row, limits)}):
                parameters = view_parameters(kind, self._settings, project, Period(days[0], days[-1]))
                yield partial(kind.store, self._database, parameters, days, self._version)

    def _run(self, name: str, **parameters: object) -> None:
        for statement in split_statements(sql(name)):
            self._database.command(statement, self._parameters() | parameters)

    def _parameters(self) -> dict[str, Any]:
        signals, (since, until) = self._settings.signals, Period().parameters().values()
        before = {Slice(project, max(day - timedelta(days=1), since)) for project, day in self._marks}
        return {
            "version": self._version,
            "slices": list(self._marks),
            "days_before": sorted(before - self._marks.keys()),
            "history": str(Scope(self._terms, self._as_of, self._projects, since, until, self._version)),
            "built": str(Scope(self._terms, 0, self._projects, since, until, self._version)),
            "since": since,
            "until": until,
            "leading": LEADING,
            "service_tag": signals.service_tag,
            "short_tokens": signals.short_interaction_cost.input_tokens,
        }


def _runs(slices: set[Slice]) -> list[tuple[str, list[date]]]:
    """Each project's days in order, divided where reading the days between would cost more than another statement."""
    runs: list[tuple[str, list[date]]] = []
    for project, day in sorted(slices):
        if runs and runs[-1][0] == project and (day - runs[-1][1][-1]).days <= _LONGEST_GAP_DAYS:
            runs[-1][1].append(day)
        else:
            runs.append((project, [day]))
    return runs
