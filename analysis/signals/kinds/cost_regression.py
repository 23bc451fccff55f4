import math
from collections import Counter
from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import Any

from pydantic import Field

from wastewatch.analysis.signals.signal import Row, SignalKind
from wastewatch.analysis.sums import Sums
from wastewatch.runtime.settings import Section
from wastewatch.schemas.money import dollars

_LOOKS_BACK_DAYS = 14
_MOVED = 1.15
_CACHE_POINTS = 0.1
_MISSED_TURNS = 5
"""A release that has a small share of the traffic is still in use until it has missed this many executions."""


class Thresholds(Section):
    growth: float = Field(0.4, gt=0, le=1e6, description="Least rise in an execution's usual cost; 0.4 is 40% more.")
    min_executions: int = Field(10, ge=2, le=10**6, description="Executions needed on each side of the comparison.")


class CostRegression(SignalKind):
    """The usual cost of an execution rose, with a release or against the days before. Its dollars are the rise."""

    name = "cost_regression"
    rank = 4
    action = "review_the_change_that_raised_cost"
    quiet = "No service's executions have become much dearer."
    unjudged = "No service has enough priced executions on two days or releases to compare."
    dollars = "more than before"
    threshold = "growth"
    loops_count_by = "executions"
    Thresholds = Thresholds

    def subject(self, row: Row) -> str:
        return f"{row['service']}@{row['release']}" if row["previous_release"] else str(row["service"])

    def value(self, row: Row) -> float:
        return float(row["usual_usd"] / max(row["usual_usd_before"], 1e-9) - 1)

    def can_judge(self, service: Row, limits: Any) -> bool:
        return bool(service["has_days_or_releases"] and service["executions"] >= 2 * limits.min_executions)

    def may_fire(self, day: Row, limits: Any) -> bool:
        """It has nothing of its own to store. It compares the stored executions when a period is asked about."""
        return False

    def read(self, sums: Sums, parameters: Mapping[str, Any]) -> list[Row]:
        return super().read(sums.from_earlier(_LOOKS_BACK_DAYS), parameters)

    def follow_up(self, sums: Sums, parameters: Mapping[str, Any], rows: list[Row]) -> list[Row]:
        services = sorted({row["service"] for row in rows if row["previous_release"]})
        days = sums.query(self._statement("releases"), {**parameters, "services": services}) if services else []
        return [{**row, **_replacement(row, days, parameters)} if row["previous_release"] else row for row in rows]

    def note(self, row: Row) -> str:
        now, before = dollars(row["usual_usd"]), dollars(row["usual_usd_before"])
        execution = f"execution of {row['service']}" if row["service"] else "execution"
        if row["previous_release"]:
            rise = f"With release {row['release'] or '(none)'}, the usual {execution} costs {now}"
            rise += f", against {before} with {row['previous_release']}"
        else:
            rise = (
                f"On {row['first_at']:%Y-%m-%d} the usual {execution} cost {now}, against {before} in the days before"
            )
        note = f"{rise}: {', and '.join(_moves(row)) or 'the same usage has a higher price'}."
        if "replaced_by" in row:
            note += f" Release {row['replaced_by']} has replaced it, at {dollars(row['usual_usd_now'])}."
        return note

    def advice(self, row: Row) -> str:
        if row.get("is_over"):
            return f"Nothing needs to change: the rise is over with release {row['replaced_by']}."
        if "replaced_by" in row:
            return (
                f"The rise has stayed with release {row['replaced_by']}. Compare its prompts, tools and models with "
                "those before the rise, and undo what was not meant."
            )
        if row["previous_release"]:
            return "Read what that release changed in prompts, tools or models. Roll it back if it was not meant."
        return "Look at what changed that day: a deploy, a prompt, or the inputs."


def _replacement(rise: Row, days: Sequence[Row], limits: Mapping[str, Any]) -> Row:
    """What runs in the release's place and what that costs, or nothing while it is in use. `days` are latest first."""
    others = [day for day in days if day["service"] == rise["service"] and day["release"] != rise["release"]]
    later = [(day, count) for day in others if (count := _began_after(day, rise["last_at"]))]
    since = sum(count for _, count in later)
    beside = sum(_began_after(day, rise["first_at"]) for day in others) - since
    if since < max(limits["min_executions"], _MISSED_TURNS * beside / rise["executions"]):
        return {}
    # Today's cost is that of the latest executions, which may be of several small releases.
    latest, log_usd = Counter[str](), 0.0
    for day, _ in later:
        if latest.total() < limits["min_executions"]:
            latest[day["release"]] += day["executions"]
            log_usd += day["log_usd"]
    release, usd = max(latest, key=latest.__getitem__), math.exp(log_usd / latest.total())
    is_over = usd < rise["usual_usd_before"] * (1 + limits["growth"])
    return {"replaced_by": release or "(none)", "usual_usd_now": usd, "is_over": is_over}


def _began_after(day: Row, at: datetime) -> float:
    """How many of a release's executions of one day, were they evenly spread."""
    if not day["first_at"] <= at < day["last_at"]:
        return float(day["executions"] if at < day["first_at"] else 0)
    return float(day["executions"] * (day["last_at"] - at) / (day["last_at"] - day["first_at"]))


def _moves(row: Row) -> list[str]:
    moves = []
    if row["model"] != row["model_before"]:
        moves.append(f"the model went from {row['model_before']} to {row['model']}")
    if row["calls"] >= _MOVED * row["calls_before"]:
        moves.append(f"its calls went from {row['calls_before']:,.1f} to {row['calls']:,.1f}")
    for side in ("input", "output"):
        now, before = row[f"{side}_tokens"], row[f"{side}_tokens_before"]
        if now and now >= _MOVED * before:
            moves.append(f"the {side} of a call went from {before:,.0f} to {now:,.0f} tokens")
    if row["cached_share"] <= row["cached_share_before"] - _CACHE_POINTS:
        moves.append(
            f"the cached share of input fell from {row['cached_share_before']:.0%} to {row['cached_share']:.0%}"
        )
    return moves
