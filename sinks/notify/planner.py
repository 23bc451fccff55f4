"""Deciding who hears what, and when. No clock and no I/O: the time is passed in, and changes are handed back.

1. An execution's first warning waits a few seconds for other rules.
2. It is then sent, and starts a quiet period for its problem, or it is held for the summary of one.
3. When it turns critical it is sent again, unless its quiet period has had a critical message already.
4. A symptom of a signal is left to that signal's alert, as `causes` says. A likely one waits for the signal.
5. Of an acknowledged problem only the first critical execution is sent. A snoozed one's are held until it wakes.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from itertools import takewhile
from typing import TypeVar

from msgspec.structs import replace

from wastewatch.runtime.kafka.deletions import project_hash
from wastewatch.schemas.detection import SEVERITY_RANK, Detection
from wastewatch.schemas.event import MAX_NAME_CHARS, MAX_TAGS
from wastewatch.schemas.problem import BUDGET, ProblemChange, Statuses
from wastewatch.schemas.times import to_datetime
from wastewatch.sinks.notify import alerts
from wastewatch.sinks.notify.builders import about, count_signature, hold, reported, summary
from wastewatch.sinks.notify.causes import OUTAGE_SECONDS, Causes, fold, group_of
from wastewatch.sinks.notify.groups import (
    NEW_RUN_SECONDS,
    group_for,
    has_rested,
    inherited_key,
    is_news,
    regressions_at,
    take_over,
)
from wastewatch.sinks.notify.records import Alert, Cause, Changes, Notification, NotificationGroup, QuietPeriod
from wastewatch.sinks.notify.routing import Router
from wastewatch.sinks.notify.settings import NotifySettings

REMEMBER_SECONDS = 3 * 86_400
_MAX_DETECTIONS = 50
_FOLLOW_SECONDS = 10
_ADOPT_SECONDS = 600

T = TypeVar("T")


class Planner:
    """Each step yields the Changes that `restore` needs to repeat it. Store them before the next step."""

    def __init__(self, settings: NotifySettings) -> None:
        self._settings = settings
        self.router = Router(settings.all_routes())
        self._groups: dict[str, NotificationGroup] = {}
        self._waiting: dict[str, NotificationGroup] = {}
        self._periods: defaultdict[tuple[str, str], dict[str, QuietPeriod]] = defaultdict(dict)
        self._alerts: dict[str, Alert] = {}
        self._causes = Causes()
        self._statuses: Statuses = {}
        self._follow_at = 0.0
        self.outbox: dict[str, Notification] = {}

    def restore(self, changes: Changes) -> None:
        for key, group in changes.groups.items():
            _put(self._groups, key, group)
            _put(self._waiting, key, group if group and group.due_at is not None else None)
        for key, period in changes.quiet_periods.items():
            if period:
                self._periods[period.destination, period.project][key] = period
            else:
                for periods in self._periods.values():
                    periods.pop(key, None)
        for key, alert in changes.alerts.items():
            _put(self._alerts, key, alert)
        for key, notification in changes.outbox.items():
            _put(self.outbox, key, notification)
        for key, cause in changes.causes.items():
            _put(self._causes.known, key, cause)
        if changes.causes:
            self.learn(self._causes.statuses)

    def learn(self, statuses: Statuses) -> None:
        """Takes the problems' states. They have a topic of their own, and are not journalled."""
        self._causes.statuses, self._follow_at = statuses, 0
        self._statuses = self._causes.shared_statuses()

    def forget(self, deletions: Mapping[str, float], now: float) -> Iterator[Changes]:
        """Takes when projects were deleted, by `project_hash`. Their open alerts are resolved."""
        for name, alert in list(self._alerts.items()) if deletions else ():
            if alert.changed_at <= deletions.get(project_hash(alert.project), -1):
                route = self.router.routes.get(alert.destination)
                yield self._applied(alerts.deleted(name, alert, route, now))
        for key, group in list(self._groups.items()) if deletions else ():
            if group.changed_at <= deletions.get(project_hash(group.project), 0):
                periods = self._periods.get((group.destination, group.project), {})
                yield self._applied(Changes(groups={key: None}, quiet_periods=dict.fromkeys(periods)))
        for key, cause in list(self._causes.known.items()):
            if cause.changed_at <= deletions.get(project_hash(cause.project), -1):
                yield self._applied(Changes(causes={key: None}))

    def adopt(self, now: float) -> Iterator[Changes]:
        """For an empty journal: takes the problems that are open, or were just now, as alerts that PagerDuty may hold.

        Resolving one that it does not hold does nothing. Other receivers would hear the end of what they never heard.
        """
        recent = [
            s for s in self._statuses.values() if not s.is_closed or now - s.changed_at.timestamp() < _ADOPT_SECONDS
        ]
        for destination in [name for name, route in self.router.routes.items() if route.body_format == "pagerduty"]:
            heard = [status for status in recent if self.router.may_hear(destination, status.project)]
            projects = Counter(status.problem for status in heard)
            crowds = [replace(s, project="") for s in heard if projects[s.problem] > self._settings.notify_projects]
            for key, status in {status.key: status for status in heard + crowds}.items():
                name = alerts.name_of(destination, *key)
                yield self._applied(Changes(alerts={name: alerts.adopted(destination, status, now)}))

    def hear(self, detection: Detection, now: float) -> Iterator[Changes]:
        """Hearing a revision twice changes nothing."""
        if now - detection.updated_at.timestamp() > self._settings.notify_max_age_seconds:
            return
        if cause := self._causes.revised(detection, now):
            yield self._applied(Changes(causes={cause.leading.id: cause}))
            yield from self._take_over_symptoms(cause, now)
        is_renewal = detection.execution_id is None and detection.change == "updated"
        # An outage goes on being published, because it can spread to another team.
        if detection.severity == "info" or (is_renewal and not cause):
            return
        for destination, rank in self.router.least_severities(detection).items():
            for changes in take_over(self._groups, self._statuses, destination, detection, now):
                yield self._applied(changes)
            yield from self._update(destination, rank, detection, now)

    def advance(self, now: float) -> Iterator[Changes]:
        """Puts what has become due into the outbox."""
        if now >= self._follow_at:
            self._follow_at = now + _FOLLOW_SECONDS
            yield from self._follow_alerts(now)
        for key, group in list(self._waiting.items()):
            if cause := self._causes.of(group):
                yield self._applied(fold(key, cause, self._groups, now, self._settings.notify_gather_seconds))
        for key, group in list(self._waiting.items()):
            if group.due_at is None or group.due_at > now:
                continue
            if self._state(group) == "snoozed" and (cause := self._causes.told_by(group)):
                # It is told when the snooze ends, unless it is over by then.
                if alerts.is_over(cause.last_at, now):
                    group.due_at, group.settled = None, group.severity
                    yield self._applied(Changes(groups={key: group}))
            elif not group.has_awaited_outage and self._causes.is_expected(group, self._waiting):
                group.due_at, group.has_awaited_outage = now + OUTAGE_SECONDS, True
                yield self._applied(Changes(groups={key: group}))
            else:
                yield self._applied(self._settle(key, group, now))
        for scope, periods in list(self._periods.items()):
            for key, period in list(periods.items()):
                if period.ends_at > now:
                    continue
                if not (period.executions and self._state(period) == "snoozed"):
                    yield self._applied(self._close(key, period, now))
                elif now - period.ends_at >= alerts.REWRITTEN_AFTER_SECONDS:
                    period.ends_at = now
                    yield self._applied(Changes(quiet_periods={key: period}))
            if not periods:
                del self._periods[scope]
        # Groups are kept in the order of their last change.
        while self._groups and next(iter(self._groups.values())).changed_at < now - REMEMBER_SECONDS:
            del self._groups[next(iter(self._groups))]
        for key in [key for key, cause in self._causes.known.items() if cause.changed_at < now - REMEMBER_SECONDS]:
            del self._causes.known[key]

    def done(self, notification: Notification) -> Changes:
        return self._applied(Changes(outbox={notification.id: None}))

    def _applied(self, changes: Changes) -> Changes:
        self.restore(changes)
        return changes

    def _state(self, of: NotificationGroup | QuietPeriod) -> str:
        status = self._statuses.get((of.project, of.problem))
        return status.state if status else "open"

    def _follow_alerts(self, now: float) -> Iterator[Changes]:
        routes = self.router.routes
        for name, alert in list(self._alerts.items()):
            was_acknowledged, number = alert.is_acknowledged, alert.number
            status = self._statuses.get((alert.project, alert.problem))
            if not (changes := alerts.follow(name, alert, routes.get(alert.destination), self._statuses, now)):
                continue
            if changes.alerts[name] is None and status and not status.by_hand and self._has_more_to_say(alert):
                self._follow_at = now
                continue
            periods = self._periods[alert.destination, alert.project]
            own = {key: period for key, period in periods.items() if period.problem == alert.problem}
            has_woken = number != alert.number and (was_acknowledged or not alert.span)
            reason = alerts.reason_to_wake(alert, status, now) if status and has_woken else ""
            if changes.alerts[name] is None:
                # What was held is over too, and if it comes back it must not wait.
                changes.quiet_periods |= dict.fromkeys(own)
            elif status and reason and not (any(p.executions for p in own.values()) or self._has_more_to_say(alert)):
                message = alerts.message_about(alert, "escalation", replace(status, note=reason), now)
                changes.outbox[message.id] = message
            yield self._applied(changes)

    def _has_more_to_say(self, alert: Alert) -> bool:
        """Whether a message waits that belongs before the alert's end. One about a regression belongs after it."""
        return any(
            (group.destination, group.project, group.problem) == (alert.destination, alert.project, alert.problem)
            and group.regressions <= alert.regressions
            for group in self._waiting.values()
        )

    def _update(self, destination: str, least: int, detection: Detection, now: float) -> Iterator[Changes]:
        found, at = reported(detection), detection.updated_at.timestamp()
        key, group = group_for(self._groups, self._statuses, destination, detection, found, now)
        group = group or NotificationGroup(
            destination=destination,
            project=detection.project[:100],
            execution_id=detection.execution_id[:512] if detection.execution_id else None,
            changed_at=now,
            first_at=at,
            regressions=regressions_at(self._statuses, detection),
        )
        known = group.findings.get(found.id) or group.findings.get(inherited_key(found))
        is_of_earlier_run = at <= group.first_at - NEW_RUN_SECONDS and has_rested(group, now)
        if group.is_superseded or (not is_news(found, known) if known else is_of_earlier_run):
            return
        raises_severity = not group.findings or SEVERITY_RANK[found.severity] > SEVERITY_RANK[group.severity]
        if not known and len(group.findings) >= _MAX_DETECTIONS and not raises_severity:
            return
        changes = Changes(groups={key: group})
        if held := self._counting(group):
            held.wasted_usd += found.wasted_usd - (known.wasted_usd if known else 0)
            held.critical += raises_severity
            if all(other.signature != found.signature for other in group.findings.values()):
                count_signature(held, found.signature, 1)
            changes.quiet_periods[group.counted_in] = held
        elif group.notified and (matching := self._matching(group)):
            # Other executions may trip the rules of the same loop in another order.
            count_signature(matching[1], found.signature, 0)
            changes.quiet_periods[matching[0]] = matching[1]
        group.findings.pop(inherited_key(found), None)
        group.findings[found.id] = found
        group.tags = {name[:64]: text[:MAX_NAME_CHARS] for name, text in list(detection.tags.items())[:MAX_TAGS]}
        group.changed_at = now
        group.last_at = max(group.last_at, at) if detection.execution_id else detection.opened_at.timestamp()
        due_at = now + self._settings.notify_gather_seconds
        if group.due_at is None and SEVERITY_RANK[group.severity] >= max(least, SEVERITY_RANK[group.settled] + 1):
            group.due_at = due_at
        elif group.due_at and group.symptoms:
            group.due_at = min(group.due_at, due_at)
        yield self._applied(changes)

    def _counting(self, group: NotificationGroup) -> QuietPeriod | None:
        """The period whose summary includes the group."""
        scopes = (self._periods[group.destination, project] for project in (group.project, ""))
        return next((periods[group.counted_in] for periods in scopes if group.counted_in in periods), None)

    def _matching(self, group: NotificationGroup) -> tuple[str, QuietPeriod] | None:
        """Of the project's quiet periods that have the group's problem, the one that has said the most."""
        problems, state = group.causes, self._state(group)

        def takes(period: QuietPeriod) -> bool:
            is_related = not period.signatures.keys().isdisjoint(problems)
            return period.problem == group.problem or (is_related and "snoozed" not in (state, self._state(period)))

        matches = [item for item in self._periods[group.destination, group.project].items() if takes(item[1])]
        return min(matches, key=lambda item: (-SEVERITY_RANK[item[1].notified], item[1].ends_at, item[0]), default=None)

    def _period_for(self, group: NotificationGroup, name: str, now: float) -> tuple[str, QuietPeriod]:
        """A new one has this name. One for a crowd of projects or of problems counts as notified from the start."""
        if matching := self._matching(group):
            return matching
        period = self._new_period(group.destination, group.project, group.problem, now)
        if self._state(group) == "snoozed":
            return name, period
        own = self._periods[group.destination, group.project]
        alike = {
            key: other
            for (destination, _), periods in self._periods.items()
            if destination == group.destination
            for key, other in periods.items()
            if other.problem == group.problem
        }
        if shared := next((item for item in alike.items() if not item[1].project), None):
            return shared
        if len(alike) >= self._settings.notify_projects:
            period.project, period.notified = "", "warning"
        elif len(own) >= self._settings.notify_burst:
            period.problem, period.overflow, period.notified = "", True, "warning"
            return next((item for item in own.items() if item[1].overflow), (name, period))
        return name, period

    def _settle(self, key: str, group: NotificationGroup, now: float) -> Changes:
        changes = Changes(groups={key: group})
        own = self._causes.unexplained(group)
        problem = group.problem if group.problem in own or group.notified_as or not own else own[0]
        group.due_at, group.settled, group.notified_as = None, group.severity, problem
        status, state = self._statuses.get((group.project, group.problem)), self._state(group)
        alert = self._alerts.get(alerts.name_of(group.destination, group.project, group.problem))
        was_dealt_with = status and status.is_closed and status.by_hand and group.regressions <= status.regressions
        # A budget that is spent anew has a new detection, and may have begun to block.
        is_spent = group.severity == "critical" and group.problem.partition(":")[0] == BUDGET
        is_escalation = is_spent or (group.severity == "critical" and not (alert and alert.notified == "critical"))
        if (
            was_dealt_with
            or self._is_more_of_the_past(group, status, now)
            or (state == "acknowledged" and not is_escalation)
        ):
            return changes
        message = about(group, key, now)
        name, period = self._period_for(group, message.id, now)
        changes.quiet_periods[name] = period
        is_worse = SEVERITY_RANK[group.severity] > SEVERITY_RANK[period.notified]
        if state != "snoozed" and (is_worse or (is_spent and period.project and period.problem == group.problem)):
            period.notified, group.notified = group.severity, True
            for signature in group.problem, *(found.signature for found in message.findings):
                count_signature(period, signature, 0)
            is_back = state == "regressed" or (status is not None and group.regressions > status.regressions)
            message.has_regressed = not alert and is_back
            self._tell(message, group.regressions, changes)
        elif not self._counting(group):
            group.counted_in = name
            hold(period, group)
            if state == "snoozed":
                period.ends_at, period.was_snoozed = now, True
        return changes

    def _is_more_of_the_past(self, group: NotificationGroup, status: ProblemChange | None, now: float) -> bool:
        """Whether it is about calls of a problem that is over, of which another piece of the log has just told."""
        if not (group.execution_id and status and status.state == "resolved") or group.regressions > status.regressions:
            return False
        lately = takewhile(lambda other: now - other.changed_at < NEW_RUN_SECONDS, reversed(self._groups.values()))
        own = group.destination, group.project, group.problem
        return any(other.notified and (other.destination, other.project, other.problem) == own for other in lately)

    def _tell(self, message: Notification, regressions: int, changes: Changes) -> None:
        name = alerts.name_of(message.destination, message.project, message.problem)
        status = self._statuses.get((message.project, message.problem))
        alert, known = self._alerts.get(name), self._causes.in_project(message.project)
        message.alert = alert.key if alert and alert.key else message.alert
        message.span = next((cause.span for cause in known if cause.problem == message.problem), None)
        changes.outbox[message.id] = message
        changes.alerts[name] = alerts.raised(alert, message, regressions, status)

    def _take_over_symptoms(self, cause: Cause, now: float) -> Iterator[Changes]:
        """What was held or sent of its symptoms before it was known becomes its own."""

        def explains(of: Alert | QuietPeriod, *times: float) -> bool:
            return all(self._causes.explaining(of.project, of.problem, at) is cause for at in times)

        for key, period in [item for periods in self._periods.values() for item in periods.items()]:
            if period.executions and explains(period, period.first_at, period.last_at):
                yield self._applied(Changes(quiet_periods={key: None}))
        gravest_first = sorted(self._alerts.items(), key=lambda item: -SEVERITY_RANK[item[1].notified])
        for name, alert in () if cause.is_muted else gravest_first:
            if (alert.project, alert.problem, alert.regressions) == (cause.project, cause.problem, cause.regressions):
                yield self._applied(Changes(alerts={name: alerts.following(alert, cause)}))
            elif explains(alert, alert.first_at):
                yield self._applied(self._merge(name, alert, cause, now))

    def _merge(self, name: str, alert: Alert, cause: Cause, now: float) -> Changes:
        own = alerts.name_of(alert.destination, cause.project, cause.problem)
        if own in self._alerts:
            return alerts.superseded(name, alert, self.router.routes.get(alert.destination), cause, now)
        key, signal = group_of(cause, alert.destination, self._groups, now)
        signal.due_at, signal.settled, signal.notified = None, alert.notified, True
        return Changes(groups={key: signal}, alerts={name: None, own: alerts.following(alert, cause)})

    def _new_period(self, destination: str, project: str, problem: str, now: float) -> QuietPeriod:
        ends_at = now + self._settings.notify_quiet_seconds
        return QuietPeriod(
            destination=destination, project=project, problem=problem, ends_at=ends_at, notified="info", signatures={}
        )

    def _close(self, key: str, period: QuietPeriod, now: float) -> Changes:
        changes = Changes(quiet_periods={key: None})
        status = self._statuses.get((period.project, period.problem))
        has_regressed = status and status.regresses(to_datetime(period.last_at))
        is_set_aside = status and status.by_hand and (status.is_closed or status.state == "acknowledged")
        has_stopped = status and status.is_closed and period.holds_signals
        if period.executions and (has_regressed or not (is_set_aside or has_stopped)):
            message = summary(period, key, now)
            if status and not status.by_hand and status.state == "open" and period.was_snoozed:
                message.remark = status.note
            self._tell(message, status.regressions if status else 0, changes)
            # The problem goes on, and so does the quiet.
            following = self._new_period(period.destination, period.project, period.problem, now)
            following.notified, following.overflow = message.severity, period.overflow
            following.signatures = dict.fromkeys(message.signatures, 0)
            changes.quiet_periods[message.id] = following
        return changes


def _put(table: dict[str, T], key: str, value: T | None) -> None:
    table.pop(key, None)
    if value is not None:
        table[key] = value
