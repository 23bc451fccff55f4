"""Which detections share a message. One execution's warnings do, unless they are two problems.

So do those of one problem whose calls were judged under two executions. That happens when a late parent span
names their execution, or when they arrive by two ways.
"""

from collections.abc import Iterator, Mapping

from msgspec.structs import replace

from wastewatch.schemas.detection import SEVERITY_RANK, Detection
from wastewatch.schemas.hashes import digest
from wastewatch.schemas.problem import Statuses
from wastewatch.sinks.notify.builders import reported
from wastewatch.sinks.notify.records import Changes, NotificationGroup, ReportedDetection

NEW_RUN_SECONDS = 600
"""A job may use its execution id again. A detection that opens this long after a group's last call starts another."""
_REST_SECONDS = 60


def group_key(destination: str, project: str, execution_id: str | None, detection_id: str) -> str:
    return digest(f"{destination}/{project}/{execution_id or '/' + detection_id}", 32)


def group_for(
    groups: Mapping[str, NotificationGroup],
    statuses: Statuses,
    destination: str,
    detection: Detection,
    found: ReportedDetection,
    now: float,
) -> tuple[str, NotificationGroup | None]:
    """Its key, and the group unless it has to be made."""
    key = group_key(destination, detection.project, detection.execution_id, detection.id)
    own_key = digest(f"{key}/{found.problem}", 32)
    if own_key in groups or (key in groups and not _may_join(groups[key], statuses, detection, found, now)):
        key = own_key
    group = groups.get(key)
    if group and detection.execution_id and found.problem == group.problem:
        has_regressed = regressions_at(statuses, detection) > group.regressions and _is_since_resolve(
            statuses, detection
        )
        if has_regressed or _is_new_run(group, detection, found, now):
            return key, None
    return key, group


def regressions_at(statuses: Statuses, detection: Detection) -> int:
    """How often its problem has come back, counting this time even if the status does not yet."""
    status = statuses.get((detection.project, detection.problem))
    at = detection.updated_at if detection.execution_id else detection.opened_at
    return status.regressions + status.regresses(at) if status else 0


def has_rested(group: NotificationGroup, now: float) -> bool:
    """Until it has, a warning with a time far from the group's is from the same run, on a host with another clock."""
    return now - group.changed_at >= _REST_SECONDS


def _is_since_resolve(statuses: Statuses, detection: Detection) -> bool:
    """A warning about earlier calls may still come after the problem has come back: late, replayed or resent."""
    status = statuses.get((detection.project, detection.problem))
    return not (status and status.resolved_until) or detection.updated_at > status.resolved_until


def _is_new_run(group: NotificationGroup, detection: Detection, found: ReportedDetection, now: float) -> bool:
    is_later = detection.opened_at.timestamp() - group.last_at >= NEW_RUN_SECONDS
    return bool(group.last_at) and is_later and found.id not in group.findings and has_rested(group, now)


def _may_join(
    group: NotificationGroup, statuses: Statuses, detection: Detection, found: ReportedDetection, now: float
) -> bool:
    if found.problem == group.problem or found.id in group.findings:
        return True
    if group.is_symptom or found.problem != found.signature or _is_new_run(group, detection, found, now):
        return False
    # A warning with no cause in common with others rides along, unless a person has set either problem aside.
    states = [
        status.state for name in (group.problem, found.problem) if (status := statuses.get((group.project, name)))
    ]
    return not {"acknowledged", "snoozed"}.intersection(states)


def take_over(
    groups: Mapping[str, NotificationGroup], statuses: Statuses, destination: str, detection: Detection, now: float
) -> Iterator[Changes]:
    """The detection's group goes on from that of a former execution, which falls silent. Apply each before the next."""
    for former in detection.former_executions:
        found = reported(detection)
        former_key, old = group_for(groups, statuses, destination, replace(detection, execution_id=former), found, now)
        if old and old.is_superseded:
            continue
        # It is needed even if nothing has been heard of the former execution, whose warning may be on its way.
        silent = NotificationGroup(
            destination=destination,
            project=detection.project[:100],
            execution_id=former[:512],
            changed_at=now,
            notified_as=found.problem,
            last_at=detection.updated_at.timestamp(),
            is_superseded=True,
        )
        changes = Changes(groups={former_key: silent})
        key, own = group_for(groups, statuses, destination, detection, found, now)
        if old and not own and detection.execution_id:
            findings = {inherited_key(each): each for each in old.findings.values()}
            changes.groups[key] = replace(old, execution_id=detection.execution_id[:512], findings=findings)
        yield changes


def inherited_key(found: ReportedDetection) -> str:
    """Where a group keeps a former execution's finding, until its own with that signature has caught up."""
    return f"former/{found.signature}"


def is_news(found: ReportedDetection, known: ReportedDetection) -> bool:
    """Whether it takes the place of an earlier revision, or of the finding that it inherits from."""
    rank, known_rank = SEVERITY_RANK[found.severity], SEVERITY_RANK[known.severity]
    if found.id != known.id:
        return (rank, found.wasted_usd) >= (known_rank, known.wasted_usd)
    return (found.revision, rank) > (known.revision, known_rank)
