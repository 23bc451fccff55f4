"""A detection while its execution runs: what it has burned and claimed, and what was last published."""

from decimal import Decimal
from typing import Any

import msgspec

from wastewatch.schemas.detection import CallBurn, Change, Claim, Severity
from wastewatch.schemas.money import dollars
from wastewatch.schemas.times import to_datetime
from wastewatch.streams.engine.ledger import ZERO, Burn, Ledger, LedgerEntry, OlderBurn, UnpricedBurn

_RECALLED_CALLS = 64


class DetectionState(msgspec.Struct, omit_defaults=True, gc=False):
    place: int
    """Among the execution's detections."""
    rule: str
    subject: str
    opened_at: float
    updated_at: float = 0.0
    revision: int = 0
    signature: str = ""
    severity: Severity = "info"
    excuse: str = ""
    confidence: float = 0.0
    action: str = ""
    evidence: dict[str, Any] = {}
    blocks: bool = False

    burn: Decimal = ZERO
    burned: dict[int, Decimal] = {}
    """The latest calls in `burn`, so that naming one again adds nothing."""
    forgotten: int = 0
    backlog: dict[int, Decimal] = {}
    """What it will claim on becoming a warning. Key 0 is the sum over calls that the ledger no longer names."""
    backlog_total: Decimal = ZERO
    wasted: Decimal = ZERO

    claims: dict[str, Decimal] = {}
    """Not yet published."""
    published_revision: int = 0
    published_severity: Severity | None = None
    published_burn: Decimal = ZERO

    problem: str = ""
    burns: dict[str, CallBurn] = {}
    """Not yet published."""

    pending: dict[str, Decimal] = {}
    """Calls that have left the ledger with dollars in the backlog. Not yet published."""
    pending_total: Decimal = ZERO
    """The sum over all such calls, published or not, until it is claimed."""
    older_since: float | None = None
    """When the calls too old to name begin, if a rule has said."""

    unpriced: UnpricedBurn = msgspec.field(default_factory=UnpricedBurn)

    def add_burn(self, burn: Burn, claimable: bool) -> None:
        number, amount = burn
        if number <= self.forgotten or amount <= 0:
            return
        if (more := amount - self.burned.get(number, ZERO)) > 0:
            self.burned[number] = amount
            self.burn += more
        if claimable and (more := amount - self.backlog.get(number, ZERO)) > 0:
            self.backlog[number] = amount
            self.backlog_total += more

    def add_older_burn(self, older: OlderBurn, claimable: bool) -> None:
        self.burn += older.cost
        if claimable:
            self.backlog_total += older.cost
            self.pending_total += older.unclaimed
            self.older_since = self.older_since or older.since

    def why_too_small(self, least: Decimal, tokens_per_usd: int) -> str:
        """Empty if what it would claim is worth a warning."""
        if self.backlog_total + self.unpriced.stand_in(tokens_per_usd) >= least:
            return ""
        if self.unpriced.tokens:
            return f"too little is avoidable, judged by {self.unpriced.tokens:,} tokens that have no price"
        return f"the avoidable cost is under {dollars(least)}"

    def listed_claims(self) -> list[Claim]:
        since = to_datetime(self.older_since) if self.older_since else None
        return [Claim(event_id, usd, None if event_id else since) for event_id, usd in self.claims.items()]

    def note_leaving(self, call: LedgerEntry) -> None:
        """The ledger is about to forget the call, so storage is told where a later warning's dollars would lie."""
        if call.number in self.backlog and (usd := call.unclaimed(self.backlog.pop(call.number))) > 0:
            self.pending[call.event_id] = usd
            self.pending_total += usd

    def forget_old_calls(self, ledger: Ledger) -> None:
        if len(self.burned) > 2 * _RECALLED_CALLS:
            self.forgotten = sorted(self.burned)[-_RECALLED_CALLS - 1]
            self.burned = {number: amount for number, amount in self.burned.items() if number > self.forgotten}
        if ledger.older.number and (old := [number for number in self.backlog if number <= ledger.older.number]):
            self.backlog[0] = sum((self.backlog.pop(number) for number in old), ZERO)

    def claim_backlog(self, ledger: Ledger) -> None:
        for number, amount in self.backlog.items():
            self._note_gain(*ledger.claim(self.place, number, amount))
        if self.pending_total:
            self._note_gain(ledger.older, ledger.claim_older(self.place, self.pending_total))
        self.backlog, self.pending_total = {}, ZERO

    def _note_gain(self, entry: LedgerEntry, gain: Decimal) -> None:
        if gain and entry.held:
            self.wasted += gain
            self.claims[entry.event_id] = entry.held[self.place]

    @property
    def calls_to_list(self) -> int:
        return len(self.claims) + len(self.burns) + len(self.pending)

    @property
    def unpublished(self) -> bool:
        return self.revision > self.published_revision

    @property
    def change(self) -> Change:
        if self.published_severity is None:
            return "opened"
        return "updated" if self.severity == self.published_severity else "escalated"

    @property
    def due(self) -> bool:
        """Whether it has opened, escalated or doubled its burn since it was last published."""
        return self.severity != self.published_severity or 0 < self.burn >= 2 * self.published_burn
