"""Keeping receivers in step with a problem's state, from its first message until it ends."""

from collections.abc import Iterator
from decimal import Decimal
from typing import Literal

from msgspec.structs import replace

from wastewatch.schemas.detection import SEVERITY_RANK
from wastewatch.schemas.hashes import digest
from wastewatch.schemas.outages import OUTAGE_GAP_SECONDS
from wastewatch.schemas.problem import RATE_DOUBLED, ProblemChange, Statuses
from wastewatch.schemas.times import to_datetime
from wastewatch.sinks.notify.builders import alert_key
from wastewatch.sinks.notify.records import Alert, Cause, Changes, Notification, ReportedDetection
from wastewatch.sinks.notify.settings import Route

REWRITTEN_AFTER_SECONDS = 86_400
"""The journal forgets what is not written again."""
_CLOCK_SECONDS = 0.001
_NEWS_SECONDS = 60


def name_of(destination: str, project: str, problem: str) -> str:
    return f"{destination}/{alert_key(project, problem)}"


def raised(known: Alert | None, message: Notification, regressions: int, status: ProblemChange | None) -> Alert:
    """The alert once that message has been sent."""
    alert = known or Alert(
        destination=message.destination,
        project=message.project,
        problem=message.problem,
        notified=message.severity,
        leading=message.findings[0],
        last_at=message.last_at,
        changed_at=message.created_at,
        regressions=regressions,
        number=status.number if status else 0,
        raised_by=message.id,
        first_at=message.last_at,
        span=message.span,
    )
    alert.notified = max(alert.notified, message.severity, key=SEVERITY_RANK.__getitem__)
    alert.last_at = max(alert.last_at, message.last_at)
    return alert


def following(alert: Alert, cause: Cause) -> Alert:
    """The alert as one about that cause. If it was raised for a symptom, the receiver goes on knowing it as that."""
    if alert.problem != cause.problem:
        alert = replace(
            alert,
            problem=cause.problem,
            key=alert_key(alert.project, alert.problem),
            last_at=cause.opened_at,
            regressions=cause.regressions,
            number=0,
        )
    return replace(alert, leading=cause.leading, span=cause.span)


def superseded(name: str, alert: Alert, route: Route | None, cause: Cause, now: float) -> Changes:
    """The end of a symptom's alert, where its cause has another."""
    return _ended(name, alert, route, f"It is part of {cause.problem}, which has an alert already.", now)


def adopted(destination: str, status: ProblemChange, now: float) -> Alert:
    """For a problem that a notifier whose journal is gone may have told of."""
    leading = ReportedDetection(
        id="",
        revision=0,
        rule=status.problem.partition(":")[0],
        signature=status.problem,
        severity="warning",
        note="",
        suggested_action="",
        estimated_burn=Decimal(0),
        wasted_usd=Decimal(0),
    )
    return Alert(
        destination=destination,
        project=status.project,
        problem=status.problem,
        notified="warning",
        leading=leading,
        last_at=0,
        changed_at=now,
        regressions=status.regressions,
        number=status.number,
        is_acknowledged=status.state in ("acknowledged", "snoozed"),
    )


def follow(name: str, alert: Alert, route: Route | None, statuses: Statuses, now: float) -> Changes | None:
    """What the problem's present state means for the alert, if anything."""
    covered = list(_covered(alert, statuses))
    latest = max(covered, key=lambda status: status.changed_at, default=None)
    changes = Changes(alerts={name: alert})
    if route is None:
        return Changes(alerts={name: None})
    if latest and latest.state == "snoozed" and alert.span and is_over(alert.span[1], now):
        # The status stays as it is until the snooze ends, and the alert need not.
        return _ended(name, alert, route, "It has stopped, and is still snoozed.", now)
    if latest and _has_ended(alert, covered):
        changes.alerts[name] = None
        if route.hears_of_endings:
            _send(changes, alert, "resolved", latest, now)
        return changes
    if latest and alert.project and alert.problem and latest.number != alert.number:
        alert.number, was_acknowledged = latest.number, alert.is_acknowledged
        alert.is_acknowledged = latest.state in ("acknowledged", "snoozed")
        if alert.is_acknowledged and not was_acknowledged and route.body_format == "pagerduty":
            _send(changes, alert, "acknowledged", latest, now)
    elif now - alert.changed_at < REWRITTEN_AFTER_SECONDS:
        return None
    alert.changed_at = now
    return changes


def deleted(name: str, alert: Alert, route: Route | None, now: float) -> Changes:
    """The end of an alert whose project has been deleted, and so has no status any more."""
    return _ended(name, alert, route, "Its project was deleted.", now)


def is_over(last_failure: float, now: float) -> bool:
    """With time for the news of a later failure to arrive."""
    return now - last_failure > OUTAGE_GAP_SECONDS + _NEWS_SECONDS


def reason_to_wake(alert: Alert, status: ProblemChange, now: float) -> str:
    """Why on-call has to hear that a snooze is over, though nothing was held. Empty if there is no need."""
    if status.by_hand or status.state not in ("open", "regressed"):
        return ""
    if alert.span and now - alert.span[1] < _NEWS_SECONDS:
        return "The snooze ended, and calls are still failing."
    return RATE_DOUBLED if status.note == RATE_DOUBLED else ""


def _ended(name: str, alert: Alert, route: Route | None, note: str, now: float) -> Changes:
    changes, at = Changes(alerts={name: None}), to_datetime(alert.changed_at)
    if route and route.hears_of_endings:
        status = ProblemChange(
            project=alert.project,
            problem=alert.problem,
            number=alert.number + 1,
            state="resolved",
            changed_at=at,
            note=note,
            seen_until=at,
        )
        _send(changes, alert, "resolved", status, now)
    return changes


def message_about(
    alert: Alert, kind: Literal["acknowledged", "resolved", "escalation"], status: ProblemChange, now: float
) -> Notification:
    return Notification(
        id=digest(f"{alert.destination}/{alert.project}/{alert.problem}/{kind}/{status.rank}{alert.raised_by}", 32),
        destination=alert.destination,
        created_at=now,
        kind=kind,
        severity=alert.notified,
        project=alert.project,
        wasted_usd=Decimal(0),
        findings=[alert.leading],
        executions=0,
        problem=alert.problem,
        alert=alert.key or alert_key(alert.project, alert.problem),
        span=alert.span,
        remark=" ".join(filter(None, ["It is not waste." if status.state == "not_waste" else "", status.note])),
    )


def _send(
    changes: Changes, alert: Alert, kind: Literal["acknowledged", "resolved"], status: ProblemChange, now: float
) -> None:
    message = message_about(alert, kind, status, now)
    changes.outbox[message.id] = message


def _covered(alert: Alert, statuses: Statuses) -> Iterator[ProblemChange]:
    if alert.project and alert.problem:
        return filter(None, [statuses.get((alert.project, alert.problem))])
    return (s for s in statuses.values() if alert.project in ("", s.project) and alert.problem in ("", s.problem))


def _has_ended(alert: Alert, covered: list[ProblemChange]) -> bool:
    if alert.project and alert.problem and covered[0].regressions > alert.regressions:
        # It was resolved and came back between two looks.
        return True
    # A status that does not reach the alert's own calls is that of the time before, and is about to change.
    return all(status.is_closed for status in covered) and any(
        status.state == "not_waste" or status.seen_until.timestamp() >= alert.last_at - _CLOCK_SECONDS
        for status in covered
    )
