"""The list of problems, and the page of one. Signatures are a problem's symptoms."""

from functools import partial

from wastewatch.analysis.dashboard import sql
from wastewatch.analysis.problems.store import read_statuses
from wastewatch.analysis.replay.scenarios import EXPIRED
from wastewatch.analysis.report.problem_waste import rank_problems
from wastewatch.analysis.savings.states import shown_states
from wastewatch.analysis.sums import together
from wastewatch.schemas.phrases import counted
from wastewatch.sinks.clickhouse.period import Period
from wastewatch.streams.engine.registry import RULES
from wastewatch.web.dashboard import snippets
from wastewatch.web.dashboard.charts import Chart, Column, Scale, stack
from wastewatch.web.dashboard.formats import compact
from wastewatch.web.dashboard.page_context import PageContext, Row, View
from wastewatch.web.dashboard.pagination import Pagination
from wastewatch.web.dashboard.problem_state import state_of
from wastewatch.web.dashboard.selection import choose
from wastewatch.web.dashboard.signals import is_signal, open_signals, outages_behind, signal_page
from wastewatch.web.refusal import RefusalError

_PROBLEMS = 50
_EXECUTIONS = 20
_SIBLINGS = 10
_TREND_BARS = 31
_MOST_BARS = 96
_FOR_PAUSES = "Keep pauses short, or have the cache kept for longer. Savings shows whether that pays, and the setting."
"""Misses that only the replay has found have no detection to give the advice."""


def problems(context: PageContext) -> View:
    if context.newest_day is None:
        return "empty", {}
    pagination = Pagination.requested(context.query, _PROBLEMS)
    scale, rows = _ranked(context, "", pagination, _TREND_BARS)
    statuses = read_statuses(context.database, context.project)
    signals = open_signals(statuses)
    signatures = {row["problem"]: [each.signature for each in row["symptoms"]] for row in rows}
    states = shown_states(context.all_sums, context.settings, statuses, signatures | {name: [] for name in signals})
    return "problems", {
        "problems": pagination.checked(rows),
        "states": states,
        "pagination": pagination,
        "scale": scale,
        "statuses": {name: status for (_, name), status in statuses.items()},
        "signals": signals,
    }


def problem(context: PageContext) -> View:
    name, asked_signature = context.query.get("problem", ""), context.query.get("signature", "")
    if not name and not asked_signature:
        raise RefusalError(400, "the address needs ?problem= or ?signature=")
    if is_signal(name or asked_signature):
        return signal_page(context, name or asked_signature)
    name, *siblings = [name] if name else _problems_of(context, asked_signature)
    scale, rows = _ranked(context, name, Pagination(1, 1), _MOST_BARS)
    if not rows and not context.choice.query:
        # A link in an old notification still has to show its problem.
        context.choice = choose({"days": "all"}, context.today)
        scale, rows = _ranked(context, name, Pagination(1, 1), _MOST_BARS)
    signature = rows[0]["symptoms"][0].signature if rows else _leading_signature(context, name)
    rule, pagination = signature.partition(":")[0], Pagination.requested(context.query, _EXECUTIONS)
    executions = context.with_notes(context.rows("problem_executions", problem=name, **pagination.parameters()))
    advice = executions[0]["advice"] if executions else _FOR_PAUSES if name == EXPIRED else ""
    return "problem", {
        "name": name,
        "signature": signature,
        "rule": rule,
        "asked_signature": asked_signature,
        "siblings": siblings,
        "problem": rows[0] if rows else None,
        "scale": scale,
        "executions": pagination.checked(executions),
        "advice": advice,
        "pagination": pagination,
        **state_of(context, name, [each.signature for each in rows[0]["symptoms"]] if rows else ()),
        "has_savings": True,
        "outages": outages_behind(context, name, context.choice.period),
        "mute": snippets.mute_problem(context.project, name),
        "thresholds": snippets.rule_thresholds(context.settings, context.project, rule),
    }


def _problems_of(context: PageContext, signature: str) -> list[str]:
    """Those of the period first, then those that warned, by dollars. An unknown signature stands for itself."""
    names = [
        row["problem"]
        for sums in (context.sums.for_tag(None), context.all_sums)
        for row in rank_problems(sums)
        if any(symptom.signature == signature for symptom in row["symptoms"])
    ]
    return list(dict.fromkeys(names))[: 1 + _SIBLINGS] or [signature]


def _leading_signature(context: PageContext, name: str) -> str:
    """Of a problem that the period or tag lacks. A rule's name serves too, so that its playbook has an address."""
    for row in rank_problems(context.all_sums, name):
        return str(row["symptoms"][0].signature)
    if name.partition(":")[0] not in RULES:
        raise RefusalError(404, "no problem has that signature or name")
    return name


def _ranked(context: PageContext, name: str, pagination: Pagination, bars: int) -> tuple[Scale, list[Row]]:
    """First and last seen are of all time. A trend runs to the last call, to show when a problem has stopped."""
    sums = context.sums
    found, ever, (usage,) = together(
        partial(rank_problems, sums, name),
        partial(rank_problems, sums.during(Period()), name),
        partial(sums.for_tag(None).query, sql("usage_extent")),
    )
    if not found:
        return Scale.covering(0, 0, bars), []
    first, last = min(row["first_opening"] for row in found), max(row["last_opening"] for row in found)
    scale, history = Scale.covering(first, max(last, usage["last_call"]), bars), {row["problem"]: row for row in ever}
    rows = pagination.of(rank_problems(sums, name, scale.parameters()))
    for row in rows:
        row |= {key: history.get(row["problem"], row)[key] for key in ("first_seen", "last_seen")}
        row["trend"], row["warned_trend"] = (dict(zip(row["trend"][0], n, strict=True)) for n in row["trend"][1:])
        row |= {"total": len(found), "chart": _trend(row, scale), "direction": _direction(row, scale)}
    return scale, rows


def _trend(row: Row, scale: Scale) -> Chart:
    columns = []
    for bucket in range(scale.buckets):
        opened, warned = row["trend"].get(bucket, 0), row["warned_trend"].get(bucket, 0)
        title = f"{scale.name(bucket)}: {counted(opened, 'detection')}, {warned:,} at warning or above"
        columns.append(Column(scale.label(bucket), title, {"wasted": warned, "noted": opened - warned}))
    return stack(columns, compact, whole=True)


def _direction(row: Row, scale: Scale) -> str:
    """The trend in words, for those who cannot see it."""
    early = sum(opened for bucket, opened in row["trend"].items() if bucket < scale.buckets / 2)
    late = sum(row["trend"].values()) - early
    return f"{counted(early, 'detection')} in the first half of the time, {late:,} in the second"
