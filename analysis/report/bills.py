"""Live calls against the bill: each provider's calls beside its own export."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from datetime import date
from decimal import Decimal
from typing import Any, Literal

import msgspec

from wastewatch.analysis.report import sql
from wastewatch.analysis.signals.spend_signals import UsageRow
from wastewatch.analysis.sums import Sums
from wastewatch.schemas.money import dollars, known_dollars
from wastewatch.schemas.phrases import listed


class Exported(msgspec.Struct):
    """All that one provider's exports hold of one day, with the part that live calls account for."""

    day: date
    provider: str
    tokens: int
    cost_usd: Decimal
    billed_usd: Decimal
    has_unpriced: bool
    by_tag: tuple[list[str], list[int], list[Decimal], list[int]]


class Sides(msgspec.Struct, kw_only=True):
    provider: str
    live_cost_usd: Decimal | None
    """None without live calls."""
    export_cost_usd: Decimal | None
    """At our prices. None without an export."""
    export_billed_usd: Decimal | None
    """The bill: the provider's own figure wherever the export has one."""
    difference_usd: Decimal | None
    """The bill less the live calls, with a missing side as 0. None if it cannot be told."""
    missing: Literal["live", "export"] | None
    live_has_unpriced: bool
    export_has_unpriced: bool
    cost_usd: Decimal
    """What counts in the totals: the calls, and what the export has beyond them."""
    billed_usd: Decimal
    has_unpriced: bool

    @property
    def cells(self) -> tuple[str, str, str]:
        """Live, billed and their difference, in words."""
        live, billed, difference = self.live_cost_usd, self.export_billed_usd, self.difference_usd
        return (
            "no live calls" if live is None else known_dollars(live, self.live_has_unpriced),
            "no export" if billed is None else known_dollars(billed, self.export_has_unpriced),
            "unknown" if difference is None else _signed(difference),
        )


class BillDay(Sides, kw_only=True):
    day: date


class BilledTag(msgspec.Struct):
    key: str
    value: str
    billed_usd: Decimal = Decimal(0)
    has_unpriced: bool = False


class Bill(Sides, kw_only=True):
    """Of one provider in the whole period."""

    days: list[BillDay]
    """Those that have either side, the oldest first."""
    on_days_with_both: Sides | None
    tags: list[BilledTag]
    """The whole bill by the export's own tags: by key, and then the costliest first."""

    @property
    def totals(self) -> list[tuple[str, Sides]]:
        """Each with its name. A missing side would otherwise hide how well the two agree."""
        whole: list[tuple[str, Sides]] = [("Period", self)]
        has_gaps = any(day.missing for day in self.days)
        return [*whole, ("Days with both", self.on_days_with_both)] if has_gaps and self.on_days_with_both else whole


def read_exported(sums: Sums) -> list[Exported]:
    """With a tag, what the exports themselves give that tag. Blocks."""
    if sums.tag and not sums.tag.value:
        return []
    return msgspec.convert(sums.query(sql("exported")), list[Exported], strict=False)


def shared_account_remarks(sums: Sums) -> list[str]:
    """A project stands for one account. Nothing stored says whether two of them really share one. Blocks."""
    return [
        f"Up to {dollars(row['usd'])} may count twice. The {row['provider']} export in {listed(row['billed_in'])} "
        f"is added to calls to the same models on the same days in {listed(row['called_in'])}, because each project "
        "stands for an account of its own. If they share one, send the calls and the export to one project."
        for row in (sums.query(sql("shared_accounts")) if sums.projects[1:] else ())
    ]


def compare(rows: Sequence[UsageRow], exported: Sequence[Exported], *, has_tag: bool) -> list[Bill]:
    """One for each provider that has an export in the period, by name.

    With a tag that only the export has, there is no difference: any of the calls could be that tag's.
    """
    bills = []
    for provider in sorted({each.provider for each in exported}):
        export = {each.day: [each] for each in exported if each.provider == provider}
        counted = defaultdict(list)
        for row in rows:
            if row.provider == provider:
                counted[row.day].append(row)
        usage = {day: (counted[day], export.get(day, [])) for day in sorted({*counted, *export})}
        days = [BillDay(day=day, **_sides(provider, [both])) for day, both in usage.items()]
        matched = [usage[each.day] for each in days if not each.missing]
        on_both = Sides(**_sides(provider, matched)) if matched else None
        tags = _tags(each for (each,) in export.values())
        bills.append(Bill(days=days, on_days_with_both=on_both, tags=tags, **_sides(provider, list(usage.values()))))
    for bill in bills:
        if has_tag and bill.missing == "live":
            for sides in (bill, *bill.days):
                sides.difference_usd = None
    return bills


def _sides(provider: str, days: Sequence[tuple[list[UsageRow], list[Exported]]]) -> dict[str, Any]:
    rows, export = [row for some, _ in days for row in some], [each for _, some in days for each in some]
    live = [row for row in rows if row.source == "live"]
    spent, billed = _sum(row.cost_usd for row in live), _sum(each.billed_usd for each in export)
    live_unpriced, export_unpriced = any(row.has_unpriced for row in live), any(each.has_unpriced for each in export)
    is_unknown = (live_unpriced and not spent) or (export_unpriced and not billed)
    return {
        "provider": provider,
        "live_cost_usd": spent if live else None,
        "export_cost_usd": _sum(each.cost_usd for each in export) if export else None,
        "export_billed_usd": billed if export else None,
        "difference_usd": None if is_unknown else billed - spent,
        "missing": "export" if not export else None if live else "live",
        "live_has_unpriced": live_unpriced,
        "export_has_unpriced": export_unpriced,
        "cost_usd": _sum(row.cost_usd for row in rows),
        "billed_usd": _sum(row.billed_usd for row in rows),
        "has_unpriced": any(row.has_unpriced for row in rows),
    }


def _tags(exported: Iterable[Exported]) -> list[BilledTag]:
    tags: dict[str, BilledTag] = {}
    for each in exported:
        for name, _sets, usd, unpriced in zip(*each.by_tag, strict=True):
            key, _, value = name.partition("\0")
            tag = tags.setdefault(name, BilledTag(key, value))
            tag.billed_usd += usd
            tag.has_unpriced |= unpriced > 0
    return sorted(tags.values(), key=lambda tag: (tag.key, -tag.billed_usd, tag.value))


def _sum(amounts: Iterable[Decimal]) -> Decimal:
    return sum(amounts, Decimal(0))


def _signed(amount: Decimal) -> str:
    shown = round(amount, 4)
    return f"+{dollars(shown)}" if shown > 0 else dollars(shown)
