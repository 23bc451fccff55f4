"""An outage and its retry storms have one state. The notifier and the pages both work it out from this."""

from collections.abc import Mapping
from datetime import datetime
from typing import Any, NamedTuple

from msgspec.structs import replace

from wastewatch.schemas.problem import ProblemChange, ProblemKey, Statuses

OUTAGE, STORM = "provider_errors", "retry_storm"
"""A signal, and the rule whose problems are its symptoms."""
OUTAGE_GAP_SECONDS = 900
"""An outage ends this long after its last failure, so that one with gaps is told once."""
_LEAD_SECONDS = 300
"""The first failures may be too few to count toward the signal."""


class Reach(NamedTuple):
    """The problems that a signal explains, and the event times that it spans."""

    symptoms: list[str]
    first_at: float
    last_at: float

    @classmethod
    def of(cls, evidence: Mapping[str, Any]) -> "Reach | None":
        """None for a detection that explains nothing."""
        try:
            first_at, last_at = (datetime.fromisoformat(evidence[key]).timestamp() for key in ("first_at", "last_at"))
            return cls([str(name)[:600] for name in evidence["symptoms"]], first_at, last_at)
        except (KeyError, TypeError, ValueError):
            return None

    def covers(self, problem: str, at: float) -> bool:
        return problem in self.symptoms and self.first_at - _LEAD_SECONDS <= at <= self.last_at + OUTAGE_GAP_SECONDS


def shared_status(key: ProblemKey, reach: Reach, opened_at: float, statuses: Statuses) -> ProblemChange | None:
    """The signal's status, or in its place what a person has decided about one of its symptoms."""
    own = statuses.get(key)
    has_ended = own and own.is_closed and own.seen_until.timestamp() >= opened_at
    if has_ended or (own and own.state in ("snoozed", "not_waste")):
        return own
    # An older decision was about something else, or has been taken back, and must not hide an outage.
    since = max(reach.first_at, own.changed_at.timestamp() if own and own.by_hand and own.state == "open" else 0)
    decisions = [
        status
        for status in filter(None, (statuses.get((key[0], problem)) for problem in reach.symptoms))
        if status.by_hand and status.state != "open" and status.changed_at.timestamp() >= since
    ]
    if not (decision := max(decisions, key=lambda status: (status.state == "snoozed", status.rank), default=None)):
        return own
    return replace(
        decision,
        problem=key[1],
        number=decision.number + (own.number if own else 0),
        state="snoozed" if decision.state == "snoozed" else "acknowledged",
        # The signal's return may not have been recorded yet.
        regressions=own.regressions + (own.state == "resolved") if own else 0,
        resolved_until=own.resolved_until if own else None,
    )
