"""One table of a report as CSV that is safe to open in a spreadsheet."""

import codecs
import csv
import io
import re
from decimal import Decimal

from wastewatch.analysis.report.report import Report

_TOTALS = (
    *("cost_usd", "reported_cost_usd", "calls", "input_tokens", "cache_read_tokens", "cache_write_tokens"),
    *("output_tokens", "cache_hit_rate", "unpriced_tokens"),
)
_TABLES: dict[str | None, tuple[str, tuple[str, ...]]] = {
    None: ("rows", ("day", "provider", "model", "source", *_TOTALS)),
    "saving": (
        "savings",
        (
            *("problem", "rule", "service", "usd", "usd_per_month", "executions", "last_seen", "tags"),
            *("example_execution", "note", "advice", "title", "pattern"),
        ),
    ),
    "trade-off": (
        "trade_offs",
        (
            *("change", "value", "service", "usd", "low_usd", "high_usd", "usd_per_month", "pattern", "title"),
            *("setting", "risk"),
        ),
    ),
    "fix": ("fixes", ("problem", "service", "fixed_at", "relapsed_at", "usd_per_month", "saved_usd", "basis")),
    "project": ("projects", ("project", "cost_usd", "calls", "wasted_usd", "avoidable_usd")),
    "day": ("days", ("day", *_TOTALS)),
    "model": ("models", ("provider", "model", *_TOTALS)),
    "billed": ("days", ("day", "live_cost_usd", "export_cost_usd", "export_billed_usd", "cost_usd", "billed_usd")),
    "tag": ("tags", ("key", "value", "cost_usd")),
    "signal": ("signals", ("signal", "fired", "value", "threshold", "wasted_usd", "note", "advice", "dollars_are")),
    "problem": ("problems", ("problem", "rule", "executions", "wasted_usd", "estimated_burn", "signatures")),
    "signature": ("signatures", ("signature", "rule", "executions", "wasted_usd", "estimated_burn")),
    "execution": ("executions", ("execution_id", "calls", "cost_usd", "wasted_usd")),
}
_UNKNOWN_IF = {
    "cost_usd": ("has_unpriced", "unpriced_calls", "unpriced_tokens"),
    "billed_usd": ("has_unpriced",),
    "live_cost_usd": ("live_has_unpriced",),
    "export_cost_usd": ("export_has_unpriced",),
    "export_billed_usd": ("export_has_unpriced",),
    "wasted_usd": ("waste_is_partial",),
    "estimated_burn": ("waste_is_partial",),
}
# A spreadsheet set to another separator starts a new cell after a semicolon, tab or line break.
_FORMULA = re.compile(r"(^|[;\t\r\n])(?=[\s\"]*[-=+@\uff0d\uff1d\uff0b\uff20])")
_CONTROL = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f]")


def report_csv(report: Report, by: str | None = None) -> bytes:
    """UTF-8. Text that a spreadsheet would run as a formula gets an apostrophe in front. Unknown values are empty.

    Where there are several projects, a last column names the one or ones that each row covers.
    """
    field, columns = _TABLES[by]
    if (len(report.projects) > 1 or report.other_projects) and "project" not in columns:
        columns = (*columns, "project")
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow(columns)
    writer.writerows([_cell(_known(report, row, column)) for column in columns] for row in getattr(report, field))
    # Excel reads other letters rightly only after a byte-order mark, which scripts are better off without.
    return (b"" if text.getvalue().isascii() else codecs.BOM_UTF8) + text.getvalue().encode()


def defused(text: str) -> str:
    """With an apostrophe wherever a spreadsheet could take it for the start of a formula."""
    return _FORMULA.sub(r"\1'", _CONTROL.sub("\ufffd", text))


def _known(report: Report, row: object, column: str) -> object:
    """None for an amount of 0 that only stands for what is unknown."""
    value = getattr(row, column, report.project) if column == "project" else getattr(row, column)
    return None if not value and any(getattr(row, flag, None) for flag in _UNKNOWN_IF.get(column, ())) else value


def _cell(value: object) -> str:
    if isinstance(value, dict):
        value = ", ".join(f"{key}={text}" for key, text in sorted(value.items()))
    if isinstance(value, str):
        return defused(value)
    if isinstance(value, Decimal | float):
        return f"{value:.12f}".rstrip("0").rstrip(".")
    if isinstance(value, bool):
        return str(value).lower()
    return "" if value is None else str(value)
