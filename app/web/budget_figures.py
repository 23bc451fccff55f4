"""What the server tells guards and Prometheus about budgets. Guards ask often, so their answer is kept for a moment."""

import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, datetime

from prometheus_client.core import GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from wastewatch.analysis.budgets.alerts import recent_blocks
from wastewatch.analysis.budgets.use import Use, measure_budgets
from wastewatch.schemas.detection import Detection
from wastewatch.schemas.errors import WastewatchError
from wastewatch.settings import Settings
from wastewatch.sinks.clickhouse.database import Database

MAX_BUDGET_SERIES = 200
_KEPT_SECONDS = 1


class BudgetFigures(Collector):
    """Safe in any thread. Its methods block."""

    def __init__(self, settings: Settings, database: Database) -> None:
        self._settings, self._database = settings, database
        self._blocks: dict[str, list[Detection]] = {}
        self._kept_until = 0.0

    def blocks(self, project: str) -> list[Detection]:
        if time.monotonic() > self._kept_until:
            self._blocks, self._kept_until = {}, time.monotonic() + _KEPT_SECONDS
        kept = self._blocks
        if project not in kept:
            kept[project] = recent_blocks(self._database, project)
        return kept[project]

    def collect(self) -> Iterator[Metric]:
        """A series for each budget, never for each value of its tag. None while the database is away."""
        budgets: defaultdict[tuple[str, str, str], list[Use]] = defaultdict(list)
        with suppress(WastewatchError):
            for use in measure_budgets(self._settings, self._database, datetime.now(UTC)):
                budgets[use.project, use.budget.scope, use.budget.period].append(use)
        labels = ["project", "budget", "period"]
        used = GaugeMetricFamily(
            "wastewatch_budget_used_ratio",
            "Spend over the limit. With `per`, that of the highest value.",
            labels=labels,
        )
        spent = GaugeMetricFamily("wastewatch_budgets_spent", "How many of a budget's values are spent.", labels=labels)
        for key, uses in sorted(budgets.items(), key=lambda item: -item[1][0].share)[:MAX_BUDGET_SERIES]:
            used.add_metric(key, float(uses[0].share))
            spent.add_metric(key, sum(use.share >= 1 for use in uses))
        yield from (used, spent)
