"""The whole of each table that a page cuts short: a file at `download?name=`, and for most a page at `table?name=`.

To add one, give it an entry in `TABLES`. Then link to it with the macro `whole`, or name it in `tables_at_end`.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator
from datetime import UTC, datetime
from functools import partial
from itertools import count
from typing import Any, NamedTuple

from msgspec.structs import asdict

from wastewatch.analysis.budgets.store import in_force, stored_budgets
from wastewatch.analysis.budgets.use import read_uses
from wastewatch.analysis.problems.store import read_statuses
from wastewatch.analysis.report import sql as report_sql
from wastewatch.analysis.report.csv_tables import Table, report_table, table_of
from wastewatch.analysis.report.problem_waste import rank_problems
from wastewatch.analysis.report.report import build_report
from wastewatch.analysis.report.shares import by_project, by_tag
from wastewatch.analysis.report.whole import with_all_rows
from wastewatch.analysis.savings.input import read_services
from wastewatch.analysis.savings.states import shown_states
from wastewatch.analysis.signals.kinds import KINDS
from wastewatch.analysis.signals.queries import find, services_with_tag
from wastewatch.analysis.sums import ALL_ROWS
from wastewatch.analysis.totals import read_detections
from wastewatch.web.dashboard.executions import execution_rows, from_timeline
from wastewatch.web.dashboard.overview import chosen_key
from wastewatch.web.dashboard.page_context import PageContext, Row
from wastewatch.web.dashboard.savings_pages import replay
from wastewatch.web.dashboard.selection import Selection
from wastewatch.web.dashboard.signals import open_signals
from wastewatch.web.refusal import RefusalError

_AT_ONCE = 100_000
_SHARE = ("cost_usd", "wasted_usd")
_DETECTION = ("problem", "signature", "severity", "opened_at", "updated_at", "wasted_usd", "estimated_burn", "note")


class Source(NamedTuple):
    title: str
    read: Callable[[Any], Table]
    """Takes the `PageContext`, or if `spans_projects` any `Selection`. Blocks."""
    has_page: bool = True
    """False where the page that it is on already leads through all its rows."""
    spans_projects: bool = False
    has_period: bool = True
    """False if it is the same for every period."""


def _of_report(by: str, context: PageContext, *, with_savings: bool = False) -> Table:
    report = build_report(context.sums, context.settings, with_breakdown=False, with_savings=with_savings)
    return report_table(with_all_rows(report, context.sums, by), by)


def _bills(context: PageContext) -> Table:
    """With the overview's columns."""
    report = build_report(context.sums, context.settings, with_breakdown=False, with_savings=False)
    amounts = ("live_cost_usd", "export_billed_usd", "difference_usd")
    table = table_of(report.bill_days, "provider", "day", *amounts, "missing", "cost_usd")
    return Table(("provider", "day", "live_usd", "billed_usd", "difference_usd", "missing", "counted_usd"), table.rows)


def _unpriced(context: PageContext) -> Table:
    report = build_report(context.sums, context.settings, with_breakdown=False, with_savings=False)
    models = sorted((model for model in report.models if model.has_unpriced), key=lambda model: -model.unpriced_tokens)
    rows: list[list[object]] = [[m.provider, m.model, "", m.unpriced_calls, m.unpriced_tokens or None] for m in models]
    rows += [["", "", fee, None, None] for fee in report.unpriced_fees]
    return Table(("provider", "model", "fee", "unpriced_calls", "unpriced_tokens"), rows)


def _tag_values(selection: Selection) -> Table:
    key, _ = chosen_key(selection)
    found = by_tag(selection.sums, key or "team", ALL_ROWS, selection.settings.signals.service_tag)
    shares = [*found.values, *filter(None, [found.untagged])]
    return table_of((asdict(each) | {"key": key, "value": each.name} for each in shares), "key", "value", *_SHARE)


def _tag_keys(selection: Selection) -> Table:
    rows = selection.sums.query(report_sql("tag_keys"))
    return Table(("tag", "tagged_usd"), [(row["key"], row["usd"]) for row in rows])


def _projects(selection: Selection) -> Table:
    rows = (asdict(each) | {"project": each.name} for each in by_project(selection.sums))
    return table_of(rows, "project", "cost_usd", "billed_usd", "wasted_usd", "last_warning")


def _tools(context: PageContext) -> Table:
    services, tools = read_services(context.sums), defaultdict[str, float](float)
    for service in services:
        for tool, usd in zip(*service.by_tool, strict=True):
            tools[tool] += usd
    start = sum(each.start_usd for each in services)
    rest = max(sum(each.input_usd for each in services) - start - sum(tools.values()), 0.0)
    rows = [("tool", *each) for each in sorted(tools.items(), key=lambda each: -each[1])]
    return Table(("part", "tool", "usd"), [("start", "", start), *rows, ("rest", "", rest)])


def _in_pieces(read: Callable[..., list[Row]]) -> Iterator[Row]:
    """So that a list of millions is never in memory as objects."""
    for offset in count(0, _AT_ONCE):
        rows = read(limit=_AT_ONCE, offset=offset)
        yield from rows
        if len(rows) < _AT_ONCE:
            return


def _executions(context: PageContext) -> Table:
    rows = (
        row | {"waste_is_partial": row["severity"] and row["unknown_waste_calls"]}
        for row in _in_pieces(partial(execution_rows, context))
    )
    return table_of(rows, "execution_id", "severity", "last_seen", "calls", "cost_usd", "wasted_usd", "unpriced_calls")


def _calls(context: PageContext) -> Table:
    rows = _in_pieces(partial(from_timeline, context, "timeline_page", id=_needed(context, "id")))
    return table_of(
        (row for row in rows if row["is_call"]),
        *("number", "timestamp", "model", "tool_names", "status", "error", "input_tokens", "cache_read_tokens"),
        *("cache_write_tokens", "output_tokens", "cost_usd", "wasted_usd", "rules", "miss_cause"),
    )


def _detections(context: PageContext) -> Table:
    return table_of(read_detections(context.database, [(context.project, _needed(context, "id"))]), *_DETECTION)


def _problem_executions(context: PageContext) -> Table:
    rows = _in_pieces(partial(context.rows, "problem_executions", problem=_needed(context, "problem")))
    return table_of(rows, "execution_id", "severity", "last_seen", "wasted_usd", "estimated_burn")


def _symptoms(context: PageContext) -> Table:
    rows = [each for row in rank_problems(context.sums, _needed(context, "problem")) for each in row["symptoms"]]
    return table_of(rows, "signature", "rule", "executions", "wasted_usd", "estimated_burn")


def _open_signals(context: PageContext) -> Table:
    statuses = read_statuses(context.database, context.project)
    states = shown_states(context.all_sums, context.settings, statuses, dict.fromkeys(open_signals(statuses), ()))
    return Table(("problem", "state"), states.items())


def _findings(context: PageContext) -> Table:
    kind, sums = KINDS.get(_needed(context, "problem").partition(":")[0]), context.sums
    rows = find(kind, sums, context.settings, services_with_tag(sums)) if kind else []
    return table_of(rows, "signature", "first_at", "last_at", "usd", "note", "advice")


def _publications(context: PageContext) -> Table:
    signal, found = (
        _needed(context, "problem").partition(":")[0],
        read_detections(context.database, [(context.project, "")]),
    )
    rows = [each for each in reversed(found) if each.rule == signal]
    return table_of(rows, "signature", "severity", "opened_at", "estimated_burn", "note")


def _budget_uses(context: PageContext) -> Table:
    found, tag = (
        in_force(context.settings, stored_budgets(context.database, context.project), context.project),
        context.tag,
    )
    rows = [
        (
            use.tags,
            use.budget.period,
            use.budget.usd,
            use.spent.usd,
            use.usd_per_day,
            use.runs_out or "",
            use.budget.block,
        )
        for uses in read_uses(context.all_sums, found, datetime.now(UTC))
        for use in uses
        if not tag or use.tags.get(tag.key, "") == tag.value
    ]
    return Table(("tags", "period", "limit_usd", "spent_usd", "usd_per_day", "runs_out", "blocks"), rows)


def _what_if(context: PageContext) -> Table:
    return table_of(replay(context).services, "service", "cost_usd", "saving_usd", "low_usd", "high_usd")


def _needed(context: PageContext, key: str) -> str:
    if not context.query.get(key):
        raise RefusalError(400, f"the address needs ?{key}=")
    return context.query[key]


TABLES = {
    "tag": Source("Spend by tag", _tag_values, spans_projects=True),
    "tag-key": Source("Tags", _tag_keys, spans_projects=True),
    "project": Source("Projects", _projects, has_page=False, spans_projects=True),
    "day": Source("Spend by day", partial(_of_report, "day")),
    "model": Source("Spend by model", partial(_of_report, "model")),
    "billed": Source("Live against billed", _bills),
    "unpriced": Source("Unpriced usage", _unpriced),
    "saving": Source("Savings", partial(_of_report, "saving", with_savings=True)),
    "trade-off": Source("Trade-offs", partial(_of_report, "trade-off", with_savings=True)),
    "fix": Source("Saved by fixes", partial(_of_report, "fix", with_savings=True), has_period=False),
    "input": Source("Where input dollars go", _tools),
    "what-if": Source("What if, by service", _what_if),
    "problem": Source("Problems", partial(_of_report, "problem"), has_page=False),
    "open-signal": Source("Signals that fire now", _open_signals, has_period=False),
    "problem-execution": Source("Executions", _problem_executions, has_page=False),
    "symptom": Source("Symptoms", _symptoms),
    "finding": Source("Findings", _findings),
    "publication": Source("When it was published", _publications, has_period=False),
    "execution": Source("Executions", _executions, has_page=False),
    "call": Source("Calls", _calls, has_page=False, has_period=False),
    "detection": Source("Detections", _detections, has_period=False),
    "budget": Source("Use of budgets", _budget_uses, has_period=False),
}


def tables_at_end(template: str, values: Row) -> list[tuple[str, Source, Row]]:
    """The tables that a page offers below its content, unless they are empty, each with what its address needs."""
    about = {"problem": values.get("name")}
    offered: dict[str, dict[str, Any]] = {
        "problems": {"problem": values.get("problems"), "open-signal": values.get("signals")},
        "problem": dict.fromkeys(("problem-execution", "symptom"), values.get("problem")),
        "signal": {"finding": getattr(values.get("signal"), "findings", None), "publication": values.get("published")},
        "execution": {"call": values.get("events"), "detection": values.get("problems")},
        "budgets": {"budget": values.get("budgets")},
        "what_if": {"what-if": values.get("asked")},
    }
    query = {"id": values["execution"]["execution_id"]} if template == "execution" else values.get("asked", about)
    return [(name, TABLES[name], query) for name, rows in offered.get(template, {}).items() if rows]
