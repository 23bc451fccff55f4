"""Looking at and changing one problem, for the command, the API and the page."""

from contextlib import suppress
from datetime import UTC, datetime
from decimal import Decimal

import msgspec

from wastewatch.analysis.problems.store import read_history
from wastewatch.analysis.problems.transitions import UnknownProblemError, checked_note, decide, parse_time
from wastewatch.analysis.refresh.rounds import current_sums, fresh_sums
from wastewatch.analysis.savings.fix import Fix, find_fixes, waste_by_service
from wastewatch.analysis.savings.pace import Spell
from wastewatch.analysis.savings.resolves import Resolve, store_resolve
from wastewatch.analysis.signals.kinds import KINDS
from wastewatch.analysis.signals.queries import find
from wastewatch.analysis.sums import Sums
from wastewatch.schemas.errors import SettingsError
from wastewatch.schemas.phrases import listed
from wastewatch.schemas.problem import ProblemChange
from wastewatch.schemas.signal_messages import SIGNAL_MESSAGES
from wastewatch.schemas.times import to_datetime
from wastewatch.settings import Settings
from wastewatch.sinks.clickhouse.database import Database


class Decision(msgspec.Struct, forbid_unknown_fields=True):
    problem: str
    state: str
    note: str | None = None
    until: str | None = None
    service: str | None = None
    """To resolve or reopen it for one service. Empty for the calls without a service tag."""
    fixed_at: str | None = None
    project: str | None = None


class ServiceChange(msgspec.Struct):
    """Other services have the problem too, so its own state stays as it is."""

    project: str
    problem: str
    service: str
    state: str


class Saved(msgspec.Struct):
    saved_usd: Decimal | None
    """None if it had not recurred, or has not been away for long enough to tell."""
    periods: list[Fix]

    @property
    def why_none(self) -> str:
        return "No saving is claimed. That takes waste that had recurred in a service, and has now stayed away."


class ProblemHistory(msgspec.Struct):
    changes: list[ProblemChange]
    """The latest first."""
    fix: Saved | None


def history_of(sums: Sums, settings: Settings, problem: str) -> ProblemHistory:
    """Blocks."""
    changes = read_history(sums.database, sums.project, problem)
    fixes = find_fixes(sums, settings, problem)
    saved = Saved(sum((fix.saved_usd for fix in fixes), Decimal(0)) if fixes else None, fixes)
    return ProblemHistory(changes, saved if fixes or (changes and changes[0].state == "resolved") else None)


def change_problem(
    database: Database, settings: Settings, project: str, asked: Decision
) -> ProblemChange | ServiceChange:
    """Blocks. Raises SettingsError, with words for the user."""
    note, until = checked_note(asked.note or ""), asked.until or ""
    now = datetime.now(UTC).timestamp()
    if asked.service is None and not asked.fixed_at:
        change = _decide(database, settings, project, asked.problem, asked.state, note, until)
        if change.state == "resolved":
            services = waste_by_service(current_sums(database, settings, [project]), asked.problem)
            for service, hours in services.items() if len(services) == 1 else ():
                _record(database, project, Resolve(asked.problem, service, now, now), hours, note)
        return change
    if until or asked.state not in (("resolved",) if asked.fixed_at else ("resolved", "open")):
        raise SettingsError("the time of a fix goes with resolving, and a service with resolving or reopening")
    services = waste_by_service(fresh_sums(database, settings, [project]), asked.problem)
    if not services:
        raise UnknownProblemError(f"project {project} has no problem {asked.problem[:200]!r} that has cost anything")
    name = next(iter(services)) if asked.service is None and len(services) == 1 else asked.service
    if name is None or name not in services:
        raise SettingsError(f"name one of the services that have had this problem: {listed(sorted(services), 10)}")
    fixed_at, began = parse_time(asked.fixed_at).timestamp() if asked.fixed_at else 0, services[name][0].first_at
    if asked.fixed_at and not began < fixed_at <= now:
        first = f"{to_datetime(began):%Y-%m-%d %H:%M} UTC"
        raise SettingsError(f"the time of a fix has to be in the past, and after the first waste, at {first}")
    resolve = Resolve(asked.problem, name, now, now, fixed_at, is_withdrawn=asked.state == "open")
    _record(database, project, resolve, services[name], note)
    if len(services) == 1:
        with suppress(UnknownProblemError):
            return _decide(database, settings, project, asked.problem, asked.state, note, "")
    return ServiceChange(project, asked.problem, name, asked.state)


def _record(database: Database, project: str, resolve: Resolve, hours: list[Spell], note: str) -> None:
    # A producer's clock may be ahead, and what is stored already is no relapse.
    resolve.seen_until = max(resolve.seen_until, hours[-1].last_at)
    store_resolve(database, project, resolve, hours[-1].last_at, note)


def _decide(
    database: Database, settings: Settings, project: str, problem: str, state: str, note: str, until: str
) -> ProblemChange:
    try:
        return decide(database, project, problem, state, note=note, until=until, is_signal=problem in SIGNAL_MESSAGES)
    except UnknownProblemError:
        kind = KINDS.get(problem.partition(":")[0])
        findings = find(kind, fresh_sums(database, settings, [project]), settings) if kind else []
        if not any(finding.signature == problem for finding in findings):
            raise
    return decide(database, project, problem, state, note=note, until=until, is_signal=True)
