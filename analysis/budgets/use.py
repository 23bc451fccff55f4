"""How much of a budget is used, at what pace, and when it will run out."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, time, timedelta
from decimal import Decimal
from typing import NamedTuple

from wastewatch.analysis.budgets import sql
from wastewatch.analysis.budgets.settings import Budget, BudgetSettings
from wastewatch.analysis.budgets.store import InForce, in_force, stored_budgets
from wastewatch.analysis.sums import Sums, read_freshness
from wastewatch.schemas.problem import BUDGET
from wastewatch.sinks.clickhouse.database import Database
from wastewatch.sinks.clickhouse.period import Period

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
        whose = ",".join(f"{tag}={value}" for tag, value in sorted(self.tags.items()))
        return ":".join(filter(None, [BUDGET, self.budget.period, whose]))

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


def read_spent(sums: Sums, budget: Budget) -> list[dict[str, Spent]]:
    """In parts, each by the value of the `per` tag or under the empty name. Blocks.

    A budget cannot wait for the refresh, so the days whose sums are outdated are added up from their calls.
    """
    outdated = [s.day for s in sums.freshness.outdated if s.project == sums.project and sums.period.has(s.day)]
    scope = {
        "per": budget.per or "",
        "names": list(budget.tags),
        "values": list(budget.tags.values()),
        "outdated": outdated,
    }
    if budget.tags:
        is_one_tag = len(budget.tags) == 1 and not budget.per
        scope["label"] = "=".join(*budget.tags.items()) if is_one_tag else "*"
    parts = [sums.query(sql("summed_spend"), scope)]
    if outdated:
        parts.append(sums.during(Period(min(outdated), max(outdated))).query(sql("unsummed_spend"), scope))
    return [{row["value"]: Spent(row["usd"], row["has_unpriced"]) for row in rows} for rows in parts]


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


def read_uses(sums: Sums, budgets: Sequence[InForce], now: datetime) -> list[list[Use]]:
    """For each of one project's budgets. Blocks."""
    periods = [Period(each.budget.days(now.date())[0], now.date()) for each in budgets]
    return [
        uses_of(each, read_spent(sums.during(period), each.budget), budgets, now)
        for each, period in zip(budgets, periods, strict=True)
    ]


def measure_budgets(settings: BudgetSettings, database: Database, now: datetime) -> list[Use]:
    """Of every project. Blocks; raises DatabaseError."""
    stored = stored_budgets(database)
    if not (budgets := [*settings.budgets, *stored]):
        return []
    projects = {budget.project for budget in budgets if budget.project}
    if not all(budget.project for budget in budgets):
        since = min(budget.days(now.date())[0] for budget in budgets)
        projects |= {row["project"] for row in database.query(sql("spenders"), {"since": since, "until": now.date()})}
    terms = settings.terms
    freshness = read_freshness(database, terms)
    return [
        use
        for project in sorted(projects)
        for some in read_uses(Sums(database, terms, freshness, [project]), in_force(settings, stored, project), now)
        for use in some
    ]
