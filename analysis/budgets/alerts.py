"""Publishing a detection when a budget is nearly spent, when it is spent, and when that no longer holds.

Its id is that of the budget, the value, the period and the limit. So whichever sink publishes it, and however often,
on-call hears once of each severity. An id that has ended is never used again: a threshold that is reached anew, say
after a limit was raised and lowered, gets the next id, which is a hash of the one before.
"""

import threading
from collections import defaultdict
from contextlib import closing
from datetime import UTC, datetime, timedelta
from decimal import Decimal

from msgspec.structs import replace

from wastewatch.analysis.budgets import sql
from wastewatch.analysis.budgets.settings import BudgetSettings
from wastewatch.analysis.budgets.use import WARNING_SHARE, Use, measure_budgets
from wastewatch.analysis.signals.publisher import send_detections
from wastewatch.analysis.totals import to_detection
from wastewatch.runtime.kafka.admin import ensure_topics
from wastewatch.runtime.kafka.deletions import project_hash
from wastewatch.runtime.kafka.problem_feed import ProblemFeed
from wastewatch.runtime.periodic import run_periodically
from wastewatch.schemas.detection import SEVERITY_RANK, Detection
from wastewatch.schemas.hashes import digest
from wastewatch.schemas.money import dollars, known_dollars
from wastewatch.schemas.problem import BUDGET, BUDGET_LEASE_SECONDS
from wastewatch.sinks.clickhouse.database import Database

ROUND_SECONDS = 2
_RENEWAL = timedelta(seconds=BUDGET_LEASE_SECONDS / 3)
_REREADING = timedelta(seconds=10)
_STORING = timedelta(hours=1)
"""How long an ending is remembered whose opening may still be on its way to storage."""


def run_budgets(settings: BudgetSettings, stop: threading.Event, database: Database) -> None:
    """Blocks until `stop` is set. An outage is logged and tried again."""
    ensure_topics(settings)
    run_periodically("check the budgets", BudgetAlerts(settings, database).round, ROUND_SECONDS, stop)


def recent_blocks(database: Database, project: str) -> list[Detection]:
    """For guards that ask the server. Blocks."""
    rows = database.query(sql("blocks"), {"project": project, "seconds": BUDGET_LEASE_SECONDS})
    return [to_detection(row) for row in rows]


def end_alerts(settings: BudgetSettings, database: Database, project: str) -> None:
    """Lifts the blocks of a project that is about to be deleted. Blocks; raises WastewatchError."""
    own = [found for found in _stored_alerts(database).values() if found.project == project]
    send_detections(settings, [_ending(found, datetime.now(UTC)) for found in own])


class BudgetAlerts:
    def __init__(self, settings: BudgetSettings, database: Database) -> None:
        self._settings, self._database = settings, database
        self._standing: dict[str, Detection] = {}
        self._ended: dict[str, Detection] = {}
        """By this process, and perhaps not stored yet."""
        self._read_at: datetime | None = None
        self._published: set[str] = set()
        """By this process. Kafka may have forgotten the others."""

    def round(self, now: datetime) -> list[Detection]:
        """Returns what it has published. Blocks; raises WastewatchError."""
        if self._read_at is None or now - self._read_at >= _REREADING:
            self._read_told(now)
            self._read_at = now
        revision = int(now.timestamp() * 1000)
        uses = (use for use in measure_budgets(self._settings, self._database, now) if use.share >= WARNING_SHARE)
        standing: defaultdict[str, list[Detection]] = defaultdict(list)
        for each in self._standing.values():
            standing[_subject(each)].append(each)
        current: dict[str, Detection] = {}
        news, opening = [], []
        for subject, found in {_subject(each): each for each in (_detection(use, revision) for use in uses)}.items():
            # Of several that sinks have opened, each keeps the same one.
            before = min(standing[subject], key=lambda each: (_starts_over(found, each), each.id), default=None)
            if before is None or _starts_over(found, before):
                # Nobody has to hear that spend has fallen.
                opening.append(replace(found, change="updated") if before and not found.blocks else found)
            elif changed := self._news(replace(found, id=before.id), before):
                news.append(changed)
            else:
                current[before.id] = before
        news += self._with_unused_ids(opening, now)
        current |= {found.id: found for found in news}
        gone = [found for found in self._standing.values() if found.id not in current]
        ended = [_ending(found, now) for found in self._undeleted(gone)]
        send_detections(self._settings, news + ended)
        self._standing = current
        self._published = (self._published | {found.id for found in news}) & current.keys()
        self._ended |= {found.id: found for found in ended}
        return news + ended

    def _with_unused_ids(self, opening: list[Detection], now: datetime) -> list[Detection]:
        if not opening:
            return []
        scope = {"projects": sorted({found.project for found in opening}), "now": now.timestamp()}
        used = {*self._standing, *self._ended, *(row["id"] for row in self._database.query(sql("ended_alerts"), scope))}
        for found in opening:
            while found.id in used:
                found.id = digest(found.id, 32)
        return opening

    def _read_told(self, now: datetime) -> None:
        """Not only at the start: what another sink published just before it died is stored some time later."""
        stored = _stored_alerts(self._database)
        self._ended = {
            name: found for name, found in self._ended.items() if name in stored or now - found.updated_at < _STORING
        }
        for name, found in stored.items():
            known = self._standing.get(name) or self._ended.get(name)
            if known is None or _precedence(found) > _precedence(known):
                self._standing[name] = found

    def _undeleted(self, alerts: list[Detection]) -> list[Detection]:
        """An ending would store a deleted project's names and amounts again."""
        stored = _stored_alerts(self._database) if alerts else {}
        if all(found.id in stored for found in alerts):
            return alerts
        with closing(ProblemFeed(self._settings)) as feed:
            deleted_at = feed.deletions
        return [
            found
            for found in alerts
            if found.id in stored or found.opened_at.timestamp() > deleted_at.get(project_hash(found.project), 0)
        ]

    def _news(self, found: Detection, before: Detection) -> Detection | None:
        found = replace(found, opened_at=before.opened_at)
        if before.severity == "warning" and found.severity == "critical":
            return replace(found, change="escalated")
        is_lapsing = found.id not in self._published or found.updated_at - before.updated_at >= _RENEWAL
        if found.blocks != before.blocks or (found.blocks and is_lapsing):
            return replace(found, change="updated")
        return None


def _subject(found: Detection) -> str:
    """The same for all alerts about one limit in one period."""
    ends_at, limit = (float(found.evidence[key]) for key in ("ends_at", "limit_usd"))
    return repr([found.project, found.signature, sorted(found.tags.items()), ends_at, limit])


def _starts_over(found: Detection, before: Detection) -> bool:
    """A detection is told once of each severity, and its severity never falls.

    So it takes a new one to tell of a block on what was spent already, or to be spent again after an undone import.
    """
    return before.severity == "critical" and (found.severity == "warning" or (found.blocks and not before.blocks))


def _stored_alerts(database: Database) -> dict[str, Detection]:
    return {row["id"]: to_detection(row) for row in database.query(sql("standing_alerts"))}


def _ending(found: Detection, now: datetime) -> Detection:
    evidence, revision = found.evidence | {"has_ended": True}, int(now.timestamp() * 1000)
    return replace(found, revision=revision, updated_at=now, blocks=False, change="updated", evidence=evidence)


def _precedence(found: Detection) -> tuple[int, int]:
    """As in storage, where an ending replaces only what was no more severe."""
    return SEVERITY_RANK[found.severity], found.revision


def _detection(use: Use, revision: int) -> Detection:
    budget, (start, end), is_spent = use.budget, use.times, use.share >= 1
    whose = use.name or f"Project {use.project}"
    note = f"{whose} has spent {known_dollars(*use.spent)} of its {dollars(budget.usd)} for the {budget.period}."
    if runs_out := use.runs_out:
        note += f" At this pace it runs out on {runs_out:%Y-%m-%d} at {runs_out:%H:%M} UTC."
    if budget.block:
        note += f" Guards refuse its calls {f'until {end:%Y-%m-%d} (UTC)' if is_spent else 'once it is spent'}."
    return Detection(
        id=digest(f"{use.project}/{use.problem}/{start.date()}/{budget.usd.normalize()}", 32),
        revision=revision,
        project=use.project,
        execution_id=None,
        tags=use.tags,
        rule=BUDGET,
        signature=use.problem,
        severity="critical" if is_spent else "warning",
        note=note,
        confidence=1.0,
        suggested_action="cut_spend_or_raise_the_budget",
        evidence={
            "spent_usd": float(use.spent.usd),
            "limit_usd": float(budget.usd),
            "period": budget.period,
            "ends_at": end.timestamp(),
            "advice": "See what is spending it. Raise the limit on the Budgets page if the spend is wanted.",
            "dollars_are": "",
        },
        opened_at=use.now,
        updated_at=use.now,
        estimated_burn=Decimal(0),
        wasted_usd=Decimal(0),
        blocks=is_spent and budget.block,
    )
