"""The page of a signal. Its problem is its signature."""

from datetime import UTC, date, datetime

from wastewatch.analysis.report.breakdown import break_down
from wastewatch.analysis.report.models import read_model_names, rename_drivers
from wastewatch.analysis.signals.kinds import KINDS
from wastewatch.analysis.signals.queries import find, read_traffic, services_with_tag, summarise
from wastewatch.analysis.signals.signal import SignalFinding
from wastewatch.analysis.signals.spend_signals import MAX_DRIVERS, evaluate
from wastewatch.analysis.totals import read_detections
from wastewatch.schemas.outages import OUTAGE, STORM
from wastewatch.schemas.phrases import counted
from wastewatch.schemas.problem import Statuses
from wastewatch.schemas.signal_messages import SIGNAL_MESSAGES
from wastewatch.sinks.clickhouse.period import Period
from wastewatch.web.dashboard import snippets
from wastewatch.web.dashboard.page_context import PageContext, View
from wastewatch.web.dashboard.problem_state import state_of
from wastewatch.web.dashboard.selection import choose
from wastewatch.web.refusal import RefusalError

_PUBLISHED = 20


def is_signal(signature: str) -> bool:
    return signature in SIGNAL_MESSAGES or signature.partition(":")[0] in KINDS


def open_signals(statuses: Statuses) -> list[str]:
    return sorted(name for (_, name), status in statuses.items() if is_signal(name) and not status.is_closed)


def signal_page(context: PageContext, signature: str) -> View:
    if (
        (at := _time_asked(context))
        and not context.choice.query
        and at.date() <= (context.choice.period.since or date.min)
    ):
        # A link in an old notification still has to show its outage.
        context.choice = choose({"days": "all"}, context.today)
    name, settings, sums = signature.partition(":")[0], context.settings, context.sums
    if kind := KINDS.get(name):
        services = services_with_tag(sums)
        findings = find(kind, sums, settings, services)
        traffic = None if findings else read_traffic(sums, settings, services)
        # The one that the link was about leads the page. Without a time, of several outages that is the latest.
        findings.sort(key=lambda f: (f.signature != signature, _seconds_from(f, at) if kind.is_urgent else 0))
        signal = summarise(kind, findings, settings, has_calls=context.newest_day is not None, traffic=traffic)
        judged_over = "in the last minutes" if kind.is_urgent else "over today and yesterday"
    else:
        evaluation = evaluate(sums, settings)
        signal = next(signal for signal in evaluation.signals if signal.signal == name)
        if signal.fired:
            break_down(sums, evaluation, MAX_DRIVERS)
            rename_drivers(signal, read_model_names(sums))
        judged_over = f"over the last {counted(settings.signals.period_days, 'day')}"
    # The bare name of a signal across executions only lists its findings, each of which is a problem.
    has_state = signature != name or not kind or any(finding.signature == name for finding in signal.findings)
    published = [found for found in read_detections(context.database, [(context.project, "")]) if found.rule == name]
    own = next((found for found in reversed(published) if found.signature == signature), None)
    return "signal", {
        "symptom_of": own and own.evidence.get("symptom_of"),
        "signal": signal,
        "name": signature,
        "judges_services": name in KINDS,
        "signature": signature,
        "judged_over": judged_over,
        "published": published[::-1][:_PUBLISHED],
        "thresholds": snippets.table(f"signals.{name}", getattr(settings.signals, name)),
        **state_of(context, signature),
        "outage": signal.findings[0] if name == OUTAGE and signal.findings else None,
        "mute": snippets.mute_problem(context.project, signature) if has_state else "",
        "has_state": has_state,
        "has_savings": bool(kind and kind.is_saving),
    }


def outages_behind(context: PageContext, problem: str, period: Period) -> list[SignalFinding]:
    """Those of the period that the problem is a symptom of, the latest first."""
    if problem.partition(":")[0] != STORM:
        return []
    found = find(KINDS[OUTAGE], context.all_sums.during(period), context.settings)
    own = [outage for outage in found if problem in KINDS[OUTAGE].symptoms(outage.evidence)]
    return sorted(own, key=lambda outage: outage.last_at, reverse=True)


def _time_asked(context: PageContext) -> datetime | None:
    try:
        return datetime.fromtimestamp(int(text), UTC) if (text := context.query.get("at")) else None
    except (ValueError, OverflowError, OSError):
        raise RefusalError(400, "at must be a time in seconds since 1970") from None


def _seconds_from(finding: SignalFinding, at: datetime | None) -> float:
    if at is None:
        return -finding.last_at.timestamp()
    return max((finding.first_at - at).total_seconds(), (at - finding.last_at).total_seconds(), 0)
