"""The overview of a project, and that of all the projects that a reader may see."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

from wastewatch.analysis.report.bills import shared_account_remarks
from wastewatch.analysis.report.report import Report, build_report
from wastewatch.analysis.report.shares import added_up, by_project, by_tag, shown_value, tag_keys
from wastewatch.analysis.sums import together
from wastewatch.analysis.tag import Tag
from wastewatch.schemas.money import known_dollars
from wastewatch.settings import Settings
from wastewatch.sinks.clickhouse.database import Database
from wastewatch.web.dashboard.charts import DAY, Column, Scale, stack
from wastewatch.web.dashboard.formats import axis_dollars
from wastewatch.web.dashboard.page_context import PageContext, Row, View, project_url
from wastewatch.web.dashboard.selection import Choice, Selection, choose

_VALUES = 15
_KEYS = 20
_MOST_BARS = 96
_WARNINGS = 4
_NO_USAGE = {"cost_usd": 0, "wasted_usd": 0, "has_unpriced": False, "has_live_calls": True, "has_unknown_waste": False}


def spend_by_tag(selection: Selection) -> dict[str, Any]:
    """The values of `by_tag.html`."""
    key, keys = chosen_key(selection)
    found = by_tag(selection.sums, key, _VALUES, selection.settings.signals.service_tag) if key else None
    return {
        "tag_keys": list(dict.fromkeys(filter(None, [*keys[:_KEYS], key]))),
        "key_count": len(keys),
        "by": key,
        "by_tag": found,
        "listed": added_up([*found.values, *filter(None, [found.untagged])]) if found else None,
        "shown_value": shown_value,
    }


def chosen_key(selection: Selection) -> tuple[str, list[str]]:
    """That in `?by=` or else the likeliest, and all the keys. It is empty if nothing is tagged."""
    keys = tag_keys(selection.sums)
    return selection.query.get("by") or _likeliest(keys, selection.settings.signals.service_tag, selection.tag), keys


def _likeliest(keys: Sequence[str], service_tag: str, tag: Tag | None) -> str:
    """Not the filter's own key if there is another, because it has one value left."""
    ranked = sorted(keys, key=lambda key: (tag is not None and key == tag.key, key != "team", key != service_tag))
    return next(iter(ranked), "")


def overview(context: PageContext) -> View:
    if context.newest_day is None:
        return "empty", {}
    report, warnings, shares, (scale, buckets) = together(
        partial(build_report, context.sums, context.settings, with_breakdown=False, with_fixes=False),
        lambda: context.with_notes(context.rows("latest_warnings", limit=_WARNINGS)),
        lambda: spend_by_tag(context),
        lambda: _buckets(context),
    )
    values = {"report": report, "warnings": warnings, **shares}
    return "overview", values | _over_time(scale, buckets, report) if report.rows else values


def _buckets(context: PageContext) -> tuple[Scale, dict[int, Row]]:
    (extent,) = context.rows("usage_extent")
    # An export can be as coarse as a day.
    scale = Scale.covering(extent["first"], extent["last"], _MOST_BARS, DAY if extent["has_exports"] else 60)
    return scale, {row["bucket"]: row for row in context.rows("spend_over_time", **scale.parameters())}


def _over_time(scale: Scale, found: Mapping[int, Row], report: Report) -> dict[str, Any]:
    columns, table = [], []
    for bucket in range(scale.buckets):
        row = found.get(bucket, _NO_USAGE)
        cost, wasted, unpriced = row["cost_usd"], row["wasted_usd"], row["has_unpriced"]
        may_lack_waste = bool(unpriced or (row["has_unknown_waste"] and cost and not wasted))
        unknown_waste = not row["has_live_calls"] or (report.waste_is_partial and may_lack_waste)
        amounts = f"{known_dollars(cost, unpriced)} spent, {known_dollars(wasted, unknown_waste)} wasted"
        title = f"{scale.name(bucket)}: {amounts}"
        columns.append(Column(scale.label(bucket), title, {"wasted": float(wasted), "spent": float(cost - wasted)}))
        if bucket in found:
            table.append((scale.name(bucket), cost, wasted, unpriced, unknown_waste))
    return {"scale": scale, "chart": stack(columns, axis_dollars), "chart_rows": table}


@dataclass
class AllProjects(Selection):
    """Every query that goes through it is bound to `names`."""

    settings: Settings
    database: Database
    names: list[str]
    query: Mapping[str, str]

    @property
    def projects(self) -> list[str]:
        return self.names

    def path(self, page: str = "") -> str:
        return f"/{page}"

    @cached_property
    def choice(self) -> Choice:
        return choose(self.query, self.newest_day or self.today, default="all")

    def project_url(self, name: str) -> str:
        """For the same tag and days. A project counts back from its own newest day, so a number of days will not do."""
        since, until = self.choice.period
        period = {"since": since, "until": until} if since or until else self.choice.query
        return project_url(name, **period, tag=self.tag)


def projects(everything: AllProjects) -> View:
    shares = by_project(everything.sums)
    idle = sorted(set(everything.names) - {share.name for share in shares})
    values = {"selection": everything, "shares": shares, "idle": idle, "total": added_up(shares)}
    return "projects", values | {"remarks": shared_account_remarks(everything.sums)} | spend_by_tag(everything)
