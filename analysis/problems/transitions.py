"""A person's change to a problem, from the page, the command or the API."""

import re
from datetime import UTC, datetime, timedelta

from msgspec.structs import replace

from wastewatch.analysis.problems import sql
from wastewatch.analysis.problems.store import following, read_activity, read_history, store_changes
from wastewatch.runtime.settings import nearest
from wastewatch.schemas.errors import SettingsError
from wastewatch.schemas.problem import BUDGET, ProblemChange, State
from wastewatch.sinks.clickhouse.database import Database

MAX_NOTE_CHARS = 1000
LONGEST_SNOOZE = timedelta(days=366)
CHOICES: dict[str, State] = {state: state for state in ("open", "acknowledged", "snoozed", "not_waste", "resolved")}
REPEAT = timedelta(seconds=10)
"""The same request within this time is one change."""
_UNITS = {"s": "seconds", "m": "minutes", "h": "hours", "d": "days", "w": "weeks"}
_LENGTH = re.compile(
    r"(\d{1,7}(?:\.\d+)?) ?(s|m|h|d|w|secs?|seconds?|mins?|minutes?|hours?|days?|weeks?)", re.IGNORECASE
)


class UnknownProblemError(SettingsError):
    pass


class StaleDecisionError(SettingsError):
    """The problem has changed since the person saw it."""


def decide(
    database: Database,
    project: str,
    problem: str,
    state: str,
    *,
    note: str = "",
    until: str = "",
    is_signal: bool = False,
    actor: str = "",
    as_of: datetime | None = None,
    now: datetime | None = None,
) -> ProblemChange:
    """Blocks. Raises SettingsError, with words for the user, if nothing was changed.

    `until` ends a snooze: a length such as `4h`, or a time. A signal may be decided on before it was ever published.
    `as_of` is when the person saw its state. Asking again for the change that was just made returns that change.
    """
    now, key = now or datetime.now(UTC), (project, problem)
    if state not in CHOICES:
        raise SettingsError(f"a problem cannot be set to {state[:40]!r}; {nearest(state[:40], CHOICES)}")
    note = checked_note(note)
    if (state == "snoozed") != bool(until):
        raise SettingsError("a snooze, and only a snooze, needs an end: a length such as 4h, or a time")
    if state in ("not_waste", "resolved") and problem.partition(":")[0] == BUDGET:
        raise SettingsError("a budget's alert ends with its period, or when its limit is raised or it is removed")
    end = _end(until.strip(), now) if until else None
    status, activity = next(iter(read_history(database, *key, 1)), None), read_activity(database, project)
    if not (status or is_signal or key in activity or database.query(sql("is_known"), _named(key))):
        known = [name for _, name in activity][:1000]
        hint = f"; {nearest(problem[:200], known)}"[:300] if known else ""
        raise UnknownProblemError(f"project {project} has no problem {problem[:200]!r}{hint}")
    # A producer's clock may be ahead, and what is stored already is no regression.
    last_at = activity[key].last_at if key in activity else None
    is_unseen = bool(status and as_of and status.changed_at > as_of and (status.by_hand or status.number > 1))
    if status and status.by_hand and (status.state, status.note, status.actor) == (state, note, actor):
        has_same_end = not (end and status.until) or abs((end - now) - (status.until - status.changed_at)) < REPEAT
        is_repeat = is_unseen or (not as_of and now - status.changed_at < REPEAT)
        if is_repeat and has_same_end and not (last_at and status.regresses(last_at)):
            return status
    if status and is_unseen:
        raise StaleDecisionError(f"it became {status.state.replace('_', ' ')} after this page was loaded")
    if status and status.is_closed and state in ("acknowledged", "snoozed"):
        raise SettingsError(f"{problem[:200]} is marked as {status.state.replace('_', ' ')}; reopen it first")
    seen_until = max(now, last_at or now)
    if status and status.state == state == "resolved" and last_at and not status.regresses(last_at):
        # Confirming that it is fixed does not move the time of the fix.
        seen_until = status.seen_until
    change = following(key, status, CHOICES[state], now, seen_until, note)
    change = replace(change, by_hand=True, until=end, actor=actor)
    store_changes(database, [change])
    return change


def checked_note(note: str) -> str:
    """Raises SettingsError."""
    if len(note) > MAX_NOTE_CHARS:
        raise SettingsError(f"the note is over the limit of {MAX_NOTE_CHARS:,} characters")
    return note.strip().encode(errors="replace").decode()


def parse_time(text: str, otherwise: str = "") -> datetime:
    """In UTC unless it has an offset. Raises SettingsError, which also names what else it could have been."""
    try:
        at = datetime.fromisoformat(text.strip())
        return at.replace(tzinfo=at.tzinfo or UTC).astimezone(UTC)
    except (ValueError, OverflowError):
        raise SettingsError(f"{text[:40]!r} is {otherwise}no time like 2026-01-31T09:00") from None


def _named(key: tuple[str, str]) -> dict[str, str]:
    return {"project": key[0], "problem": key[1]}


def _end(text: str, now: datetime) -> datetime:
    if length := _LENGTH.fullmatch(text):
        end = now + min(timedelta(**{_UNITS[length[2][0].lower()]: float(length[1])}), 2 * LONGEST_SNOOZE)
    else:
        end = parse_time(text, "no length like 4h or 2d, and ")
    if not now < end <= now + LONGEST_SNOOZE:
        raise SettingsError("a snooze has to end in the future, and within a year")
    return end
