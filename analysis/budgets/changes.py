"""Setting, changing and removing a budget, so that nobody overwrites what they have not seen."""

from dataclasses import dataclass
from typing import NamedTuple

from wastewatch.analysis.budgets.settings import Budget, BudgetSettings
from wastewatch.analysis.budgets.store import Change, InForce, in_force, read_changes, store_budget, stored_budgets
from wastewatch.schemas.errors import SettingsError
from wastewatch.schemas.hashes import digest
from wastewatch.sinks.clickhouse.database import Database

MAX_BUDGETS = 100


class ProjectBudgets(NamedTuple):
    in_force: list[InForce]
    changes: list[Change]
    """The latest first."""

    @classmethod
    def read(cls, settings: BudgetSettings, database: Database, project: str) -> "ProjectBudgets":
        """Blocks."""
        return cls(in_force(settings, stored_budgets(database, project), project), read_changes(database, project))

    def named(self, budget_id: str) -> InForce | None:
        return next((each for each in self.in_force if each.budget.id == budget_id), None)

    def last_change(self, budget_id: str) -> Change | None:
        return next((each for each in self.changes if each.budget.id == budget_id), None)

    def replaced_by(self, new: Budget) -> InForce | None:
        """The budget for the same spend, or else one for each value of a tag that would no longer apply to it."""
        wider = (each for each in self.in_force if each.budget.gives_way_to(new))
        return self.named(new.id) or max(wider, key=lambda each: each.budget.block, default=None)

    def revision(self, found: InForce | None) -> str:
        """What a form says that it was drawn from. It also changes with the settings."""
        if found is None:
            return ""
        budget, change = found.budget, self.last_change(found.budget.id)
        return digest(f"{budget.id}/{change.version if change else 0}/{budget.usd.normalize()}/{budget.block}", 12)


@dataclass
class UnseenBudgetError(Exception):
    """Nothing was changed, because what is in force is not what the person saw."""

    wanted: Budget
    present: InForce | None


def set_budget(settings: BudgetSettings, database: Database, wanted: Budget, seen: str, actor: str) -> None:
    """`seen` is the revision of what it is meant to replace, or empty. Asking for what holds already does nothing.

    Blocks; raises UnseenBudgetError and SettingsError.
    """
    with database.lock("budgets"):
        budgets = ProjectBudgets.read(settings, database, wanted.project or "")
        same, present = budgets.named(wanted.id), budgets.replaced_by(wanted)
        if same and (same.budget.usd, same.budget.block) == (wanted.usd, wanted.block):
            return
        if seen != budgets.revision(present):
            raise UnseenBudgetError(wanted, present)
        if not same and sum(each.is_stored for each in budgets.in_force) >= MAX_BUDGETS:
            raise SettingsError(
                f"a project may have {MAX_BUDGETS} budgets. One budget for each value of a tag counts as one"
            )
        store_budget(database, wanted, actor)


def remove_budget(settings: BudgetSettings, database: Database, budget: Budget, seen: str, actor: str) -> None:
    """Removing one that is gone does nothing. Blocks; raises UnseenBudgetError."""
    with database.lock("budgets"):
        budgets = ProjectBudgets.read(settings, database, budget.project or "")
        present = budgets.named(budget.id)
        if present and present.is_stored:
            if seen != budgets.revision(present):
                raise UnseenBudgetError(budget, present)
            store_budget(database, present.budget, actor, remove=True)
