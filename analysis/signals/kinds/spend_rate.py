from typing import Any

from pydantic import Field

from wastewatch.analysis.signals.signal import Row, SignalKind
from wastewatch.runtime.settings import Section
from wastewatch.schemas.money import dollars

_FIRST_DAY_HOURS = 23
"""The view counts a service's day from the hour before its first call."""


class Thresholds(Section):
    factor: float = Field(4.0, gt=1, le=1e6, description="How many times the usual ten minutes must cost.")
    min_usd: float = Field(1.0, ge=0, le=1e9, description="And by how many dollars they must exceed it.")


class SpendRate(SignalKind):
    """The last minutes cost several times what is usual for that service and hour. Its dollars are the excess."""

    name = "spend_rate"
    rank = 5
    action = "find_what_is_spending_now"
    quiet = "No service spent much faster than is usual for the hour."
    unjudged = "No service has more than a day of priced calls, and its first day is not judged."
    dollars = "above the usual"
    threshold = "factor"
    is_urgent = True
    loops_count_by = "usd"
    Thresholds = Thresholds

    def value(self, row: Row) -> float:
        return float(row["ten_minutes_usd"] / max(row["usual_usd"], 1e-9))

    def can_judge(self, service: Row, limits: Any) -> bool:
        return bool(service["hours"] >= _FIRST_DAY_HOURS)

    def note(self, row: Row) -> str:
        return (
            f"At {row['first_at']:%H:%M} UTC on {row['first_at']:%Y-%m-%d}, {row['service'] or 'untagged calls'} spent "
            f"{dollars(row['ten_minutes_usd'])} in ten minutes, where {dollars(row['usual_usd'])} is usual."
        )

    def advice(self, row: Row) -> str:
        return "Open the latest executions. Look for a backfill, a restart loop, a burst of users or a leaked key."

    def may_fire(self, day: Row, limits: Any) -> bool:
        return bool(day["usd"] >= limits.min_usd)
