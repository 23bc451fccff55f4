"""Who said that a problem is fixed, and for which service that holds. Times are seconds since 1970."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from datetime import datetime
from typing import Literal

import msgspec

from wastewatch.analysis.replay.scenarios import NETTED
from wastewatch.analysis.savings import sql
from wastewatch.analysis.savings.counting import Counting, Hours, Key, Replays
from wastewatch.analysis.savings.input import newest_call, read_services
from wastewatch.analysis.savings.pace import MOST_WEEKS, WEEK
from wastewatch.analysis.sums import Sums
from wastewatch.sinks.clickhouse.database import Database
from wastewatch.sinks.clickhouse.period import Period

_COLUMNS = (
    "project",
    "problem",
    "service",
    "changed_us",
    "seen_until_us",
    "stopped_us",
    "fixed_us",
    "is_withdrawn",
    "note",
    "actor",
)


class Resolve(msgspec.Struct):
    problem: str
    service: str | None
    """None for the whole problem."""
    changed_at: float
    seen_until: float
    """Later waste is a relapse."""
    fixed_at: float = 0
    """0 unless a person gave the time."""
    by_hand: bool = True
    is_withdrawn: bool = False


def store_resolve(database: Database, project: str, resolve: Resolve, stopped_at: float, note: str, actor: str) -> None:
    """Of one service. Blocks."""
    times = (round(at * 1e6) for at in (resolve.changed_at, resolve.seen_until, stopped_at, resolve.fixed_at))
    row = (project, resolve.problem, resolve.service, *times, resolve.is_withdrawn, note, actor)
    database.insert("stored_fixes", _COLUMNS, [row])


class ServiceDecision(msgspec.Struct):
    """A resolve for one service, or the taking back of one."""

    service: str
    state: Literal["resolved", "open"]
    changed_at: datetime
    fixed_at: datetime | None
    note: str
    actor: str


def read_service_decisions(database: Database, project: str, problem: str) -> list[ServiceDecision]:
    """The latest first. Blocks."""
    rows = database.query(sql("service_decisions"), {"project": project, "problem": problem})
    return msgspec.convert(rows, list[ServiceDecision])


def read_resolves(database: Database, project: str, *, automatic: bool) -> dict[str, list[Resolve]]:
    """By problem, the oldest first. Blocks."""
    found = defaultdict(list)
    for row in database.query(sql("resolves"), {"project": project, "automatic": automatic}):
        found[row["problem"]].append(Resolve(**row))
    return dict(found)


def resolved_hours(sums: Sums, resolved: Iterable[str], problems: Sequence[str]) -> tuple[Hours, float]:
    """All that some of the resolved problems have ever cost, and the time of the newest call. Blocks."""
    history = sums.during(Period()).for_tag(None)
    if not problems or not (services := read_services(history)):
        return {}, 0
    shares = Replays.read(history).net_shares() if NETTED.keys() & set(problems) else {}
    return Counting(list(resolved), shares).hours(history, problems), newest_call(services, sums).timestamp()


def standing(resolves: Sequence[Resolve], key: Key, hours: Hours) -> list[Resolve]:
    """Those that concern the service and were not taken back. One that is surely about it has its name."""
    own, kept = hours[key], list[Resolve]()
    for resolve in resolves:
        before = [hour for hour in own if hour.first_at <= resolve.seen_until]
        if resolve.service not in (None, key[1]) or not before:
            continue
        if resolve.is_withdrawn:
            # A fix that a relapse has ended keeps what it had saved.
            kept = [each for each in kept if each.seen_until < before[-1].last_at]
            continue
        since = before[-1].last_at - MOST_WEEKS * WEEK
        others = (hour for other, some in hours.items() if other[0] == key[0] and other != key for hour in some)
        is_alone = resolve.by_hand and not any(since <= hour.first_at <= resolve.seen_until for hour in others)
        kept.append(msgspec.structs.replace(resolve, service=key[1]) if is_alone else resolve)
    return kept
