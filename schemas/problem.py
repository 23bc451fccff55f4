"""The states of a problem, and the record of a change to one."""

from collections.abc import Mapping
from datetime import datetime
from typing import Literal

import msgspec

State = Literal["open", "acknowledged", "snoozed", "not_waste", "resolved", "regressed"]
ShownState = State | Literal["muted"]
"""A mute is in the settings, and is never stored."""
BUDGET = "budget"
"""The `rule` of a detection about a budget."""
BUDGET_LEASE_SECONDS = 300
"""A budget's block holds for this long after it was last published, so it lapses when the pipeline is away."""
RATE_DOUBLED = "Its rate doubled."
"""The note of the change that ends a snooze early."""

ProblemKey = tuple[str, str]
"""A project, and a problem."""


class ProblemChange(msgspec.Struct, kw_only=True, frozen=True):
    """The latest one is the problem's status."""

    project: str
    problem: str
    number: int
    """Counts the problem's changes. Of two with one number, a person's counts, and then the later."""
    state: State
    changed_at: datetime
    by_hand: bool = False
    note: str = ""
    seen_until: datetime
    """The event time that the change covers."""
    until: datetime | None = None
    """The end of a snooze."""
    regressions: int = 0
    resolved_until: datetime | None = None
    """The latest event time that a resolve has covered, up to this change."""
    actor: str = ""
    """Who made a change by hand, if that is known."""

    @property
    def key(self) -> ProblemKey:
        return self.project, self.problem

    @property
    def rank(self) -> tuple[int, bool, datetime]:
        return self.number, self.by_hand, self.changed_at

    @property
    def is_closed(self) -> bool:
        return self.state in ("resolved", "not_waste")

    def regresses(self, warned_at: datetime) -> bool:
        """Only a call that was made after the resolve does, however late the news of an earlier one arrives."""
        return self.state == "resolved" and warned_at > max(self.seen_until, self.changed_at)


Statuses = Mapping[ProblemKey, ProblemChange]
