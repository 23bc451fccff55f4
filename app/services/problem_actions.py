"""Looking at and changing one problem, for the command, the API and the page."""

import threading
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from decimal import Decimal
from functools import partial

import msgspec

from wastewatch.analysis.problems.store import ListedProblem, list_problems, read_history, read_statuses
from wastewatch.analysis.problems.transitions import (
    REPEAT,
    StaleDecisionError,
    UnknownProblemError,
    checked_note,
    decide,
    parse_time,
)
from wastewatch.analysis.refresh.rounds import current_sums, fresh_sums
from wastewatch.analysis.savings.fix import Fix, find_fixes, waste_by_service
from wastewatch.analysis.savings.pace import Spell
from wastewatch.analysis.savings.resolves import Resolve, ServiceDecision, read_service_decisions, store_resolve
from wastewatch.analysis.savings.states import shown_states
from wastewatch.analysis.signals.kinds import KINDS
from wastewatch.analysis.signals.queries import find
from wastewatch.analysis.signals.signal import SignalFinding, SignalKind
from wastewatch.analysis.sums import Sums
from wastewatch.schemas.errors import SettingsError
from wastewatch.schemas.phrases import listed
from wastewatch.schemas.problem import ProblemChange
from wastewatch.schemas.signal_messages import SIGNAL_MESSAGES
from wastewatch.schemas.times import to_datetime
from wastewatch.settings import Settings
from wastewatch.sinks.clickhouse.database import Database

_URGENT_FIRST = ("regressed", "open", "acknowledged", "snoozed", "resolved", "muted", "not_waste")
_changing = threading.RLock()
"""A second click arrives while the first is being stored. It is taken after the sums are renewed, which can be slow."""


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
    service_changes: list[ServiceDecision]
    """Those that concern one of several services."""


def problems_of(sums: Sums, settings: Settings) -> list[ListedProblem]:
    """What needs attention first, and then by dollars. Blocks."""
    problems, statuses = list_problems(sums.database, sums.project), read_statuses(sums.database, sums.project)
    states = shown_states(sums, settings, statuses, {each.problem: each.signatures for each in problems})
    for each in problems:
        each.state = states[each.problem]
    return sorted(problems, key=lambda each: (_URGENT_FIRST.index(each.state), -each.wasted_usd, each.problem))


def history_of(sums: Sums, settings: Settings, problem: str) -> ProblemHistory:
    """Blocks."""
    changes = read_history(sums.database, sums.project, problem)
    fixes = find_fixes(sums, settings, problem)
    saved = Saved(sum((fix.saved_usd for fix in fixes), Decimal(0)) if fixes else None, fixes)
    decisions = read_service_decisions(sums.database, sums.project, problem)
    own = [each for each in decisions if all(each.changed_at != change.changed_at for change in changes)]
    return ProblemHistory(changes, saved if fixes or (changes and changes[0].state == "resolved") else None, own[:100])


def change_problem(
    database: Database,
    settings: Settings,
    project: str,
    asked: Decision,
    actor: str = "",
    as_of: datetime | None = None,
) -> ProblemChange | ServiceChange:
    """Blocks. Raises SettingsError, with words for the user. `as_of` is when the person saw its state."""
    return _Change(database, settings, project, asked, actor, as_of, datetime.now(UTC)).make()


@dataclass
class _Change:
    database: Database
    settings: Settings
    project: str
    asked: Decision
    actor: str
    as_of: datetime | None
    now: datetime

    def make(self) -> ProblemChange | ServiceChange:
        asked = self.asked
        asked.note = checked_note(asked.note or "")
        if asked.service is not None or asked.fixed_at:
            return self._for_service()
        change = self._decide()
        if change.state == "resolved" and change.changed_at == self.now:
            services = waste_by_service(current_sums(self.database, self.settings, [self.project]), asked.problem)
            for service, hours in services.items() if len(services) == 1 else ():
                self._record(service, hours, 0)
        return change

    def _for_service(self) -> ProblemChange | ServiceChange:
        asked, project = self.asked, self.project
        if asked.until or asked.state not in (("resolved",) if asked.fixed_at else ("resolved", "open")):
            raise SettingsError("the time of a fix goes with resolving, and a service with resolving or reopening")
        services = waste_by_service(fresh_sums(self.database, self.settings, [project]), asked.problem)
        if not services:
            name = asked.problem[:200]
            raise UnknownProblemError(f"project {project} has no problem {name!r} that has cost anything")
        service = next(iter(services)) if asked.service is None and len(services) == 1 else asked.service
        if service is None or service not in services:
            raise SettingsError(f"name one of the services that have had this problem: {listed(sorted(services), 10)}")
        fixed_at, began = parse_time(asked.fixed_at) if asked.fixed_at else None, services[service][0].first_at
        if fixed_at and not began < fixed_at.timestamp() <= self.now.timestamp():
            first = f"{to_datetime(began):%Y-%m-%d %H:%M} UTC"
            raise SettingsError(f"the time of a fix has to be in the past, and after the first waste, at {first}")
        change: ProblemChange | ServiceChange = ServiceChange(project, asked.problem, service, asked.state)
        with _changing:
            is_repeat = self._is_repeat(service, fixed_at, services[service])
            if len(services) == 1:
                with suppress(UnknownProblemError):
                    change = self._decide()
            if not is_repeat:
                self._record(service, services[service], fixed_at.timestamp() if fixed_at else 0)
        return change

    def _is_repeat(self, service: str, fixed_at: datetime | None, hours: list[Spell]) -> bool:
        """Raises StaleDecisionError if something else has been decided since the person looked."""
        decisions = read_service_decisions(self.database, self.project, self.asked.problem)
        if not (last := next((each for each in decisions if each.service == service), None)):
            return False
        is_same = (last.state, last.fixed_at, last.actor) == (self.asked.state, fixed_at, self.actor)
        is_same &= hours[-1].last_at <= last.changed_at.timestamp()
        if not self.as_of:
            return is_same and self.now - last.changed_at < REPEAT
        if last.changed_at > self.as_of and not is_same:
            raise StaleDecisionError(f"it was changed for {service or 'untagged calls'} after this page was loaded")
        return last.changed_at > self.as_of

    def _record(self, service: str, hours: list[Spell], fixed_at: float) -> None:
        # A producer's clock may be ahead, and what is stored already is no relapse.
        now, last_at, asked = self.now.timestamp(), hours[-1].last_at, self.asked
        resolve = Resolve(asked.problem, service, now, max(now, last_at), fixed_at, is_withdrawn=asked.state == "open")
        store_resolve(self.database, self.project, resolve, last_at, asked.note or "", self.actor)

    def _decide(self) -> ProblemChange:
        problem, asked = self.asked.problem, self.asked
        attempt = partial(
            decide,
            self.database,
            self.project,
            problem,
            asked.state,
            note=asked.note or "",
            until=asked.until or "",
            actor=self.actor,
            as_of=self.as_of,
            now=self.now,
        )
        try:
            with _changing:
                return attempt(is_signal=problem in SIGNAL_MESSAGES)
        except UnknownProblemError:
            kind = KINDS.get(problem.partition(":")[0])
            if not kind or all(finding.signature != problem for finding in self._findings(kind)):
                raise
        with _changing:
            return attempt(is_signal=True)

    def _findings(self, kind: SignalKind) -> list[SignalFinding]:
        return find(kind, fresh_sums(self.database, self.settings, [self.project]), self.settings)
