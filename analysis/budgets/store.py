"""The budgets in force: those of the settings, and those that were set on the dashboard. All of it blocks."""

import time
from collections.abc import Iterable
from datetime import datetime
from typing import NamedTuple

from wastewatch.analysis.budgets import sql
from wastewatch.analysis.budgets.settings import Budget, BudgetSettings
from wastewatch.schemas.times import to_datetime
from wastewatch.sinks.clickhouse.database import Database

_COLUMNS = ("project", "id", "number", "version", "actor", "is_removed", "per", "tags", "period", "usd", "block")


class InForce(NamedTuple):
    project: str
    budget: Budget
    is_stored: bool
    """Whether it was set on the dashboard."""
    replaces: Budget | None = None
    """The one from the settings that a stored one stands in for."""


class Change(NamedTuple):
    budget: Budget
    """As the change left it, or as it was when it was removed."""
    number: int
    version: int
    actor: str
    is_removed: bool

    @property
    def changed_at(self) -> datetime:
        return to_datetime(self.version / 10**9)


def read_changes(database: Database, project: str) -> list[Change]:
    """The latest first."""
    changes = []
    for row in database.query(sql("changes"), {"project": project}):
        about = {key: row.pop(key) for key in ("number", "version", "actor", "is_removed")}
        changes.append(Change(Budget.model_validate(row), **about))
    return changes


def stored_budgets(database: Database, project: str = "") -> list[Budget]:
    """Of one project, or of all."""
    return [Budget.model_validate(row) for row in database.query(sql("stored"), {"project": project})]


def in_force(settings: BudgetSettings, stored: Iterable[Budget], project: str) -> list[InForce]:
    """Where several cover the same, a stored one counts first, and then one that names the project."""
    given = {b.id: b for wanted in (None, project) for b in settings.budgets if b.project == wanted}
    found = {name: InForce(project, budget, False) for name, budget in given.items()}
    found |= {b.id: InForce(project, b, True, given.get(b.id)) for b in stored if b.project == project}
    return list(found.values())


def store_budget(database: Database, budget: Budget, actor: str = "", *, remove: bool = False) -> None:
    """It has to name its project. Two changes of one budget have to take turns."""
    earlier = [each for each in read_changes(database, budget.project or "") if each.budget.id == budget.id]
    number = max((each.number for each in earlier), default=0) + 1
    # Another server's clock may be ahead.
    version = max(time.time_ns(), earlier[0].version + 1 if earlier else 0)
    fields = (budget.per or "", budget.tags, budget.period, budget.usd, budget.block)
    database.insert("stored_budgets", _COLUMNS, [(budget.project, budget.id, number, version, actor, remove, *fields)])
