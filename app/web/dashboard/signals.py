"""The page of a signal. Its problem is its signature."""

from wastewatch.analysis.report.breakdown import break_down
from wastewatch.analysis.signals.kinds import KINDS
from wastewatch.analysis.signals.queries import find, read_traffic, services_with_tag, summarise
from wastewatch.analysis.signals.spend_signals import MAX_DRIVERS, evaluate
from wastewatch.analysis.totals import read_detections
from wastewatch.schemas.phrases import counted
from wastewatch.schemas.signal_messages import SIGNAL_MESSAGES
from wastewatch.services.problem_actions import history_of
from wastewatch.web.dashboard import snippets
from wastewatch.web.dashboard.page_context import PageContext, View

_PUBLISHED = 20


def is_signal(signature: str) -> bool:
    return signature in SIGNAL_MESSAGES or signature.partition(":")[0] in KINDS


def signal_page(context: PageContext, signature: str) -> View:
    name, settings, sums = signature.partition(":")[0], context.settings, context.sums
    if kind := KINDS.get(name):
        services = services_with_tag(sums)
        findings = find(kind, sums, settings, services)
        traffic = None if findings else read_traffic(sums, settings, services)
        # The one that the link was about leads the page.
        findings.sort(key=lambda finding: finding.signature != signature)
        signal = summarise(kind, findings, settings, has_calls=context.newest_day is not None, traffic=traffic)
        judged_over = "in the last minutes" if kind.is_urgent else "over today and yesterday"
    else:
        evaluation = evaluate(sums, settings)
        signal = next(signal for signal in evaluation.signals if signal.signal == name)
        if signal.fired:
            break_down(sums, evaluation, MAX_DRIVERS)
        judged_over = f"over the last {counted(settings.signals.period_days, 'day')}"
    # The bare name of a signal across executions only lists its findings, each of which is a problem.
    has_state = signature != name or not kind or any(finding.signature == name for finding in signal.findings)
    published = [found for found in read_detections(context.database, [(context.project, "")]) if found.rule == name]
    return "signal", {
        "signal": signal,
        "name": signature,
        "judges_services": name in KINDS,
        "signature": signature,
        "judged_over": judged_over,
        "published": published[::-1][:_PUBLISHED],
        "thresholds": snippets.table(f"signals.{name}", getattr(settings.signals, name)),
        "history": history_of(context.all_sums, settings, signature),
        "mute": snippets.mute_problem(context.project, signature) if has_state else "",
        "has_state": has_state,
    }
