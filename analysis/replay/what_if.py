"""What some calls would have cost under the changes that a person asks about."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from datetime import date
from decimal import Decimal

import msgspec
import numpy as np

from wastewatch.analysis.replay import sql
from wastewatch.analysis.replay.blocks import Block, read_blocks
from wastewatch.analysis.replay.scenarios import COMPACTIONS
from wastewatch.analysis.signals.settings import SpendSettings
from wastewatch.analysis.tag import Tag
from wastewatch.pricing.replay.calls import Flags, Floats
from wastewatch.pricing.replay.change import Change, savings, to_usd, with_ends
from wastewatch.pricing.replay.changes.compact_at import CompactAt
from wastewatch.schemas.money import dollars
from wastewatch.schemas.phrases import counted, listed
from wastewatch.schemas.times import to_datetime
from wastewatch.sinks.clickhouse.database import Database
from wastewatch.sinks.clickhouse.period import Period

_FIXED_WORK = "The work stays the same: the same steps, growth and pauses. A miss that no change prevents stays a miss."
_MOST_MODELS = 100


class Amounts(msgspec.Struct, kw_only=True):
    cost_usd: Decimal
    saving_usd: Decimal
    """Negative if the changes cost more."""
    low_usd: Decimal
    high_usd: Decimal


class ServiceAmounts(Amounts, kw_only=True):
    service: str


class NotReplayed(msgspec.Struct):
    reason: str
    calls: int = 0
    cost_usd: Decimal = Decimal(0)
    models: list[str] = []

    def __str__(self) -> str:
        calls = counted(self.calls, "call") if self.calls else "Calls"
        models = f" to {listed(self.models)}" if self.models else ""
        return f"{calls}{models}{f', worth {dollars(self.cost_usd)}' if self.cost_usd else ''}: {self.reason}."


class LimitCost(msgspec.Struct):
    tokens: int | None
    """None for no limit but today's."""
    cost_usd: Decimal


class WhatIf(Amounts, kw_only=True):
    project: str
    since: date | None
    until: date | None
    """As in a report."""
    tag: str | None
    calls: int
    changes: list[str]
    services: list[ServiceAmounts]
    assumptions: list[str]
    not_replayed: list[NotReplayed]
    """These are in `cost_usd` as they were billed."""
    compaction: list[LimitCost]
    """The cost at each limit that some thread passes, with the other changes made. Empty if none does."""
    remarks: list[str] = []

    @property
    def span(self) -> str:
        """The range in a sentence, if there is one."""
        ends = (f"{dollars(abs(usd))} {'less' if usd >= 0 else 'more'}" for usd in (self.low_usd, self.high_usd))
        return "Other assumptions give from {} to {}.".format(*ends) if self.low_usd != self.high_usd else ""

    @property
    def verdict(self) -> str:
        """In a sentence."""
        if not self.saving_usd:
            return f"The cost stays at {dollars(self.cost_usd)}."
        change = f"{dollars(abs(self.saving_usd))} {'less' if self.saving_usd > 0 else 'more'}"
        share = f" ({abs(self.saving_usd) / self.cost_usd:.0%})" if self.cost_usd else ""
        then = dollars(self.cost_usd - self.saving_usd)
        return f"It would have cost {then} in place of {dollars(self.cost_usd)}: {change}{share}."


def what_if(
    database: Database,
    settings: SpendSettings,
    projects: Sequence[str],
    period: Period,
    tag: Tag | None,
    changes: Sequence[Change],
    *,
    exports_in: str = "",
) -> WhatIf:
    """Blocks, and stores nothing. Exports are those of the only project, or else of `exports_in`."""
    tally = _Tally(changes)
    for block in read_blocks(database, settings, projects, period, tag=tag):
        tally.add(block)
    key, value = tag or ("", "")
    parameters = {"project": exports_in or projects[0], "tag_key": key, "tag_value": value, **period.parameters()}
    for row in database.query(sql("exported"), parameters | {"service_tag": settings.signals.service_tag}):
        tally.by_service[row["service"]][0] += row["usd"]
        tally.skip("a usage export has only their sums", row["calls"], row["usd"], [])
    services = [ServiceAmounts(service=name, **_amounts(sums)) for name, sums in tally.by_service.items()]
    cost, *saved = sum(tally.by_service.values(), np.zeros(1 + len(tally.variants)))
    limits = [LimitCost(limit.tokens, to_usd(cost - usd)) for limit, usd in zip(tally.limits, saved[4:], strict=True)]
    limits = [limit for limit in limits if (limit.tokens or 0) < tally.largest]
    days = [to_datetime(at).date() for at in tally.times]
    return WhatIf(
        project=", ".join(projects),
        since=period.since or min(days, default=None),
        until=period.until or max(days, default=None),
        tag=str(tag) if tag else None,
        calls=tally.calls,
        changes=[change.title for change in changes],
        services=sorted(services, key=lambda each: (-each.saving_usd, -each.cost_usd, each.service)),
        assumptions=[_FIXED_WORK, *(sentence for change in changes for sentence in change.assumptions)],
        not_replayed=list(tally.skipped.values()),
        remarks=[f"This applies to no call: {change.title}." for change in tally.idle if tally.calls],
        compaction=[*limits, LimitCost(None, to_usd(cost - saved[3]))] if limits else [],
        **_amounts(np.array([cost, *saved])),
    )


class _Tally:
    def __init__(self, changes: Sequence[Change]) -> None:
        self.changes, self.idle = changes, list(changes)
        others = [change for change in changes if not isinstance(change, CompactAt)]
        asked = [change for change in changes if isinstance(change, CompactAt)]
        self.limits = sorted({*COMPACTIONS, *asked}, key=lambda limit: limit.tokens)
        self.variants = [*with_ends(changes), others, *([*others, limit] for limit in self.limits)]
        self.by_service = defaultdict[str, Floats](lambda: np.zeros(1 + len(self.variants)))
        """The cost, and each variant's saving."""
        self.skipped: dict[str, NotReplayed] = {}
        self.calls, self.largest, self.times = 0, 0.0, list[float]()

    def add(self, block: Block) -> None:
        calls, counts = block.calls, block.column("counts")
        if not counts.any():
            return
        names, service = block.names("service")
        columns = [
            np.bincount(service, usd * counts, len(names)) for usd in (calls.usd, *savings(calls, self.variants))
        ]
        for place in np.unique(service[counts]):
            self.by_service[names[place]] += [column[place] for column in columns]
        at = block.column("at")[counts]
        self.calls, self.times = self.calls + len(at), [*self.times, at.min(), at.max()]
        self.largest = max(self.largest, (calls.size * (calls.continues & counts)).max())
        self.idle = [change for change in self.idle if not (change.touches(calls) & counts).any()]
        left = counts
        for reason, flags in self._reasons(block):
            if (skipped := flags & left).any():
                models = [calls.tariffs.rows[place].model for place in np.unique(calls.tariff[skipped])]
                self.skip(reason, int(skipped.sum()), calls.usd[skipped].sum(), models)
                left = left & ~flags

    def skip(self, reason: str, calls: int, usd: float, models: Iterable[str]) -> None:
        found = self.skipped.setdefault(reason, NotReplayed(reason))
        found.calls, found.cost_usd = found.calls + calls, found.cost_usd + to_usd(usd)
        found.models = sorted({*found.models, *models})[:_MOST_MODELS]

    def _reasons(self, block: Block) -> Iterable[tuple[str, Flags]]:
        calls = block.calls
        yield "they have no price", block.column("is_unpriced")
        no_tokens = (calls.usd > 0) & (calls.input_scale == 0) & (calls.output_scale == 0)
        yield "only their provider's own figure for their cost is known", no_tokens
        for change in self.changes:
            yield from change.skips(calls).items()


def _amounts(sums: Floats) -> dict[str, Decimal]:
    cost, saved = sums[0], sums[1:4]
    usd = map(to_usd, (cost, saved[0], saved.min(), saved.max()))
    return dict(zip(("cost_usd", "saving_usd", "low_usd", "high_usd"), usd, strict=True))
