"""A report's figures from the stored sums, and the same counted again from the facts, through the documented views."""

from collections import Counter, defaultdict
from datetime import date
from decimal import Decimal

from wastewatch.analysis.report.report import build_report
from wastewatch.analysis.signals.kinds import KINDS
from wastewatch.analysis.signals.queries import view_parameters
from wastewatch.schemas.signal_messages import SIGNAL_MESSAGES

_IN_PERIOD = "project = {project:String} AND day BETWEEN {since:Date} AND {until:Date}"
_TOKENS = ("input_tokens", "cache_read_tokens", "output_tokens")
_TYPES = {str: "String", date: "Date", int: "UInt32", float: "Float64"}


def summed(sums, settings):
    report = build_report(sums, settings, tag_values=10**6)
    figures = {("wasted",): report.wasted_usd}
    for row in report.rows:
        figures |= {(row.day, row.model, row.source, name): getattr(row, name) for name in ("cost_usd", *_TOKENS)}
    figures |= {("tag", each.key, each.value): each.cost_usd for each in report.tags}
    figures |= {("signature", each.signature): each.wasted_usd for each in report.signatures}
    figures |= {("problem", each.problem): each.wasted_usd for each in report.problems}
    figures |= {("executions", each.signature): each.executions for each in report.signatures if not sums.tag}
    figures |= {("execution", e.execution_id): (e.calls, e.cost_usd, e.wasted_usd) for e in report.executions}
    assert report.wasted_usd <= report.avoidable_usd + _muted(report) <= report.cost_usd
    return {key: value for key, value in figures.items() if value}


def _muted(report):
    """The waste of problems that are off the savings list."""
    listed = {saving.problem for saving in report.savings}
    return sum(each.wasted_usd for each in report.problems if each.problem not in listed)


def recounted(database, project, period, tag=None):
    scope = {"project": project, **period.parameters()}

    def has_tag(row):
        return not tag or row["tags"].get(tag.key, "") == tag.value

    figures, executions = Counter(), defaultdict(lambda: [0, Decimal(0), Decimal(0)])
    for row in filter(has_tag, database.query(f"SELECT * FROM usage WHERE {_IN_PERIOD}", scope)):
        cost = row["cost_usd"] or 0
        figures[row["day"], row["model"], row["source"], "cost_usd"] += cost
        figures.update({(row["day"], row["model"], row["source"], name): row[name] for name in _TOKENS})
        figures.update({("tag", key, value): cost for key, value in row["tags"].items()})
        if row["execution_id"]:
            executions[row["execution_id"]][0] += 1
            executions[row["execution_id"]][1] += cost
    calls = database.query(f"SELECT execution_id, id, tags FROM calls WHERE {_IN_PERIOD}", scope)
    tagged = {(row["execution_id"], row["id"]) for row in filter(has_tag, calls)}
    found = database.query("SELECT * FROM detections WHERE project = {project:String} AND execution_id != ''", scope)
    detections, holding = {row["id"]: row for row in found}, set()
    for claim in database.query(f"SELECT * FROM claims WHERE {_IN_PERIOD} AND usd > 0", scope):
        detection = detections[claim["detection_id"]]
        holding.add(detection["id"])
        if (claim["execution_id"], claim["event_id"]) in tagged:
            keys = ("wasted",), ("signature", detection["signature"]), ("problem", detection["problem"])
            figures.update(dict.fromkeys(keys, claim["usd"]))
            executions[claim["execution_id"]][2] += claim["usd"]
    open_in_period = {
        (row["signature"], row["execution_id"])
        for row in found
        if row["id"] in holding
        or (row["opened_at"].date() <= scope["until"] and row["updated_at"].date() >= scope["since"])
    }
    figures.update(("executions", signature) for signature, _ in open_in_period if not tag)
    costliest = sorted(executions.items(), key=lambda item: (-item[1][1], item[0]))[:20]
    return {key: value for key, value in figures.items() if value} | {("execution", k): tuple(v) for k, v in costliest}


def rows_of_view(database, name, parameters):
    arguments = ", ".join(f"{key} = {{{key}:{_TYPES[type(value)]}}}" for key, value in parameters.items())
    return database.query(f"SELECT * FROM {name}({arguments})", parameters)


def assert_finds_as_its_view(sums, settings, name):
    parameters = view_parameters(KINDS[name], settings, sums.project, sums.period)
    stored, direct = KINDS[name].read(sums, parameters), rows_of_view(sums.database, name, parameters)
    assert sorted(map(_rounded, stored), key=str) == sorted(map(_rounded, direct), key=str), name


def assert_spend_signals_as_their_views(sums, settings, signals):
    scope = {"project": sums.project, **sums.period.parameters()}
    for signal in (each for each in signals if each.signal in SIGNAL_MESSAGES):
        (row,) = rows_of_view(sums.database, signal.signal, scope | dict(getattr(settings.signals, signal.signal)))
        figures = {name: getattr(signal, name) for name in ("fired", "value", "wasted_usd")}
        assert _rounded(figures) == _rounded({name: row[name] for name in figures}), signal.signal
        for drivers, parts in (signal.models, row["models"]), (signal.days, row["days"]):
            assert all(abs(each.usd - {str(k): v for k, v in parts.items()}[each.name]) < 1e-6 for each in drivers)


def _rounded(row):
    return {key: round(float(v), 6) if isinstance(v, float | Decimal) else v for key, v in sorted(row.items())}
