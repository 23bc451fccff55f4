"""Looking at and changing one problem, for the command, the API and the page."""

from contextlib import suppress
from datetime import UTC, datetime
from decimal import Decimal

import msgspec

from wastewatch.analysis.problems.store import read_history
from wastewatch.analysis.problems.transitions import UnknownProblemError, checked_note, decide, parse_time
from wastewatch.analysis.refresh.rounds import fresh_sums
from wastewatch.analysis.savings.fix import Fix, find_fixes, last_waste
from wastewatch.analysis.savings.resolves import Resolve, store_resolve
from wastewatch.analysis.signals.kinds import KINDS
from wastewatch.analysis.signals.queries import find
from wastewatch.analysis.sums import Sums
from wastewatch.schemas.errors import SettingsError
from wastewatch.schemas.phrases import listed
from wastewatch.schemas.problem import ProblemChange
from wastewatch.schemas.signal_messages import SIGNAL_MESSAGES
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
    if asked.service is None and not asked.fixed_at:
        return _decide(database, settings, project, asked.problem, asked.state, note, until)
    if until or asked.state not in (("resolved",) if asked.fixed_at else ("resolved", "open")):
        raise SettingsError("the time of a fix goes with resolving, and a service with resolving or reopening")
    now = datetime.now(UTC).timestamp()
    fixed_at = parse_time(asked.fixed_at).timestamp() if asked.fixed_at else 0
    if asked.fixed_at and not 0 < fixed_at <= now:
        raise SettingsError("the time of a fix has to be in the past; it is read as UTC unless it has an offset")
    services = last_waste(fresh_sums(database, settings, [project]), asked.problem)
    if not services:
        raise UnknownProblemError(f"project {project} has no problem {asked.problem[:200]!r} that has cost anything")
    service = next(iter(services)) if asked.service is None and len(services) == 1 else asked.service
    if service is None or service not in services:
        raise SettingsError(f"name one of the services that have had this problem: {listed(sorted(services), 10)}")
    # A producer's clock may be ahead, and what is stored already is no relapse.
    resolve = Resolve(
        asked.problem, service, now, max(now, services[service]), fixed_at, is_withdrawn=asked.state == "open"
    )
    store_resolve(database, project, resolve, note)
    if len(services) == 1:
        with suppress(UnknownProblemError):
            return _decide(database, settings, project, asked.problem, asked.state, note, "")
    return ServiceChange(project, asked.problem, service, asked.state)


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
