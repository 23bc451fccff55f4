"""Looking at and changing one problem, for the command, the API and the page."""

import msgspec

from wastewatch.analysis.problems.store import read_history
from wastewatch.analysis.problems.transitions import UnknownProblemError, decide
from wastewatch.analysis.savings.fix import FixSaving, fix_saving
from wastewatch.analysis.signals.kinds import KINDS
from wastewatch.analysis.signals.queries import find
from wastewatch.schemas.problem import ProblemChange
from wastewatch.schemas.signal_messages import SIGNAL_MESSAGES
from wastewatch.settings import Settings
from wastewatch.sinks.clickhouse.database import Database
from wastewatch.sinks.clickhouse.period import Period


class ProblemHistory(msgspec.Struct):
    changes: list[ProblemChange]
    """The latest first."""
    fix: FixSaving | None


def history_of(database: Database, settings: Settings, project: str, problem: str) -> ProblemHistory:
    """Blocks."""
    changes = read_history(database, project, problem)
    return ProblemHistory(changes, fix_saving(database, settings, changes[0]) if changes else None)


def change_problem(
    database: Database, settings: Settings, project: str, problem: str, state: str, note: str, until: str
) -> ProblemChange:
    """Blocks. Raises SettingsError, with words for the user."""
    try:
        return decide(database, project, problem, state, note=note, until=until, is_signal=problem in SIGNAL_MESSAGES)
    except UnknownProblemError:
        kind = KINDS.get(problem.partition(":")[0])
        if not (
            kind and any(f.signature == problem for f in find(kind, database, settings, project, Period(None, None)))
        ):
            raise
    return decide(database, project, problem, state, note=note, until=until, is_signal=True)
