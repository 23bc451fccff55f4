from typing import Any

from pydantic import Field

from wastewatch.analysis.signals.signal import Row, SignalKind
from wastewatch.runtime.settings import Section
from wastewatch.schemas.phrases import counted, duration, listed

_RESTART_SECONDS = 120


class Thresholds(Section):
    min_executions: int = Field(2, ge=2, le=100, description="Executions that must have made one request.")
    lookback_days: int = Field(8, ge=1, le=366, description="A request repeats one that is at most this much older.")


class RepeatedRequest(SignalKind):
    """The same successful request in several executions. Its dollars are those after the first answer."""

    name = "repeated_request"
    rank = 1
    action = "store_the_answer_or_stop_the_rerun"
    quiet = "No request was paid for in several executions."
    unjudged = "No call says which request it made, so repeats cannot be told."
    dollars = "spent on repeats"
    threshold = "min_executions"
    is_saving = True
    loops_count_by = "usd"
    Thresholds = Thresholds

    def value(self, row: Row) -> float:
        return float(row["executions"] + 1)

    def can_judge(self, service: Row, limits: Any) -> bool:
        return bool(service["has_requests"])

    def may_fire(self, day: Row, limits: Any) -> bool:
        return bool(day["requests"])

    def note(self, row: Row) -> str:
        requests = "The same request" if row["requests"] == 1 else f"The same {row['requests']:,} requests"
        sent = f"to {listed(row['models'])} {'was' if row['requests'] == 1 else 'were'} paid for again"
        gap = duration(max(row["usual_gap_seconds"], 1))
        pace = f"about every {gap.removeprefix('1 ')}" if _is_regular(row) else f"usually {gap} after the time before"
        return f"{requests} {sent} in {counted(row['executions'], 'execution')}, {pace}."

    def advice(self, row: Row) -> str:
        if _is_regular(row) and row["usual_gap_seconds"] < _RESTART_SECONDS:
            return (
                "This looks like a crash loop, or a queue that redelivers. Find what fails after the call, "
                "save the answer before that step, and restart with a backoff."
            )
        if _is_regular(row):
            return (
                "This looks like a scheduled job whose input has not changed. Keep a hash of the last input, "
                "and skip the run or reuse its answer while the hash is the same."
            )
        return (
            "Keep each answer under a hash of its request and reuse it. If a queue feeds this, look for redeliveries."
        )


def _is_regular(row: Row) -> bool:
    return bool(row["calls"] >= 3 * row["requests"] and row["short_gap_seconds"] >= row["usual_gap_seconds"] / 3)
