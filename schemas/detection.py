"""The detection: what a rule or spend signal found. `detection.avsc` documents every field."""

from datetime import datetime
from decimal import Decimal
from typing import Any, Literal

import msgspec

Severity = Literal["info", "warning", "critical"]
Change = Literal["opened", "escalated", "updated"]
SEVERITY_RANK: dict[str, int] = {"info": 0, "warning": 1, "critical": 2}


class Share(msgspec.Struct, omit_defaults=True, frozen=True, gc=False):
    """Part of a call at any prices: so much of each part of its price, added up and held within its cost."""

    cost: float = 0.0
    input: float = 0.0
    above_lighter: float = 0.0
    unread_tokens: int = 0
    written_tokens: int = 0
    written_1h_tokens: int = 0
    is_taken: bool = False


class Claim(msgspec.Struct, omit_defaults=True):
    event_id: str
    usd: Decimal
    since: datetime | None = None
    shares: tuple[Share, ...] = ()


class CallBurn(msgspec.Struct, omit_defaults=True, gc=False):
    event_id: str
    timestamp: datetime
    usd: Decimal
    saving_usd: Decimal
    share: Share | None = None
    has_fix: bool = False


class Detection(msgspec.Struct, kw_only=True):
    id: str
    revision: int
    project: str
    execution_id: str | None
    tags: dict[str, str] = {}
    rule: str
    signature: str
    severity: Severity
    note: str
    confidence: float
    suggested_action: str
    evidence: dict[str, Any]
    opened_at: datetime
    updated_at: datetime
    estimated_burn: Decimal
    wasted_usd: Decimal
    blocks: bool = False
    change: Change = "opened"
    claims: list[Claim] = []
    problem: str = ""
    burns: list[CallBurn] = []
    pending_claims: list[Claim] = []
    former_executions: list[str] = []

    def __post_init__(self) -> None:
        self.problem = self.problem or self.signature

    def as_result(self) -> dict[str, Any]:
        """The fields that `scan` and `demo` print: all but those that describe one message."""
        fields = msgspec.structs.asdict(self)
        del fields["change"], fields["claims"], fields["burns"], fields["pending_claims"], fields["former_executions"]
        return fields
