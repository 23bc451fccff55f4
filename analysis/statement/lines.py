"""A statement as people read it, in a terminal or on a page: in whole cents, with every column adding up."""

from collections.abc import Sequence
from decimal import Decimal
from typing import NamedTuple

from wastewatch.analysis.report.shares import shown_value
from wastewatch.analysis.statement.dimensions import BUILT_IN
from wastewatch.analysis.statement.rounding import to_cents
from wastewatch.analysis.statement.statement import Statement, StatementRow

_COLUMNS = ("usd", "previous_usd", "wasted_usd", "avoidable_usd")


class Amount(NamedTuple):
    usd: Decimal
    is_partial: bool

    def __str__(self) -> str:
        if self.is_partial:
            return f"${self.usd:,.2f}+" if self.usd else "unknown"
        return f"${self.usd:,.2f}"


class Line(NamedTuple):
    values: dict[str, str]
    spend: Amount
    previous: Amount
    wasted: Amount
    avoidable: Amount

    @property
    def names(self) -> list[str]:
        return [
            shown_value(value) or ("(not named)" if name in BUILT_IN else "(untagged)")
            for name, value in self.values.items()
        ]

    @property
    def change(self) -> str:
        usd = self.spend.usd - self.previous.usd
        return f"{'+' if usd > 0 else '-' if usd else ''}${abs(usd):,.2f}"

    @property
    def growth(self) -> str:
        """Empty where there is no earlier amount to compare with, or no change."""
        if not self.previous.usd or self.spend.usd == self.previous.usd:
            return ""
        share = self.spend.usd / self.previous.usd - 1
        return f"{share:+,.1%}" if abs(share) < Decimal("0.0995") else f"{share:+,.0%}"


def lines_of(statement: Statement) -> list[Line]:
    columns = [to_cents([getattr(row, name) for row in statement.rows]) for name in _COLUMNS]
    return [_line(row, cents) for row, *cents in zip(statement.rows, *columns, strict=True)]


def total_of(statement: Statement, lines: Sequence[Line]) -> Line:
    """Of all its lines, or of some."""
    spend, previous, wasted, avoidable = (
        Amount(sum((each.usd for each in column), Decimal(0)), any(each.is_partial for each in column))
        for column in ([getattr(line, name) for line in lines] for name in Line._fields[1:])
    )
    # As in a report, exports beside live calls leave waste known.
    wasted, avoidable = (each._replace(is_partial=statement.waste_is_partial) for each in (wasted, avoidable))
    return Line({}, spend, previous, wasted, avoidable)


def _line(row: StatementRow, cents: Sequence[Decimal]) -> Line:
    flags = row.has_unpriced, row.previous_has_unpriced, row.waste_is_partial, row.waste_is_partial
    return Line(row.values, *map(Amount, cents, flags))
