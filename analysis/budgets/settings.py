"""What a budget is."""

import json
from datetime import date, timedelta
from decimal import Decimal
from typing import Annotated, Any, Literal, Self

from pydantic import Field, field_validator, model_validator

from wastewatch.analysis.signals.settings import SpendSettings
from wastewatch.runtime.settings import Section
from wastewatch.schemas.event import MAX_NAME_CHARS, MAX_TAGS, PROJECT_RULE, is_project_name
from wastewatch.schemas.hashes import digest
from wastewatch.schemas.money import PLACES

MAX_TAG_NAME_CHARS = 64
MAX_USD = 10**12
BudgetPeriod = Literal["day", "week", "month"]
TagName = Annotated[str, Field(min_length=1, max_length=MAX_TAG_NAME_CHARS)]


class Budget(Section):
    project: str | None = Field(
        None, pattern=r"^[^/\x00-\x1f]{1,100}$", description="Left out, it applies to every project, each alone."
    )
    per: TagName | None = Field(None, description="One budget for each value of this tag.")
    tags: dict[TagName, Annotated[str, Field(min_length=1, max_length=MAX_NAME_CHARS)]] = Field(
        {}, max_length=MAX_TAGS - 1, description="Only the spend that has these tags."
    )
    usd: Decimal = Field(gt=0, le=MAX_USD, decimal_places=PLACES, description="The limit for each period.")
    period: BudgetPeriod = Field("month", description="In UTC. A week starts on Monday.")
    block: bool = Field(False, description="Whether guards refuse calls once it is spent.")

    @field_validator("period", mode="before")
    @classmethod
    def _any_case(cls, value: Any) -> Any:
        return value.lower() if isinstance(value, str) else value

    @model_validator(mode="after")
    def _per_is_not_fixed(self) -> Self:
        if self.per in self.tags:
            raise ValueError(f"{self.per} is in both per and tags; leave out one of them")
        return self

    @property
    def id(self) -> str:
        """The same for budgets of a project that cover the same spend in the same period."""
        return digest(json.dumps([self.per, sorted(self.tags.items()), self.period]), 12)

    @property
    def scope(self) -> str:
        """What it covers, in words."""
        parts = [f"each {self.per}"] if self.per else []
        parts += [f"{tag}={value}" for tag, value in sorted(self.tags.items())]
        return ", ".join(parts) or "all spend"

    def gives_way_to(self, own: "Budget") -> bool:
        """Whether that is the budget of one value of this one's `per` tag."""
        if not self.per or self.per not in own.tags or own.per or own.period != self.period:
            return False
        return own.tags == self.tags | {self.per: own.tags[self.per]}

    def days(self, today: date) -> tuple[date, date]:
        """The first day of the present period, and the first of the next."""
        if self.period == "month":
            first = today.replace(day=1)
            return first, (first + timedelta(days=31)).replace(day=1)
        first = today - timedelta(days=today.weekday() if self.period == "week" else 0)
        return first, first + timedelta(days=7 if self.period == "week" else 1)


class BudgetSettings(SpendSettings):
    budgets: list[Budget] = Field([], description="Limits on spend. See [budgets](../guides/budgets.md).")

    @field_validator("budgets")
    @classmethod
    def _one_limit_each(cls, budgets: list[Budget]) -> list[Budget]:
        if not all(is_project_name(budget.project) for budget in budgets if budget.project):
            raise ValueError(PROJECT_RULE)
        if len({(budget.project, budget.id) for budget in budgets}) < len(budgets):
            raise ValueError("two budgets cover the same spend in the same period; keep one of them")
        return budgets
