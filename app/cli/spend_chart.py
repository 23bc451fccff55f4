"""Spend over time, as bars in the terminal."""

from collections.abc import Sequence
from datetime import timedelta
from decimal import Decimal

from rich.table import Table
from rich.text import Text

from wastewatch.analysis.spend.report import DaySpend
from wastewatch.cli.terminal import new_table, out
from wastewatch.schemas.money import known_dollars

_MAX_BARS = 45
_BAR_WIDTH = 48
_LABEL_CHARS = {"Day": 10, "Month": 7, "Year": 4}
_EIGHTHS = " ▏▎▍▌▋▊▉"


def spend_chart(days: Sequence[DaySpend]) -> Table:
    """A bar for each day, or for each week, month or year of a long period. Those without usage are shown too."""
    first, last = days[0].day, days[-1].day
    calendar = [first + timedelta(days=n) for n in range((last - first).days + 1)]
    for unit in ("Day", "Week", "Month", "Year"):
        labels = {
            day: str(day - timedelta(days=day.weekday())) if unit == "Week" else str(day)[: _LABEL_CHARS[unit]]
            for day in calendar
        }
        costs = dict.fromkeys(labels.values(), Decimal(0))
        if len(costs) <= _MAX_BARS:
            break
    for day in days:
        costs[labels[day.day]] += day.cost_usd
    unpriced = {labels[day.day] for day in days if day.has_unpriced}

    table = new_table("Week of" if unit == "Week" else unit, "Cost>", "", title=f"Spend by {unit.lower()}")
    highest, width = max(costs.values()), max(8, min(_BAR_WIDTH, out.width - 32))
    for label, cost in costs.items():
        table.add_row(
            label,
            known_dollars(cost, label in unpriced),
            Text(_bar(float(cost / highest) * width) if cost else "", style="cyan"),
        )
    return table


def _bar(cells: float) -> str:
    if not out.encoding.startswith("utf"):
        return "#" * max(1, round(cells))
    whole, part = divmod(max(1, round(cells * 8)), 8)
    return ("█" * whole + _EIGHTHS[part]).rstrip()
