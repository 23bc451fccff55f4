"""Building a statement from the stored sums."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from decimal import Decimal
from functools import partial

import msgspec

from wastewatch.analysis.report.bills import shared_account_remarks
from wastewatch.analysis.report.csv_tables import Table, known
from wastewatch.analysis.report.models import read_model_names
from wastewatch.analysis.report.shares import tag_keys
from wastewatch.analysis.savings.avoidable import avoidable_by
from wastewatch.analysis.signals.settings import SpendSettings
from wastewatch.analysis.statement import sql
from wastewatch.analysis.statement.dimensions import Dimension, dimension_remarks, parse_dimensions
from wastewatch.analysis.statement.month import Month
from wastewatch.analysis.statement.rounding import to_cents
from wastewatch.analysis.sums import Sums, together
from wastewatch.schemas.money import upper_bound_note
from wastewatch.schemas.phrases import counted, listed

_ZERO = Decimal(0)
_AMOUNTS = ("usd", "previous_usd", "change_usd", "wasted_usd", "avoidable_usd", "rounded_usd")
_FLAGS = ("is_untagged", "has_unpriced", "previous_has_unpriced", "waste_is_partial")


class StatementRow(msgspec.Struct, kw_only=True):
    value: str
    """Empty for untagged spend. With several dimensions it is like `team=cx, model=gpt-4o`."""
    values: dict[str, str]
    usd: Decimal
    previous_usd: Decimal
    change_usd: Decimal
    wasted_usd: Decimal
    avoidable_usd: Decimal
    rounded_usd: Decimal = _ZERO
    """`usd` in whole cents, such that the rows add up to the rounded total."""
    is_untagged: bool
    """Whether it lacks any of the tags."""
    has_unpriced: bool
    previous_has_unpriced: bool
    waste_is_partial: bool
    """As in a report: its usage is all from exports, or a warned execution has unpriced calls."""


class Statement(msgspec.Struct, kw_only=True):
    month: str
    previous_month: str
    is_over: bool
    by: list[str]
    projects: list[str]
    """Those with usage in either month."""
    total_usd: Decimal
    previous_total_usd: Decimal
    change_usd: Decimal
    billed_usd: Decimal
    wasted_usd: Decimal
    avoidable_usd: Decimal
    waste_is_partial: bool
    unpriced_calls: int | None
    unpriced_tokens: int
    unpriced_models: list[str]
    unpriced_fees: list[str]
    remarks: list[str]
    rows: list[StatementRow]
    """The costliest first, and those that lack a tag last."""

    @property
    def unpriced(self) -> str:
        """What the total leaves out, in words. Empty if all has a price."""
        counts = [(self.unpriced_calls, "call"), (self.unpriced_tokens, "token")]
        usage = " with ".join(counted(count, noun) for count, noun in counts if count) or "usage"
        parts = [f"{usage} of {listed(self.unpriced_models, 10)}"] if self.unpriced_models else []
        if self.unpriced_fees:
            parts.append(f"fees for {listed(self.unpriced_fees, 10)}")
        return "; ".join(parts)

    def table(self) -> Table:
        """For a file. With several dimensions, each also has a column."""
        names, own = self.by if self.by[1:] else [], ("month", "value", *_AMOUNTS, *_FLAGS)
        columns = (*own[:2], *(f"tag:{name}" if name in own else name for name in names), *own[2:])
        rows = [
            [self.month, row.value, *(row.values[name] for name in names), *(known(row, key) for key in own[2:])]
            for row in self.rows
        ]
        return Table(columns, rows)


class _Cell(msgspec.Struct):
    """A row of `usage.sql`."""

    project: str
    provider: str
    model: str
    is_current: bool
    tag_values: tuple[str, ...]
    usd: Decimal
    billed: Decimal
    wasted: Decimal
    live_usd: Decimal
    has_live: bool
    has_unpriced: bool
    has_unknown_waste: bool
    avoidable: Decimal = _ZERO


def build_statement(sums: Sums, settings: SpendSettings, month: Month, by: str | None, pool: str = "") -> Statement:
    """Of all the projects of `sums`, whatever its period. `pool` is from `pool_calls`. Blocks. Raises SettingsError."""
    both, current, service_tag = sums.during(month.with_previous), sums.during(month.days), settings.signals.service_tag
    stored_keys = tag_keys(both)
    dimensions = parse_dimensions(by, stored_keys, service_tag)
    keys = [each.key for each in dimensions if each.is_tag]
    parameters = {"keys": keys, "service_tag": service_tag, "first_day": month.first, "pool": pool}
    names, found, (unpriced,), saving = together(
        partial(read_model_names, sums),
        partial(both.query, sql("usage"), parameters),
        partial(current.query, sql("unpriced"), parameters),
        partial(current.query, sql("saving_projects"), parameters),
    )
    cells = msgspec.convert(found, list[_Cell], strict=False)
    _add_avoidable(cells, current, settings, [row["project"] for row in saving], keys)
    for cell in cells:
        cell.model = names.get(cell.model, cell.model)
    rows, now = _rows(cells, dimensions, pool), [cell for cell in cells if cell.is_current]
    total, previous = sum((row.usd for row in rows), _ZERO), sum((row.previous_usd for row in rows), _ZERO)
    today = sums.freshness.checked_at.date()
    remarks = [
        both.lag_notice,
        _about_month(month, Month.of(today), has_usage=bool(now)),
        *(() if pool else shared_account_remarks(current)),
        *(dimension_remarks(dimensions, stored_keys) if cells else ()),
        upper_bound_note(unpriced["upper_bounds"]) if unpriced["upper_bounds"] else "",
    ]
    return Statement(
        month=str(month),
        previous_month=str(month.previous),
        is_over=month.last < today,
        by=list(map(str, dimensions)),
        projects=sorted({cell.project for cell in cells} - {pool}),
        total_usd=total,
        previous_total_usd=previous,
        change_usd=total - previous,
        billed_usd=sum((cell.billed for cell in now), _ZERO),
        wasted_usd=sum((row.wasted_usd for row in rows), _ZERO),
        avoidable_usd=sum((row.avoidable_usd for row in rows), _ZERO),
        waste_is_partial=_waste_is_partial(now),
        unpriced_calls=unpriced["unknown_calls"],
        unpriced_tokens=unpriced["tokens"],
        unpriced_models=sorted({names.get(model, model) for model in unpriced["models"]}),
        unpriced_fees=unpriced["fees"],
        remarks=list(filter(None, remarks)),
        rows=rows,
    )


def _add_avoidable(
    cells: Sequence[_Cell], sums: Sums, settings: SpendSettings, projects: Sequence[str], keys: Sequence[str]
) -> None:
    live = defaultdict(list)
    for cell in cells:
        if cell.is_current and cell.has_live:
            live[cell.project, cell.tag_values].append(cell)
    found = together(*(partial(avoidable_by, replace(sums, projects=[name]), settings, keys) for name in projects))
    for project, amounts in zip(projects, found, strict=True):
        for (values, model), usd in amounts.items():
            owners = live[project, values]
            _share_out(usd, [cell for cell in owners if cell.model == model] or owners)


def _share_out(usd: Decimal, cells: Sequence[_Cell]) -> None:
    """A stored saving does not name its provider. Of several, each has its waste, and the rest goes by other spend."""
    wasted, other = sum(cell.wasted for cell in cells), sum(cell.live_usd - cell.wasted for cell in cells)
    left, claimed = usd, min(usd, wasted)
    for cell in cells[1:]:
        part = claimed * cell.wasted / wasted if wasted else _ZERO
        part = round(part + ((usd - claimed) * (cell.live_usd - cell.wasted) / other if other else _ZERO), 12)
        cell.avoidable += part
        left -= part
    for cell in cells[:1]:
        cell.avoidable += left


def _rows(cells: Sequence[_Cell], dimensions: Sequence[Dimension], pool: str) -> list[StatementRow]:
    groups = defaultdict(list)
    for cell in cells:
        own = {"project": "" if cell.project == pool else cell.project, "provider": cell.provider, "model": cell.model}
        tags = iter(cell.tag_values)
        groups[tuple(next(tags) if each.is_tag else own[each.key] for each in dimensions)].append(cell)
    rows = [
        _row(dict(zip(dimensions, values, strict=True)), some) for values, some in groups.items() if _has_usage(some)
    ]
    # The rows of one value of the first dimension stay together.
    first, spend = str(dimensions[0]), defaultdict[str, Decimal](Decimal)
    for row in rows:
        spend[row.values[first]] += row.usd
    rows.sort(key=lambda row: (row.is_untagged, -row.usd, -row.previous_usd, row.value))
    places = {value: place for place, value in reversed(list(enumerate(row.values[first] for row in rows)))}
    rows.sort(key=lambda row: (not (value := row.values[first]), -spend[value], places[value]))
    for row, cents in zip(rows, to_cents([row.usd for row in rows]), strict=True):
        row.rounded_usd = cents
    return rows


def _row(values: dict[Dimension, str], cells: Sequence[_Cell]) -> StatementRow:
    now, before = [cell for cell in cells if cell.is_current], [cell for cell in cells if not cell.is_current]
    usd, previous = sum((cell.usd for cell in now), _ZERO), sum((cell.usd for cell in before), _ZERO)
    first, *others = values.values()
    return StatementRow(
        value=", ".join(f"{name}={value}" for name, value in values.items()) if others else first,
        values={str(name): value for name, value in values.items()},
        usd=usd,
        previous_usd=previous,
        change_usd=usd - previous,
        wasted_usd=sum((cell.wasted for cell in now), _ZERO),
        avoidable_usd=sum((cell.avoidable for cell in now), _ZERO),
        is_untagged=any(name.is_tag and not value for name, value in values.items()),
        has_unpriced=any(cell.has_unpriced for cell in now),
        previous_has_unpriced=any(cell.has_unpriced for cell in before),
        waste_is_partial=_waste_is_partial(now),
    )


def _has_usage(cells: Sequence[_Cell]) -> bool:
    """An export that the live calls account for leaves rows of zeros."""
    return any(cell.has_live or cell.usd or cell.billed or cell.has_unpriced for cell in cells)


def _waste_is_partial(cells: Sequence[_Cell]) -> bool:
    return bool(cells) and (not any(cell.has_live for cell in cells) or any(cell.has_unknown_waste for cell in cells))


def _about_month(month: Month, present: Month, *, has_usage: bool) -> str:
    if month > present:
        return f"{month.name} has not begun."
    if month == present:
        return f"{month.name} is not over. These are its figures so far, against the whole of {month.previous.name}."
    return "" if has_usage else f"There is no usage in {month.name}."
