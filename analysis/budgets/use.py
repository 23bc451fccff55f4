"""How much of a budget is used, at what pace, and when it will run out, without adding up a whole month each time."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from typing import NamedTuple

from wastewatch.analysis.budgets import sql
from wastewatch.analysis.budgets.settings import Budget, BudgetSettings
from wastewatch.analysis.budgets.store import InForce, in_force, stored_budgets
from wastewatch.schemas.problem import BUDGET
from wastewatch.sinks.clickhouse.database import Database

WARNING_SHARE = Decimal("0.8")
_SHORTEST_PACE = timedelta(hours=1)


class Spent(NamedTuple):
    usd: Decimal = Decimal(0)
    has_unpriced: bool = False


@dataclass(frozen=True)
class Use:
    """Of one budget, or of one value of its `per` tag, in the present period."""

    project: str
    budget: Budget
    tags: dict[str, str]
    spent: Spent
    now: datetime

    @property
    def name(self) -> str:
        """Whose spend it is."""
        return ", ".join(f"{tag}={value}" for tag, value in sorted(self.tags.items()))

    @property
    def problem(self) -> str:
        return ":".join(filter(None, [BUDGET, self.budget.period, self.name.replace(", ", ",")]))

    @property
    def share(self) -> Decimal:
        return self.spent.usd / self.budget.usd

    @property
    def times(self) -> tuple[datetime, datetime]:
        """The period's start and end."""
        first, following = self.budget.days(self.now.date())
        return datetime.combine(first, time(), UTC), datetime.combine(following, time(), UTC)

    @property
    def usd_per_day(self) -> float:
        """The mean of the period so far."""
        return float(self.spent.usd) * (timedelta(days=1) / max(self.now - self.times[0], _SHORTEST_PACE))

    @property
    def runs_out(self) -> datetime | None:
        """At that pace. None if it is spent, or lasts until the period ends."""
        days_left = (self.times[1] - self.now) / timedelta(days=1)
        left = float(self.budget.usd - self.spent.usd)
        if not 0 < left < self.usd_per_day * days_left:
            return None
        return self.now + timedelta(days=left / self.usd_per_day)


def read_spent(database: Database, found: InForce, since: date, until: date) -> dict[str, Spent]:
    """By the value of the `per` tag, or under the empty name. Blocks."""
    budget = found.budget
    scope = {"per": budget.per or "", "names": list(budget.tags), "values": list(budget.tags.values())}
    rows = database.query(sql("spent"), scope | {"project": found.project, "since": since, "until": until})
    return {row["value"]: Spent(row["usd"], row["has_unpriced"]) for row in rows}


def uses_of(
    found: InForce, parts: Iterable[Mapping[str, Spent]], beside: Sequence[InForce], now: datetime
) -> list[Use]:
    """From the parts of its spend, the most used first. A value with its own budget `beside` it is left out."""
    budget = found.budget
    totals = {} if budget.per else {"": Spent()}
    for part in parts:
        for value, spent in part.items():
            known = totals.get(value, Spent())
            totals[value] = Spent(known.usd + spent.usd, known.has_unpriced or spent.has_unpriced)
    own = [other.budget.tags for other in beside if not other.budget.per and other.budget.period == budget.period]
    uses = [
        Use(found.project, budget, budget.tags | ({budget.per: value} if budget.per else {}), spent, now)
        for value, spent in totals.items()
    ]
    return sorted((use for use in uses if not (budget.per and use.tags in own)), key=lambda u: (-u.share, u.name))


def read_uses(database: Database, budgets: Sequence[InForce], now: datetime) -> list[list[Use]]:
    """For each of one project's budgets. Blocks."""
    today = now.date()
    return [
        uses_of(each, [read_spent(database, each, each.budget.days(today)[0], today)], budgets, now) for each in budgets
    ]


class _Sum(NamedTuple):
    stamp: int
    spent: dict[str, Spent]


class BudgetMeter:
    """For one thread. It adds up today and the days before apart, each only when its rows have changed."""

    def __init__(self, settings: BudgetSettings, database: Database) -> None:
        self._settings, self._database = settings, database
        self._sums: dict[tuple[str, str, date, date], _Sum] = {}

    def measure(self, now: datetime) -> list[Use]:
        """Blocks; raises DatabaseError."""
        stored, today = stored_budgets(self._database), now.date()
        known, self._sums = self._sums, {}
        if not (budgets := [*self._settings.budgets, *stored]):
            return []
        since = min(budget.days(today)[0] for budget in budgets)
        stamps = {row["project"]: row for row in self._database.query(sql("stamps"), {"since": since, "today": today})}

        def spent(found: InForce, first: date, last: date, stamp: int) -> dict[str, Spent]:
            key = (found.project, found.budget.id, first, last)
            kept = known.get(key)
            if not kept or kept.stamp != stamp:
                kept = _Sum(stamp, read_spent(self._database, found, first, last) if stamp and first <= last else {})
            self._sums[key] = kept
            return kept.spent

        uses = []
        for project in sorted({*stamps, *(budget.project for budget in budgets if budget.project)}):
            own, stamp = in_force(self._settings, stored, project), stamps.get(project, {"today": 0, "earlier": 0})
            for found in own:
                earlier = spent(found, found.budget.days(today)[0], today - timedelta(days=1), stamp["earlier"])
                uses += uses_of(found, [earlier, spent(found, today, today, stamp["today"])], own, now)
        return uses
