"""Any of the whole tables, as a page and as a file."""

from collections.abc import Mapping
from datetime import date, datetime
from decimal import Decimal
from typing import Any, NamedTuple

from aiohttp import web

from wastewatch.analysis.report.shares import shown_value
from wastewatch.analysis.tag import Tag
from wastewatch.pricing.replay.changes import CHANGES
from wastewatch.runtime.settings import nearest
from wastewatch.schemas.money import dollars
from wastewatch.sinks.clickhouse.period import Period
from wastewatch.web.dashboard import formats
from wastewatch.web.dashboard.downloads import download, up_to_date
from wastewatch.web.dashboard.page_context import PageContext, View
from wastewatch.web.dashboard.pagination import Pagination
from wastewatch.web.dashboard.selection import Selection
from wastewatch.web.dashboard.tables import TABLES, Source
from wastewatch.web.refusal import RefusalError

_ROWS = 500
_KEPT = ("name", "by", "problem", "id", *CHANGES)
_ADDED = ("cost_usd", "wasted_usd", "saved_usd", "live_usd", "billed_usd", "difference_usd", "counted_usd")
_LINKS = {
    "problem": ("problem", "problem"),
    "signature": ("problem", "signature"),
    "example_execution": ("execution", "id"),
}
"""By column: the page that its cells lead to, and the parameter that takes their text."""
_HEADINGS = {
    "usd": "Amount",
    "usd_per_month": "A month",
    "usd_per_day": "A day",
    "estimated_burn": "Burn",
    "missing": "Side missing",
}


class Cell(NamedTuple):
    text: str
    is_number: bool = False
    url: str = ""


def table_page(selection: Selection) -> View:
    name, source = _source(selection, as_page=True)
    table, pagination = source.read(selection), Pagination.requested(selection.query, _ROWS)
    rows = [dict(zip(table.columns, row, strict=True)) for row in table.rows]
    columns = [column for column in table.columns if any(row[column] not in (None, "", {}) for row in rows)]
    # Every row of a table by tag has the same key, so that becomes the heading of the values.
    named = {"value": rows[0]["key"]} if "key" in columns else {}
    columns = [column for column in columns if column != "key"]
    cells = [[_cell(selection, row, column) for column in columns] for row in pagination.checked(pagination.of(rows))]
    return "table", {
        "selection": selection,
        "name": name,
        "source": source,
        "keep": {key: value for key, value in selection.query.items() if key in _KEPT},
        "headings": [
            (_HEADINGS | named).get(column) or formats.words(column.removesuffix("_usd")) for column in columns
        ],
        "cells": cells,
        "totals": [dollars(sum(row[key] or 0 for row in rows)) if key in _ADDED else "" for key in columns],
        "count": len(rows),
        "pagination": pagination,
    }


def table_file(selection: Selection) -> web.Response:
    name, source = _source(selection, as_page=False)
    selection.all_sums = up_to_date(selection.sums, selection.settings).during(Period()).for_tag(None)
    project = selection.project if isinstance(selection, PageContext) else ""
    period = selection.choice.period if source.has_period else ()
    return download(source.read(selection), project, name, selection.query.get("by"), selection.tag, *period)


def _source(selection: Selection, *, as_page: bool) -> tuple[str, Source]:
    name, in_project = selection.query.get("name", ""), isinstance(selection, PageContext)
    names = [
        key for key, each in TABLES.items() if (in_project or each.spans_projects) and (each.has_page or not as_page)
    ]
    if name not in names:
        raise RefusalError(404, f"there is no table {name[:40]!r} here; {nearest(name[:40], names)}")
    return name, TABLES[name]


def _cell(selection: Selection, row: Mapping[str, Any], column: str) -> Cell:
    value = row[column]
    if column == "value" and "key" in row:
        url = selection.url(tag=Tag(row["key"], value)) if row["key"] else ""
        return Cell(shown_value(value) or "(untagged)", url=url)
    if column == "tag":
        return Cell(value, url=selection.url("table", name="tag", by=value))
    if column in _LINKS and value:
        page, key = _LINKS[column]
        return Cell(value, url=selection.url(page, **{key: value}))
    if value is None:
        return Cell("\N{EN DASH}", is_number=True)
    if isinstance(value, Decimal | float):
        return Cell(formats.percent(value) if column.endswith("_rate") else dollars(value), is_number=True)
    if isinstance(value, bool):
        return Cell("yes" if value else "no")
    if isinstance(value, int):
        return Cell(formats.count(value), is_number=True)
    if isinstance(value, date):
        return Cell(formats.day(value) + (f", {value:%H:%M}" if isinstance(value, datetime) else ""), is_number=True)
    if isinstance(value, dict):
        return Cell(", ".join(f"{key}={text}" for key, text in sorted(value.items())))
    return Cell(str(value))
