"""The page of savings and trade-offs, and a what-if as a page and as `GET /v1/what-if`."""

import threading
from decimal import Decimal

from aiohttp import web

from wastewatch.analysis.replay.what_if import WhatIf, what_if
from wastewatch.analysis.report.report import build_report
from wastewatch.pricing.cache_terms import LIFETIMES
from wastewatch.pricing.replay.changes import CHANGES, parse_changes
from wastewatch.pricing.replay.changes.tier import TIERS
from wastewatch.schemas.errors import SettingsError
from wastewatch.schemas.money import dollars
from wastewatch.web.access import project_of
from wastewatch.web.api import json_reply
from wastewatch.web.dashboard.charts import Chart, Column, stack
from wastewatch.web.dashboard.formats import axis_dollars, compact
from wastewatch.web.dashboard.page_context import PageContext, View
from wastewatch.web.dashboard.report_api import refuse_unknown_keys
from wastewatch.web.dashboard.selection import PERIOD_KEYS
from wastewatch.web.parts import PARTS
from wastewatch.web.refusal import RefusalError

_FORM = {"lifetimes": list(LIFETIMES), "tiers": TIERS}
_KEYS = (*CHANGES, *PERIOD_KEYS, "tag", "project")
_TURNS = threading.BoundedSemaphore(2)
"""Each replay takes a core, and some hundred megabytes."""

routes = web.RouteTableDef()


def savings_page(context: PageContext) -> View:
    if context.newest_day is None:
        return "empty", {}
    report = build_report(context.sums, context.settings, with_breakdown=False)
    limits = {row.change: row.value for row in reversed(report.trade_offs) if isinstance(row.value, int)}
    return "savings", {"report": report, "asked": limits, **_FORM}


def what_if_page(context: PageContext) -> View:
    if context.newest_day is None:
        return "empty", {}
    result = replay(context)
    asked = {name: context.query[name] for name in CHANGES if context.query.get(name)}
    return "what_if", {"result": result, "asked": asked, "chart": _chart(context, result, asked), **_FORM}


@routes.get("/v1/what-if")
async def get_what_if(request: web.Request) -> web.Response:
    parts, project = request.app[PARTS], project_of(request, "read", request.query.get("project"))
    refuse_unknown_keys(request, _KEYS)
    context = PageContext(parts.settings, parts.database, project, request.query)
    return await parts.off_loop(lambda: json_reply(replay(context)))


def replay(context: PageContext) -> WhatIf:
    try:
        changes = parse_changes(context.query.items())
    except SettingsError as error:
        raise RefusalError(400, str(error)) from None
    period, tag = context.choice.period, context.tag
    if not _TURNS.acquire(blocking=False):
        raise RefusalError(429, "two other replays are running; try again in a few seconds")
    try:
        return what_if(context.database, context.settings, context.projects, period, tag, changes)
    finally:
        _TURNS.release()


def _chart(context: PageContext, result: WhatIf, asked: dict[str, str]) -> Chart:
    """The part of a bar above the cost is what that limit saves."""
    columns, whole = [], result.compaction[-1].cost_usd if result.compaction else Decimal(0)
    for tokens, cost in ((each.tokens, each.cost_usd) for each in result.compaction):
        title = f"{f'At {tokens:,} tokens' if tokens else 'With no limit'}: {dollars(cost)}"
        url = context.url("what-if", **(asked | {"compact_at": tokens}))
        parts = {"spent": float(cost), "spared": float(whole - cost)}
        columns.append(Column(compact(tokens) if tokens else "None", title, parts, url))
    return stack(columns, axis_dollars, most_labels=len(columns))
