"""Raising the signals across executions as they happen.

Each round refreshes the last two days, so that an outage need not wait for the refresh's own pace. Urgent signals are
then asked where they have found something. The others are asked when a project has new calls, as often as their cost
allows.
"""

import threading
import time
from collections.abc import Iterable
from dataclasses import replace
from datetime import datetime, timedelta
from typing import NamedTuple

from wastewatch.analysis.problems.store import read_statuses
from wastewatch.analysis.refresh import sql
from wastewatch.analysis.refresh.rounds import refresh
from wastewatch.analysis.signals.kinds import KINDS
from wastewatch.analysis.signals.paging import audiences_of, cause_of
from wastewatch.analysis.signals.publisher import Alert, publish
from wastewatch.analysis.signals.queries import find_all, severity_of
from wastewatch.analysis.signals.settings import SpendSettings
from wastewatch.analysis.signals.signal import Row, SignalFinding, SignalKind
from wastewatch.analysis.sums import Sums, list_projects
from wastewatch.runtime.kafka.admin import ensure_topics
from wastewatch.runtime.periodic import run_periodically
from wastewatch.schemas.detection import Detection, Severity
from wastewatch.schemas.outages import OUTAGE_GAP_SECONDS
from wastewatch.sinks.clickhouse.database import Database
from wastewatch.sinks.clickhouse.period import Period

_URGENT = timedelta(seconds=OUTAGE_GAP_SECONDS)
"""An urgent signal fires for this long after its last call."""
_WORKER_SECONDS = 3
"""Calls are stored a little before the worker's detections, which tell whether a signal is only a loop's symptom."""
_COMPARED_DAYS = 14
_REST_FOR_EACH_SECOND = 100
"""A signal that is not urgent takes at most a hundredth of the time, for each project."""


class _Asked(NamedTuple):
    at: datetime
    seconds: float
    calls: int


def run_live_signals(settings: SpendSettings, stop: threading.Event, database: Database) -> None:
    """A round now and after each pause, until `stop` is set. An outage is logged and tried again."""
    if not settings.signals.publish:
        return
    ensure_topics(settings)
    signals = LiveSignals(settings, database, stop, _WORKER_SECONDS)
    run_periodically("raise the signals across executions", signals.round, settings.signals.live_seconds, stop)


class LiveSignals:
    def __init__(
        self, settings: SpendSettings, database: Database, stop: threading.Event | None = None, patience: float = 0
    ) -> None:
        self._settings = settings
        self._database = database
        self._stop = stop or threading.Event()
        self._asked: dict[tuple[str, str], _Asked] = {}
        self._patience, self._judged_at = patience, 0.0

    def round(self, now: datetime) -> list[Detection]:
        """Publishes what has started to fire. Blocks; raises WastewatchError."""
        now = now.replace(microsecond=0)
        period, terms = Period.last(2, now.date()), self._settings.terms
        freshness = refresh(self._database, self._settings, period=period, sink_stop=self._stop)
        self._judged_at = time.monotonic() + self._patience
        sums = Sums(self._database, terms, freshness, list_projects(self._database), period)
        projects = sums.query(sql("recent"), {"recent": now - _URGENT})
        pairs = [(kind, project) for project in projects for kind in KINDS.values()]
        self._asked = {key: self._asked[key] for key in map(_key, pairs) if key in self._asked}
        published = []
        for kind, project in pairs:
            if kind.is_urgent and kind.name in (*project["found"], *project["firing"]) and not self._stop.is_set():
                published += self._ask(kind, project, sums, now)

        # Those that have waited longest go first, and none may keep the next round waiting.
        due = [pair for pair in pairs if not pair[0].is_urgent and self._is_due(*pair, now)]
        due.sort(key=lambda pair: asked.at.timestamp() if (asked := self._asked.get(_key(pair))) else 0)
        deadline = time.monotonic() + self._settings.signals.live_seconds
        for kind, project in due:
            published += self._ask(kind, project, sums, now)
            if self._stop.is_set() or time.monotonic() > deadline:
                break
        return published

    def _is_due(self, kind: SignalKind, project: Row, now: datetime) -> bool:
        asked = self._asked.get(_key((kind, project)))
        if asked is None:
            return bool(project["calls"] or kind.name in project["firing"])
        rested = (now - asked.at).total_seconds()
        has_news = project["calls"] != asked.calls
        return rested >= self._settings.signals.interval_seconds or (
            has_news and rested >= _REST_FOR_EACH_SECOND * asked.seconds
        )

    def _ask(self, kind: SignalKind, project: Row, sums: Sums, now: datetime) -> list[Detection]:
        settings = self._settings
        sums = replace(sums, projects=[project["project"]])
        if not kind.is_urgent:
            # With only some of the days that it compares, a signal would seem to have stopped.
            earlier = Period.last(_COMPARED_DAYS, now.date() - timedelta(days=2))
            sums = replace(
                sums, freshness=refresh(self._database, settings, sums.projects, earlier, sink_stop=self._stop)
            )
        if self._stop.is_set():
            return []
        start = time.monotonic()
        findings = find_all(kind, sums, settings)
        seconds = time.monotonic() - start
        if findings and kind.dollars:
            self._stop.wait(max(self._judged_at - time.monotonic(), 0))
        start = time.monotonic()
        published = self._publish(kind, project, sums, now, findings)
        # Only now, so that the next round does again what has failed.
        seconds += 0 if published else time.monotonic() - start
        self._asked[_key((kind, project))] = _Asked(now, seconds, project["calls"])
        return published

    def _publish(
        self, kind: SignalKind, project: Row, sums: Sums, now: datetime, findings: Iterable[SignalFinding]
    ) -> list[Detection]:
        settings, name = self._settings, project["project"]
        recent = [found for found in findings if not kind.is_urgent or found.last_at >= now - _URGENT]
        if not (recent or kind.name in project["firing"]):
            return []
        statuses = read_statuses(self._database, name).values()
        not_waste = {status.problem for status in statuses if status.state == "not_waste"}
        latest: dict[str, SignalFinding] = {}
        firing: dict[str, Severity] = {}
        for found in sorted(recent, key=lambda finding: finding.last_at):
            severity = severity_of(kind, found, settings)
            if found.signature in not_waste or settings.is_muted(name, found.signature, found.tags):
                if not kind.symptoms(found.evidence):
                    continue
                severity, found.note = "info", f"{found.note} Not paged: it is muted."
            elif severity != "info" and (cause := cause_of(kind, found, sums, settings, not_waste)):
                severity, found.note = "info", f"{found.note} Not paged: it is a symptom of {cause}."
                found.evidence["symptom_of"] = cause
            latest[found.signature], firing[found.signature] = found, severity

        def describe(signature: str) -> Alert:
            found = latest[signature]
            facts = {
                "first_at": found.first_at.isoformat(),
                "last_at": found.last_at.isoformat(),
                "advice": found.advice,
                "dollars_are": kind.dollars,
            }
            reach = {"symptoms": kind.symptoms(found.evidence), "audiences": audiences_of(kind, found, sums, settings)}
            # A table by service has no bound, and a message to Kafka has.
            evidence = {key: value for key, value in found.evidence.items() if not isinstance(value, dict)}
            evidence |= facts | {key: value for key, value in reach.items() if value}
            return Alert(found.note, kind.action, found.usd, evidence, found.tags)

        outlived = {
            status.problem: status.seen_until
            for status in statuses
            if status.by_hand and status.problem in latest and status.regresses(latest[status.problem].last_at)
        }
        renews = any(kind.symptoms(found.evidence) for found in latest.values())
        return publish(settings, self._database, name, now, [kind.name], firing, describe, outlived, renews=renews)


def _key(pair: tuple[SignalKind, Row]) -> tuple[str, str]:
    return pair[0].name, pair[1]["project"]
