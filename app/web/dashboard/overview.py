"""A project's overview."""

from typing import Any

from wastewatch.analysis.spend.report import Report, build_report
from wastewatch.schemas.money import known_dollars
from wastewatch.web.dashboard.by_tag import spend_by_tag
from wastewatch.web.dashboard.charts import DAY, Column, Scale, stack
from wastewatch.web.dashboard.formats import axis_dollars
from wastewatch.web.dashboard.visit import View, Visit

_MOST_BARS = 96
_WARNINGS = 5
_NO_USAGE = {"cost_usd": 0, "wasted_usd": 0, "has_unpriced": False, "has_live_calls": True}


def overview(visit: Visit) -> View:
    if visit.newest_day is None:
        return "empty", {}
    report = build_report(
        visit.database, visit.settings, visit.project, visit.choice.period, tag=visit.tag, with_breakdown=False
    )
    values = {"report": report, "warnings": visit.rows("latest_warnings", limit=_WARNINGS)}
    if report.rows:
        values |= _over_time(visit, report) | spend_by_tag(visit, visit.settings.signals.service_tag)
    return "overview", values


def _over_time(visit: Visit, report: Report) -> dict[str, Any]:
    (extent,) = visit.rows("usage_extent", first_day=report.days[0].day, last_day=report.days[-1].day)
    # An export can be as coarse as a day.
    least_step = DAY if any(row.source == "export" for row in report.rows) else 60
    scale = Scale.covering(extent["first"], extent["last"], _MOST_BARS, least_step)
    found = {row["bucket"]: row for row in visit.rows("spend_over_time", **scale.parameters())}
    columns, table, is_partial = [], [], report.waste_is_partial
    for bucket in range(scale.buckets):
        row = found.get(bucket, _NO_USAGE)
        cost, wasted, unpriced = row["cost_usd"], row["wasted_usd"], row["has_unpriced"]
        unknown_waste = not row["has_live_calls"] or (is_partial and bool(unpriced or (cost and not wasted)))
        amounts = f"{known_dollars(cost, unpriced)} spent, {known_dollars(wasted, unknown_waste)} wasted"
        title = f"{scale.name(bucket)}: {amounts}"
        columns.append(Column(scale.label(bucket), title, {"wasted": float(wasted), "spent": float(cost - wasted)}))
        if bucket in found:
            table.append((scale.name(bucket), cost, wasted, unpriced, unknown_waste))
    return {"scale": scale, "chart": stack(columns, axis_dollars), "chart_rows": table}
