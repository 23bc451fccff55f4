"""A detection while its execution runs: what it has burned and claimed, and what was last published."""

from collections.abc import Mapping, Sequence
from decimal import Decimal
from typing import Any

import msgspec

from wastewatch.schemas.detection import CallBurn, Change, Claim, Severity, Share
from wastewatch.schemas.money import dollars
from wastewatch.schemas.times import to_datetime
from wastewatch.streams.engine.ledger import ZERO, Burn, Ledger, LedgerEntry, OlderBurn, UnpricedBurn, covers, shares_of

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

    backlog_shares: dict[int, Share] = {}
    """Of the calls in `backlog` whose dollars do not tell their share."""
    shares: dict[str, tuple[Share, ...]] = {}
    """Of the calls in `claims` and `pending`."""
    claims_older_calls: bool = False
    """Whether the backlog has calls too old to name, even if they have no cost."""

    def add_burn(self, calls: Sequence[Burn], shares: Mapping[int, Share] | None, claimable: bool) -> None:
        for number, amount in calls:
            if number <= self.forgotten:
                continue
            if amount > (before := self.burned.get(number, ZERO)):
                self.burned[number] = amount
                self.burn += amount - before
            if not claimable:
                continue
            if amount > (before := self.backlog.setdefault(number, ZERO)):
                self.backlog[number] = amount
                self.backlog_total += amount - before
            part = shares.get(number) if shares else Share(-float(amount)) if amount < ZERO else None
            if part and not ((earlier := self.backlog_shares.get(number)) and covers(earlier, part)):
                self.backlog_shares[number] = part

    def add_older_burn(self, older: OlderBurn, claimable: bool) -> None:
        self.burn += older.cost
        if claimable:
            self.backlog_total += older.cost
            self.pending_total += older.unclaimed
            self.older_since = self.older_since or older.since
            self.claims_older_calls = True

    def why_too_small(self, least: Decimal, tokens_per_usd: int) -> str:
        """Empty if what it would claim is worth a warning."""
        if self.backlog_total + self.unpriced.stand_in(tokens_per_usd) >= least:
            return ""
        if self.unpriced.tokens:
            return f"the burn is too small, judged by {self.unpriced.tokens:,} tokens that have no price"
        return f"the burn is under {dollars(least)}"

    def listed_claims(self) -> list[Claim]:
        since = to_datetime(self.older_since) if self.older_since else None
        return [Claim(id_, usd, None if id_ else since, self.shares.get(id_, ())) for id_, usd in self.claims.items()]

    def listed_pending_claims(self) -> list[Claim]:
        return [Claim(event_id, usd, None, self.shares.get(event_id, ())) for event_id, usd in self.pending.items()]

    def note_published(self) -> None:
        self.claims, self.burns, self.pending, self.shares = {}, {}, {}, {}
        self.published_revision, self.published_severity, self.published_burn = self.revision, self.severity, self.burn

    def note_leaving(self, call: LedgerEntry) -> None:
        """The ledger is about to forget the call, so storage is told where a later warning's dollars would lie."""
        if (amount := self.backlog.pop(call.number, None)) is None:
            return
        usd, part = max(call.unclaimed(amount), ZERO), self.backlog_shares.pop(call.number, None)
        turns = None if call.is_plain(part) else call.turns_with(self.place, amount, part)
        if usd or turns:
            self.pending[call.event_id] = usd
            self.shares[call.event_id] = shares_of(self.place, turns) if turns else call.as_shares(usd)
            self.pending_total += usd

    def forget_old_calls(self, ledger: Ledger) -> None:
        if len(self.burned) > 2 * _RECALLED_CALLS:
            self.forgotten = sorted(self.burned)[-_RECALLED_CALLS - 1]
            self.burned = {number: amount for number, amount in self.burned.items() if number > self.forgotten}
        if ledger.older.number and (old := [number for number in self.backlog if number <= ledger.older.number]):
            self.backlog[0] = sum((self.backlog.pop(number) for number in old), ZERO)
            for number in old:
                self.backlog_shares.pop(number, None)

    def claim_backlog(self, ledger: Ledger) -> None:
        for number, amount in self.backlog.items():
            entry, part = ledger.entry(number), self.backlog_shares.get(number)
            is_plain = entry.is_plain(part)
            turns = None if is_plain or entry is ledger.older else entry.turns_with(self.place, amount, part)
            gain = ledger.claim(self.place, entry, amount)
            if gain or turns:
                held, turns = self._note_gain(entry, gain), turns or entry.turns
                if entry.event_id:
                    entry.turns = turns
                    self.shares[entry.event_id] = shares_of(self.place, turns) if turns else entry.as_shares(held)
        if self.pending_total and (gain := ledger.claim_older(self.place, self.pending_total)):
            self._note_gain(ledger.older, gain)
        elif self.claims_older_calls:
            self._note_gain(ledger.older, ZERO)
        self.backlog, self.backlog_shares, self.pending_total, self.claims_older_calls = {}, {}, ZERO, False

    def _note_gain(self, entry: LedgerEntry, gain: Decimal) -> Decimal:
        """Returns all that it holds of the call."""
        self.wasted += gain
        held = self.claims[entry.event_id] = entry.held.get(self.place, ZERO) if entry.held else ZERO
        return held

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
