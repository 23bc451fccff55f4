"""What fixes have saved: for each service, the earlier rate of waste over the time and the traffic since."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime
from decimal import Decimal
from typing import Any, NamedTuple

import msgspec

from wastewatch.analysis.problems.store import not_waste_in
from wastewatch.analysis.savings import sql
from wastewatch.analysis.savings.counting import Counting, Hours, Key, Replays
from wastewatch.analysis.savings.pace import MONTH, Pace, Spell, find_pace
from wastewatch.analysis.savings.resolves import Resolve, read_resolves, resolved_hours, standing
from wastewatch.analysis.signals.settings import SpendSettings
from wastewatch.analysis.sums import Sums
from wastewatch.pricing.replay.change import to_usd
from wastewatch.schemas.money import dollars
from wastewatch.schemas.phrases import counted, duration
from wastewatch.schemas.times import to_datetime
from wastewatch.sinks.clickhouse.period import Period

_SKIPS_RUNS = "repeated_request"
"""Its fix removes executions, so their number says nothing about it."""


class Fix(msgspec.Struct, kw_only=True):
    """One period in which a problem that had recurred in a service stayed away."""

    problem: str
    service: str
    fixed_at: datetime
    relapsed_at: datetime | None
    usd_per_month: Decimal
    """What it cost before."""
    saved_usd: Decimal
    basis: str
    """How that was worked out, in words."""

    @property
    def name(self) -> str:
        problem = self.problem.removesuffix(f":{self.service}")
        return f"{problem} in {self.service}" if self.service else problem


class _Respite(NamedTuple):
    key: Key
    pace: Pace
    usd_before: float
    """In the time of `pace`."""
    start: float
    end: float
    relapse: float | None
    leftover_usd: float
    """Wasted after the time that a person gave."""


def find_fixes(sums: Sums, settings: SpendSettings, problem: str = "") -> list[Fix]:
    """Of all time, the largest first. Blocks."""
    history, resolves = sums.during(Period()).for_tag(None), read_resolves(sums.database, sums.project, automatic=True)
    # A muted problem claims nothing, however much it goes on costing.
    muted = not_waste_in(sums.database, sums.project) if resolves else set()
    problems = [
        name
        for name in resolves
        if problem in ("", name) and name not in muted and not settings.is_muted(sums.project, name, {})
    ]
    (hours, newest), now = resolved_hours(sums, resolves, problems), sums.freshness.checked_at.timestamp()
    found = [each for key in sorted(hours) for each in _respites(key, resolves[key[0]], hours, newest, now)]
    if not found:
        return []
    parameters = {
        "service_tag": settings.signals.service_tag,
        "services": sorted({each.key[1] for each in found}),
        "moments": sorted(
            {at for each in found for at in (_before(each), each.pace.occasions[-1].last_at, each.start, each.end)}
        ),
    }
    traffic = defaultdict(list)
    since = to_datetime(max(min(map(_before, found)), 0)).date()
    for row in history.during(Period(since)).query(sql("fix"), parameters):
        traffic[row["service"]].append(row)
    fixes = [_fix(each, traffic[each.key[1]]) for each in found]
    return sorted(fixes, key=lambda fix: -fix.saved_usd)


def waste_by_service(sums: Sums, problem: str) -> dict[str, list[Spell]]:
    """The hours in which the problem has cost anything. Blocks."""
    hours = Counting([problem], Replays.read(sums).net_shares()).hours(sums, [problem])
    return {service: own for (_, service), own in hours.items()}


def _respites(key: Key, resolves: Sequence[Resolve], hours: Hours, newest: float, now: float) -> Iterator[_Respite]:
    """Of several resolves in one quiet time, the surest counts, and of those the latest."""
    own, by_relapse = hours[key], defaultdict(list)
    for resolve in standing(resolves, key, hours):
        later = (max(hour.first_at, resolve.seen_until) for hour in own if hour.last_at > resolve.seen_until)
        by_relapse[next(later, None)].append(resolve)
    free_from = 0.0
    for relapse, some in by_relapse.items():
        resolve = max(reversed(some), key=lambda each: (each.service is not None, each.fixed_at > 0))
        cut = max(resolve.fixed_at or resolve.seen_until, free_from)
        if not (before := [hour for hour in own if hour.first_at <= cut]):
            continue
        start = cut if resolve.fixed_at else min(before[-1].last_at, cut)
        pace, is_sure = find_pace(before, before[-1].last_at), resolve.service is not None
        # Silence alone shows a fix only once the waste is overdue.
        is_overdue = find_pace(before, relapse or newest).pattern == "stopped"
        if pace.pattern != "recurring" or not (is_sure or is_overdue):
            continue
        # A job that was all the traffic leaves no data once it is skipped. Otherwise nothing is known past the data.
        end = relapse - pace.gap if relapse else newest if is_overdue else now
        leftover = sum(hour.usd for hour in own if start < hour.first_at <= resolve.seen_until)
        free_from = relapse or now
        if end > start or not relapse:
            yield _Respite(key, pace, pace.usd_of(before), start, max(end, start), relapse, leftover)


def _before(respite: _Respite) -> float:
    """Its first execution began a little before its first waste."""
    return min(respite.pace.start, respite.pace.occasions[-1].last_at - respite.pace.seconds + respite.pace.gap / 2)


def _fix(respite: _Respite, traffic: Sequence[Mapping[str, Any]]) -> Fix:
    pace, seconds = respite.pace, respite.end - respite.start
    per_month = respite.usd_before * MONTH / pace.seconds
    basis = f"It had cost {dollars(per_month)} a month, and this covers {duration(max(seconds, 1))}."
    at_old_rate = saved = respite.usd_before * seconds / pace.seconds
    if respite.key[0].partition(":")[0] != _SKIPS_RUNS:
        earlier, earlier_usd = _traffic(traffic, _before(respite), pace.occasions[-1].last_at)
        later, later_usd = _traffic(traffic, respite.start, respite.end)
        saved = respite.usd_before * later / max(earlier, 1)
        # More executions count only as far as the useful spend has grown too.
        by_spend = respite.usd_before * later_usd / max(earlier_usd - respite.usd_before, 0.01 * earlier_usd, 1e-9)
        saved = min(saved, max(at_old_rate, by_spend))
        each = dollars(respite.usd_before / max(earlier, 1))
        basis += f" That was {each} for each execution, and {counted(later, 'execution')} ran in that time."
    if respite.leftover_usd:
        basis += f" It still wasted {dollars(respite.leftover_usd)}, which is subtracted."
    return Fix(
        problem=respite.key[0],
        service=respite.key[1],
        fixed_at=to_datetime(respite.start),
        relapsed_at=to_datetime(respite.relapse) if respite.relapse else None,
        usd_per_month=to_usd(per_month),
        saved_usd=to_usd(max(saved - respite.leftover_usd, 0)),
        basis=basis,
    )


def _traffic(hours: Sequence[Mapping[str, Any]], start: float, end: float) -> tuple[int, float]:
    some = [hour for hour in hours if start < hour["first_at"] <= end]
    return sum(hour["executions"] for hour in some), sum(hour["usd"] for hour in some)
