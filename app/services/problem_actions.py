"""Looking at and changing one problem, for the command, the API and the page."""

import msgspec

from wastewatch.analysis.problems.store import read_history
from wastewatch.analysis.problems.transitions import UnknownProblemError, decide
from wastewatch.analysis.refresh.rounds import fresh_sums
from wastewatch.analysis.savings.fix import FixSaving, fix_saving
from wastewatch.analysis.signals.kinds import KINDS
from wastewatch.analysis.signals.queries import find
from wastewatch.analysis.sums import Sums
from wastewatch.schemas.problem import ProblemChange
from wastewatch.schemas.signal_messages import SIGNAL_MESSAGES
from wastewatch.settings import Settings
from wastewatch.sinks.clickhouse.database import Database


class ProblemHistory(msgspec.Struct):
    changes: list[ProblemChange]
    """The latest first."""
    fix: FixSaving | None


def history_of(sums: Sums, settings: Settings, problem: str) -> ProblemHistory:
    """Blocks."""
    changes = read_history(sums.database, sums.project, problem)
    return ProblemHistory(changes, fix_saving(sums, settings, changes[0]) if changes else None)


def change_problem(
    database: Database, settings: Settings, project: str, problem: str, state: str, note: str, until: str
) -> ProblemChange:
    """Blocks. Raises SettingsError, with words for the user."""
    try:
        return decide(database, project, problem, state, note=note, until=until, is_signal=problem in SIGNAL_MESSAGES)
    except UnknownProblemError:
        kind = KINDS.get(problem.partition(":")[0])
        findings = find(kind, fresh_sums(database, settings, [project]), settings) if kind else []
        if not any(finding.signature == problem for finding in findings):
            raise
    return decide(database, project, problem, state, note=note, until=until, is_signal=True)
