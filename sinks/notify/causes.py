"""One cause has one alert. A warning that a signal explains is its symptom, and says nothing of its own.

A signal names the problems that it explains, and the time that it spans. An outage explains the retry storms of its
models. The notifier treats the signal and its symptoms as one, in whichever order they come: they share an alert, and
what a person decides about one of them holds for all.
"""

from collections.abc import Iterator, Mapping
from datetime import datetime

from msgspec.structs import replace

from wastewatch.schemas.detection import SEVERITY_RANK, Detection
from wastewatch.schemas.problem import OUTAGE, OUTAGE_GAP_SECONDS, STORM, ProblemChange, Statuses
from wastewatch.sinks.notify.builders import hold, reported
from wastewatch.sinks.notify.groups import group_key, regressions_at
from wastewatch.sinks.notify.records import Cause, Changes, NotificationGroup, QuietPeriod

_LEAD_SECONDS = 300
"""The first failures may be too few to count toward the signal."""
_MAX_SYMPTOMS = 200

Groups = Mapping[str, NotificationGroup]


class Causes:
    def __init__(self) -> None:
        self.known: dict[str, Cause] = {}
        """By the id of the signal's detection."""
        self.statuses: Statuses = {}

    def revised(self, signal: Detection, now: float) -> Cause | None:
        """What is known of the cause with this revision. None if the detection explains nothing."""
        try:
            first, last = (datetime.fromisoformat(signal.evidence[key]).timestamp() for key in ("first_at", "last_at"))
            symptoms = {str(name)[:600] for name in signal.evidence["symptoms"]}
        except (KeyError, TypeError, ValueError):
            return None
        found = reported(signal)
        known = self.known.get(found.id) or Cause(
            project=signal.project[:100],
            leading=found,
            symptoms=[],
            first_at=first,
            last_at=last,
            opened_at=signal.opened_at.timestamp(),
            regressions=regressions_at(self.statuses, signal),
            changed_at=now,
        )
        return replace(
            known,
            leading=max(found, known.leading, key=lambda each: (SEVERITY_RANK[each.severity], each.revision)),
            symptoms=sorted(symptoms.union(known.symptoms))[:_MAX_SYMPTOMS],
            first_at=min(known.first_at, first),
            last_at=max(known.last_at, last),
            changed_at=now,
        )

    def in_project(self, project: str) -> list[Cause]:
        """The latest first."""
        return sorted((cause for cause in self.known.values() if cause.project == project), key=lambda c: -c.opened_at)

    def explaining(self, project: str, problem: str, at: float) -> Cause | None:
        """The cause of a warning about a call at that time. One that was resolved explains no later call."""
        for cause in self.in_project(project):
            status = self.statuses.get((project, cause.problem))
            resolved_until = status.resolved_until.timestamp() if status and status.resolved_until else 0
            is_within = cause.first_at - _LEAD_SECONDS <= at <= cause.last_at + OUTAGE_GAP_SECONDS
            if problem in cause.symptoms and is_within and not cause.opened_at <= resolved_until < at:
                return cause
        return None

    def unexplained(self, group: NotificationGroup) -> list[str]:
        """The problems of its findings that are no symptoms, the worst first."""
        problems = (found.problem for found in group.worst_first())
        return [problem for problem in problems if not self.explaining(group.project, problem, group.last_at)]

    def of(self, group: NotificationGroup) -> Cause | None:
        """If signals explain all that was found in the execution."""
        if not self.known or group.execution_id is None or self.unexplained(group):
            return None
        return self.explaining(group.project, group.causes[0], group.last_at)

    def is_expected(self, storm: NotificationGroup, waiting: Groups) -> bool:
        """Whether an outage may yet explain it: it has company, there has just been one, or the next is silenced."""
        if not _is_new_storm(storm):
            return False
        others = (other for other in waiting.values() if other is not storm and _is_new_storm(other))
        silenced = (key for key, status in self.statuses.items() if status.state in ("snoozed", "not_waste"))
        return (
            any((other.destination, other.project) == (storm.destination, storm.project) for other in others)
            or any(storm.last_at <= cause.last_at + OUTAGE_GAP_SECONDS for cause in self.in_project(storm.project))
            or any((project, problem.partition(":")[0]) == (storm.project, OUTAGE) for project, problem in silenced)
        )

    def shared_statuses(self) -> Statuses:
        """The statuses, in which a cause has taken on what people have decided about its symptoms since it began."""
        shared = dict(self.statuses)
        latest = {(c.project, c.problem): c for c in sorted(self.known.values(), key=lambda cause: cause.opened_at)}
        for key, cause in latest.items():
            own = self.statuses.get(key)
            has_ended = own and own.is_closed and own.seen_until.timestamp() >= cause.opened_at
            if has_ended or (own and own.state in ("snoozed", "not_waste")):
                continue
            if decision := max(self._decisions(cause), key=lambda s: (s.state == "snoozed", s.rank), default=None):
                shared[key] = replace(
                    decision,
                    problem=cause.problem,
                    number=decision.number + (own.number if own else 0),
                    state="snoozed" if decision.state == "snoozed" else "acknowledged",
                    regressions=cause.regressions,
                    resolved_until=own.resolved_until if own else None,
                )
        return shared

    def _decisions(self, cause: Cause) -> Iterator[ProblemChange]:
        """An older one was about something else, and must not hide an outage."""
        for status in filter(None, (self.statuses.get((cause.project, problem)) for problem in cause.symptoms)):
            if status.by_hand and status.state != "open" and status.changed_at.timestamp() >= cause.first_at:
                yield status


def group_of(cause: Cause, destination: str, groups: Groups, now: float) -> tuple[str, NotificationGroup]:
    """The signal's own, which is made if that destination has not heard of it."""
    key = group_key(destination, cause.project, None, cause.leading.id)
    return key, groups.get(key) or NotificationGroup(
        destination=destination,
        project=cause.project,
        execution_id=None,
        findings={cause.leading.id: cause.leading},
        changed_at=now,
        first_at=cause.opened_at,
        last_at=cause.opened_at,
        regressions=cause.regressions,
    )


def fold(key: str, cause: Cause, groups: Groups, now: float, due_at: float) -> Changes:
    """Leaves an execution's group to the signal's, which is due if its destination has not heard as much yet."""
    symptom = groups[key]
    changes = Changes(groups={key: symptom})
    if not cause.is_muted:
        name, signal = group_of(cause, symptom.destination, groups, now)
        signal.symptoms = signal.symptoms or QuietPeriod(
            destination=signal.destination, project=signal.project, ends_at=0, notified="info", signatures={}
        )
        if symptom.is_symptom:
            signal.symptoms.critical += 1
        else:
            hold(signal.symptoms, symptom)
        if signal.due_at is None and SEVERITY_RANK[signal.severity] > SEVERITY_RANK[signal.settled]:
            signal.due_at = due_at
        changes.groups[name], signal.changed_at = signal, now
    symptom.due_at, symptom.settled, symptom.is_symptom = None, symptom.severity, True
    return changes


def _is_new_storm(group: NotificationGroup) -> bool:
    return group.settled == "info" and all(f.problem.partition(":")[0] == STORM for f in group.findings.values())
