"""The list of executions, and the page of one."""

import math
from typing import Any

from wastewatch.analysis.dashboard import sql
from wastewatch.analysis.replay.explanation import explain
from wastewatch.analysis.totals import read_detections, read_executions
from wastewatch.schemas.detection import Detection
from wastewatch.schemas.money import known_dollars
from wastewatch.schemas.phrases import counted
from wastewatch.sinks.clickhouse.period import Period
from wastewatch.web.dashboard import snippets
from wastewatch.web.dashboard.charts import Column, stack
from wastewatch.web.dashboard.execution_problems import by_problem
from wastewatch.web.dashboard.formats import axis_dollars, compact
from wastewatch.web.dashboard.page_context import PageContext, Row, View
from wastewatch.web.dashboard.pagination import Pagination
from wastewatch.web.dashboard.signals import outages_behind
from wastewatch.web.refusal import RefusalError

ORDERS = {"wasted": "Most wasted", "cost": "Costliest", "latest": "Latest"}
_COLUMNS = {"wasted": "wasted_usd", "cost": "cost_usd", "latest": "last_seen"}
_EXECUTIONS = 50
_EVENTS = 100
_MOST_BARS = 120
_PROBLEMS = 20


def executions(context: PageContext) -> View:
    if context.newest_day is None:
        return "empty", {}
    search, order = _listing(context)
    pagination = Pagination.requested(context.query, _EXECUTIONS)
    rows = pagination.checked(execution_rows(context, **pagination.parameters()))
    return "executions", {
        "executions": rows,
        "pagination": pagination,
        "search": search,
        "order": order,
        "orders": ORDERS,
    }


def execution_rows(context: PageContext, limit: int, offset: int) -> list[Row]:
    search, order = _listing(context)
    # Whoever has an id seldom knows its day.
    among = context.sums.during(Period()) if search else context.sums
    return among.query(
        sql("executions"), {"search": search, "order": _COLUMNS[order], "limit": limit, "offset": offset}
    )


def _listing(context: PageContext) -> tuple[str, str]:
    search, order = context.query.get("search", "").strip(), context.query.get("order", "wasted")
    if order not in ORDERS:
        raise RefusalError(400, f"order must be one of {', '.join(ORDERS)}")
    return search, order


def execution(context: PageContext) -> View:
    execution_id = context.query.get("id", "")
    if not execution_id:
        raise RefusalError(400, "the address needs ?id=")
    keys = [(context.project, execution_id)]
    totals = read_executions(context.database, keys)
    if not totals and (moved := context.rows("moved_execution", id=execution_id)):
        # A page that on-call got links to the execution under which the calls were first judged.
        execution_id = moved[0]["kept_execution_id"]
        totals = read_executions(context.database, keys := [(context.project, execution_id)])
    if not totals:
        raise RefusalError(404, "no execution with that id is stored; one that has just begun takes a few seconds")
    problems = by_problem(read_detections(context.database, keys))
    detections = [detection for problem in problems for detection in problem.detections]
    leading = [detection.id for problem in problems[:1] for detection in problem.detections]
    (about,) = context.rows("execution", id=execution_id)
    pagination = Pagination.requested(context.query, _EVENTS)
    size = math.ceil(about["calls"] / _MOST_BARS) or 1
    groups = from_timeline(context, "timeline_groups", id=execution_id, size=size, detections=leading)
    events = pagination.checked(from_timeline(context, "timeline_page", id=execution_id, **pagination.parameters()))

    def call_url(number: int, place: int) -> str:
        page = pagination.page_of(place)
        return (
            f"{'' if page == pagination.number else context.url('execution', id=execution_id, page=page)}#call-{number}"
        )

    days = Period(about["first_seen"].date(), about["last_seen"].date())
    first = next((group for group in groups if group["first_wasted_number"]), None)
    return "execution", {
        "execution": totals[0] | about,
        "tags": (detections[0].tags if detections else {}) | about["tags"],
        "explanation": explain(context.database, context.settings, context.project, execution_id, days),
        "advice": context.settings.advice_for(detections[0].rule, detections[0].evidence) if detections else "",
        "problems": problems[:_PROBLEMS],
        "other_problems": problems[_PROBLEMS:],
        "outages": [
            outage
            for problem in problems[:1]
            for outage in outages_behind(context, problem.name, days)
            if outage.first_at <= about["last_seen"] and about["first_seen"] <= outage.last_at
        ],
        "is_blocked": any(detection.blocks for detection in detections),
        "keeps_excerpts": context.settings.rules_for(context.project).excerpts.keep,
        "excerpts_setting": snippets.keep_excerpts(context.project),
        "events": events,
        "openings": _openings(events, detections),
        "pagination": pagination,
        "size": size,
        "failed_calls": sum(group["failed_calls"] for group in groups),
        "missed_calls": sum(group["missed_calls"] for group in groups),
        "wasted_calls": sum(group["wasted_calls"] for group in groups),
        "first_wasted": first and first["first_wasted_number"],
        "first_wasted_url": first and call_url(first["first_wasted_number"], first["first_wasted_place"]),
        **_charts(groups, [call_url(group["number"], group["place"]) for group in groups]),
    }


def from_timeline(context: PageContext, name: str, **parameters: object) -> list[Row]:
    statement = f"WITH timeline AS (\n{sql('timeline')}\n)\n{sql(name)}"
    return context.all_sums.query(statement, parameters)


def _openings(events: list[Row], detections: list[Detection]) -> dict[int, list[str]]:
    """By an event's place, the rules that first fired on it. This marks trouble that has no price, too."""
    places = {event["timestamp"]: event["place"] for event in events}
    openings: dict[int, list[str]] = {}
    for detection in detections:
        if detection.severity != "info" and detection.opened_at in places:
            openings.setdefault(places[detection.opened_at], []).append(detection.rule)
    return openings


def _charts(groups: list[Row], urls: list[str]) -> dict[str, Any]:
    """A bar for several calls shows their mean."""
    tokens, costs = [], []
    for group, url in zip(groups, urls, strict=True):
        first, calls = group["number"], group["calls"]
        name = f"Call {first:,}" if calls == 1 else f"Calls {first:,} to {first + calls - 1:,}, on average"
        total, read, written = (group[f"{kind}_tokens"] / calls for kind in ("input", "cache_read", "cache_write"))
        cost, wasted = group["cost_usd"] / calls, group["wasted_usd"] / calls
        cost_text, waste_text = (known_dollars(usd, group["unpriced_calls"] > 0) for usd in (cost, wasted))
        title = f"{name}: {total:,.0f} input tokens ({read:,.0f} from cache), {cost_text}, {waste_text} wasted"
        if group["missed_calls"]:
            title += f", {counted(group['missed_calls'], 'call')} with a cache miss"
        mark = next((mark for mark in ("wasted", "failed", "missed") if group[f"{mark}_calls"]), "")
        split = {"cached": read, "written": written, "fresh": total - read - written}
        tokens.append(Column(f"{first:,}", title, split, url, mark))
        costs.append(Column(f"{first:,}", title, {"wasted": float(wasted), "spent": float(cost - wasted)}, url))
    return {"token_chart": stack(tokens, compact, whole=True), "cost_chart": stack(costs, axis_dollars)}
