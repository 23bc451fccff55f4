"""One cause has one alert. A warning that a signal explains is its symptom, and says nothing of its own.

A signal names the problems that it explains, and the time that it spans. An outage explains the retry storms of its
models. The notifier treats the signal and its symptoms as one, in whichever order they come: they share an alert, and
what a person decides about one of them holds for all.
"""

from collections.abc import Mapping

from msgspec.structs import replace

from wastewatch.schemas.detection import SEVERITY_RANK, Detection
from wastewatch.schemas.outages import OUTAGE, OUTAGE_GAP_SECONDS, STORM, Reach, shared_status
from wastewatch.schemas.problem import Statuses
from wastewatch.sinks.notify.builders import hold, reported
from wastewatch.sinks.notify.groups import group_key, regressions_at
from wastewatch.sinks.notify.records import Cause, Changes, NotificationGroup, QuietPeriod

OUTAGE_SECONDS = 45
"""How long retry storms wait for the signal, which the sink raises once their calls are stored."""
_MAX_SYMPTOMS = 200

Groups = Mapping[str, NotificationGroup]


class Causes:
    def __init__(self) -> None:
        self.known: dict[str, Cause] = {}
        """By the id of the signal's detection."""
        self.statuses: Statuses = {}

    def revised(self, signal: Detection, now: float) -> Cause | None:
        """What is known of the cause with this revision. None if the detection explains nothing."""
        if not (reach := Reach.of(signal.evidence)):
            return None
        symptoms, first, last = reach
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
            symptoms=sorted({*symptoms, *known.symptoms})[:_MAX_SYMPTOMS],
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
            if cause.reach.covers(problem, at) and not cause.opened_at <= resolved_until < at:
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
        latest = {(c.project, c.problem): c for c in sorted(self.known.values(), key=lambda cause: cause.opened_at)}
        shared = (shared_status(key, cause.reach, cause.opened_at, self.statuses) for key, cause in latest.items())
        return {**self.statuses, **{status.key: status for status in shared if status}}

    def told_by(self, group: NotificationGroup) -> Cause | None:
        """If it is a signal's own group."""
        return next(filter(None, map(self.known.get, group.findings)), None)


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


def fold(key: str, cause: Cause, groups: Groups, now: float, gather_seconds: float) -> Changes:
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
            # A team that the signal has not reached yet waits for the revision that describes its own failures.
            signal.due_at = now + (gather_seconds if name in groups else OUTAGE_SECONDS)
        changes.groups[name], signal.changed_at = signal, now
    symptom.due_at, symptom.settled, symptom.is_symptom = None, symptom.severity, True
    return changes


def _is_new_storm(group: NotificationGroup) -> bool:
    return group.settled == "info" and all(f.problem.partition(":")[0] == STORM for f in group.findings.values())
