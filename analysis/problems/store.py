"""Reading and storing the changes of problems, and listing them. Everything here blocks, and raises DatabaseError."""

from collections.abc import Iterable
from datetime import UTC, datetime, timedelta
from decimal import Decimal

import msgspec

from wastewatch.analysis.problems import sql
from wastewatch.schemas.hashes import digest
from wastewatch.schemas.outages import OUTAGE, Reach, shared_status
from wastewatch.schemas.problem import ProblemChange, ProblemKey, ShownState, State
from wastewatch.sinks.clickhouse.database import Database

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_COLUMNS = (
    *("project", "problem", "number", "by_hand", "id", "state", "changed_us", "seen_until_us", "until_us"),
    *("regressions", "note", "actor"),
)


class Activity(msgspec.Struct):
    """Of a problem that has warned."""

    project: str
    problem: str
    is_signal: bool
    first_at: datetime
    last_at: datetime


def read_statuses(database: Database, project: str = "", since: float = 0) -> dict[ProblemKey, ProblemChange]:
    """Of one project, or of all."""
    rows = database.query(sql("statuses"), {"project": project, "since": max(int(since), 0)})
    return {change.key: change for change in msgspec.convert(rows, list[ProblemChange])}


def not_waste_in(database: Database, project: str) -> set[str]:
    return {status.problem for status in read_statuses(database, project).values() if status.state == "not_waste"}


def read_history(database: Database, project: str, problem: str, most: int = 100) -> list[ProblemChange]:
    """The latest first."""
    rows = database.query(sql("history"), {"project": project, "problem": problem, "limit": most})
    return msgspec.convert(rows, list[ProblemChange])


def read_activity(database: Database, project: str = "", last_seconds: int = 2**40) -> dict[ProblemKey, Activity]:
    rows = database.query(sql("activity"), {"project": project, "seconds": last_seconds})
    return {(each.project, each.problem): each for each in msgspec.convert(rows, list[Activity])}


def read_shared_statuses(database: Database, project: str) -> dict[ProblemKey, ProblemChange]:
    """An outage has the state that it shares with its storms, and so have the storms that last warned during it."""
    statuses = read_statuses(database, project)
    outages = database.query(sql("latest_outages"), {"project": project, "rule": OUTAGE})
    shared, activities = dict(statuses), read_activity(database, project) if outages else {}
    for row in outages:
        reach, key = Reach.of(msgspec.json.decode(row["evidence"])), (project, row["problem"])
        if reach and (status := shared_status(key, reach, row["opened_at"].timestamp(), statuses)):
            shared[key] = status
            for storm in filter(None, (activities.get((project, problem)) for problem in reach.symptoms)):
                own = statuses.get((project, storm.problem))
                is_undecided = not own or own.state in ("open", "regressed")
                if is_undecided and reach.covers(storm.problem, storm.last_at.timestamp()):
                    shared[project, storm.problem] = status
    return shared


def following(
    key: ProblemKey, status: ProblemChange | None, state: State, now: datetime, seen_until: datetime, note: str = ""
) -> ProblemChange:
    """An automatic change that comes after the status."""
    resolves = [status.resolved_until if status else None, seen_until if state == "resolved" else None]
    return ProblemChange(
        project=key[0],
        problem=key[1],
        number=status.number + 1 if status else 1,
        state=state,
        changed_at=now,
        note=note,
        seen_until=seen_until,
        regressions=(status.regressions if status else 0) + (state == "regressed"),
        resolved_until=max(filter(None, resolves), default=None),
    )


def store_changes(database: Database, changes: Iterable[ProblemChange]) -> None:
    """The same change, made twice at once, is one row."""
    rows = [
        (
            *(change.project, change.problem, change.number, change.by_hand),
            digest(f"{change.state}/{change.actor}/{change.note}") if change.by_hand else "",
            change.state,
            *((at - _EPOCH) // timedelta(microseconds=1) for at in _times(change)),
            *(change.regressions, change.note, change.actor),
        )
        for change in changes
    ]
    database.insert("stored_problem_changes", _COLUMNS, rows)


def _times(change: ProblemChange) -> tuple[datetime, datetime, datetime]:
    return change.changed_at, change.seen_until, change.until or _EPOCH


class ListedProblem(msgspec.Struct):
    problem: str
    state: ShownState = "open"
    changed_at: datetime | None = None
    until: datetime | None = None
    note: str = ""
    actor: str = ""
    first_warned_at: datetime | None = None
    last_warned_at: datetime | None = None
    executions: int = 0
    wasted_usd: Decimal = Decimal(0)
    signatures: list[str] = []


def list_problems(database: Database, project: str) -> list[ListedProblem]:
    """Those that have warned or been decided on, with their stored states. Blocks."""
    statuses, activities = read_statuses(database, project), read_activity(database, project)
    totals = {row["problem"]: row for row in database.query(sql("totals"), {"project": project})}
    problems = []
    for key in statuses | activities:
        listed = ListedProblem(key[1])
        if status := statuses.get(key):
            listed.state, listed.changed_at = status.state, status.changed_at
            listed.until, listed.note, listed.actor = status.until, status.note, status.actor
        if activity := activities.get(key):
            listed.first_warned_at, listed.last_warned_at = activity.first_at, activity.last_at
        if total := totals.get(listed.problem):
            listed.executions, listed.wasted_usd = total["executions"], total["wasted_usd"]
            listed.signatures = total["signatures"]
        problems.append(listed)
    return problems
