"""The state that people are shown, the same in every list and on every page.

The stored status follows warnings. Added to it are a mute in the settings, waste that has come back without a warning,
and what an outage shares with its storms.
"""

from collections.abc import Collection, Mapping, Sequence

from wastewatch.analysis.problems.store import read_shared_statuses
from wastewatch.analysis.savings.pace import Pace, find_pace
from wastewatch.analysis.savings.resolves import Resolve, read_resolves, resolved_hours, standing
from wastewatch.analysis.signals.settings import SpendSettings
from wastewatch.analysis.sums import Sums
from wastewatch.schemas.outages import OUTAGE, STORM
from wastewatch.schemas.problem import ProblemChange, ShownState, State, Statuses


def state_in_service(status: ProblemChange | None, fixes: Sequence[Resolve], pace: Pace) -> State:
    """A nightly job is resolved by itself each day, and goes on costing. So that does not count while it recurs."""
    last_at, is_going = pace.occasions[-1].last_at, pace.pattern in ("recurring", "new")
    if fixes and last_at <= fixes[-1].seen_until + 1e-6 and (fixes[-1].service is not None or not is_going):
        return "resolved"
    if status and status.state in ("acknowledged", "snoozed"):
        return status.state
    has_relapsed = any(fix.service is not None and last_at > fix.seen_until for fix in fixes)
    is_over = status and status.state == "resolved" and last_at <= status.seen_until.timestamp() + 1e-6
    if has_relapsed and is_over and pace.pattern != "recurring":
        return "resolved"
    return "regressed" if has_relapsed or (status and status.state == "regressed" and is_going) else "open"


def shown_states(
    sums: Sums, settings: SpendSettings, statuses: Statuses, signatures: Mapping[str, Collection[str]]
) -> dict[str, ShownState]:
    """Of the problems that `signatures` has those of. Blocks."""
    project, relapsed = sums.project, _relapsed(sums, statuses, signatures)
    if any(problem.partition(":")[0] in (OUTAGE, STORM) for problem in signatures):
        statuses = read_shared_statuses(sums.database, project)

    def state(problem: str) -> ShownState:
        status = statuses.get((project, problem))
        if status and status.state == "not_waste":
            return status.state
        symptoms = [settings.is_muted(project, signature, {}, problem) for signature in signatures[problem]]
        if settings.is_muted(project, problem, {}) or (symptoms and all(symptoms)):
            return "muted"
        return "regressed" if problem in relapsed else status.state if status else "open"

    return {problem: state(problem) for problem in signatures}


def _relapsed(sums: Sums, statuses: Statuses, among: Collection[str]) -> set[str]:
    """Those that a service's row of the savings list calls regressed."""
    resolves = read_resolves(sums.database, sums.project, automatic=False)
    hours, newest = resolved_hours(sums, resolves, [name for name in resolves if name in among])
    return {
        key[0]
        for key, own in hours.items()
        for fixes in [standing(resolves[key[0]], key, hours)]
        if state_in_service(statuses.get((sums.project, key[0])), fixes, find_pace(own, newest)) == "regressed"
    }
