"""Today's and this month's dollars by project, service, team and model, in a bounded number of series. It blocks."""

import threading
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace
from datetime import date
from decimal import Decimal
from typing import Any, NamedTuple

from wastewatch.analysis.report import sql
from wastewatch.analysis.report.models import read_model_names
from wastewatch.analysis.report.shares import by_project
from wastewatch.analysis.savings.avoidable import divide_savings
from wastewatch.analysis.signals.settings import SpendSettings
from wastewatch.analysis.sums import Sums
from wastewatch.schemas.visible import visible
from wastewatch.sinks.clickhouse.period import Period

MAX_PROJECTS = 100
MAX_VALUES = 100
"""Of each dimension, in all projects together."""
DIMENSIONS = ("service", "team", "model")
OTHER, UNTAGGED = "/other", "/untagged"
"""No project can have these names."""


class Series(NamedTuple):
    amount: str
    """`spent`, `wasted` or `avoidable`."""
    dimension: str
    """One of `DIMENSIONS`, or `project`, which has no value."""
    project: str
    value: str
    period: str


Dollars = dict[Series, Decimal]


class Gauges:
    """Both periods name what costs most in the month, so that a series does not come and go with the days."""

    def __init__(self, sums: Sums, today: date) -> None:
        self._periods = {
            "day": sums.during(Period(today, today)),
            "month": sums.during(Period(today.replace(day=1), today)),
        }
        month, models = self._periods["month"], read_model_names(sums)
        self._in_use = [share.name for share in by_project(month)]
        self._projects = set(list(dict.fromkeys([*self._in_use, *sums.projects]))[:MAX_PROJECTS])
        self._naming: dict[str, Any] = {"stored": list(models), "listed": list(models.values()), "other": OTHER}
        named = replace(month, projects=sorted(self._projects))
        costliest = named.query(sql("costliest_values"), self._naming | {"limit": MAX_VALUES})
        self._naming["named"] = [f"{row['dimension']}/{row['project']}/{row['value']}" for row in costliest]
        self._always = [*costliest, *({"dimension": "project", "project": name, "value": ""} for name in sums.projects)]

    def spent_and_wasted(self) -> Dollars:
        dollars = self._zeros("spent", "wasted")
        for period, sums in self._periods.items():
            for row in sums.query(sql("divided_spend"), self._naming):
                for amount in "spent", "wasted":
                    dollars[self._series(amount, row, period)] += row[amount]
                    # What has no team is the whole, less all the teams.
                    if sign := {"project": 1, "team": -1}.get(row["dimension"]):
                        no_team = row | {"dimension": "team", "value": ""}
                        dollars[self._series(amount, no_team, period)] += sign * row[amount]
        return dollars

    def avoidable(self, settings: SpendSettings, stop: threading.Event) -> Dollars:
        """Each project has a savings list of its own, so this takes several statements for each. Empty once stopped."""
        dollars = self._zeros("avoidable")
        for project in self._in_use:
            if stop.is_set():
                return {}
            for period, everything in self._periods.items():
                sums = replace(everything, projects=[project])
                for row in divide_savings(sums, settings, "divided", **self._naming):
                    dollars[self._series("avoidable", row | {"project": project}, period)] += row["avoidable"]
        return dollars

    def _zeros(self, *amounts: str) -> defaultdict[Series, Decimal]:
        series = (
            self._series(amount, row, period) for amount in amounts for row in self._always for period in self._periods
        )
        return defaultdict(Decimal, dict.fromkeys(series, Decimal(0)))

    def _series(self, amount: str, row: Mapping[str, Any], period: str) -> Series:
        """Names that read the same share one."""
        project = visible(row["project"]) if row["project"] in self._projects else ""
        value = "" if row["dimension"] == "project" else visible(row["value"]) or UNTAGGED
        return Series(amount, row["dimension"], project or OTHER, value, period)
