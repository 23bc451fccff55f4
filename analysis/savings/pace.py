"""Whether dollars recur, and at what rate. docs/guides/savings.md has the rules. Times are seconds since 1970."""

from collections.abc import Callable, Iterable, Sequence
from decimal import Decimal
from itertools import pairwise
from statistics import median
from typing import Literal, NamedTuple

from wastewatch.schemas.money import dollars
from wastewatch.schemas.phrases import duration
from wastewatch.schemas.times import to_datetime

Pattern = Literal["recurring", "new", "once", "stopped"]
HOUR, DAY, WEEK, MONTH = 3600, 86_400, 7 * 86_400, 30 * 86_400
MOST_WEEKS = 4
_LEAST_OCCASIONS = 3
_QUIET_SECONDS = 1800
"""A shorter gap is within an occasion."""
_LONGEST_OCCASION = 8 * HOUR
_SLACK = 0.99
"""Jobs start a little late, and take some time."""
_MARGIN = 1.5
_BREAK = WEEK / _SLACK
_FIRST_MONDAY = 4 * DAY


class Spell(NamedTuple):
    """The dollars of an hour, or of an occasion."""

    first_at: float
    last_at: float
    usd: float


class Pace(NamedTuple):
    pattern: Pattern
    occasions: list[Spell]
    """Since it began, or began again."""
    start: float = 0
    seconds: float = 0
    """The rate is that of the dollars since `start`, over so much time. 0 unless it recurs."""
    gap: float = 0
    """The usual time from the end of one occasion to the next."""

    def usd_of(self, hours: Iterable[Spell]) -> float:
        return sum(hour.usd for hour in hours if (hour.first_at + hour.last_at) / 2 >= self.start)

    def per_month(self, hours: Iterable[Spell]) -> Decimal:
        """Of its own hours, or of some tag's part of them."""
        recurs = self.pattern == "recurring"
        return round(Decimal(max(self.usd_of(hours), 0) * MONTH / self.seconds), 6) if recurs else Decimal(0)

    def phrase(self, usd: Decimal | float, per_month: Decimal) -> str:
        first, last = self.occasions[0].first_at, self.occasions[-1].last_at
        day = f"{to_datetime(last).day} {to_datetime(last):%B}"
        return {
            "recurring": f"{dollars(per_month)} a month",
            "new": f"{dollars(usd)} in {duration(max(last - first, 60))}",
            "once": f"{dollars(usd)}, {'once,' if len(self.occasions) == 1 else 'twice, last'} on {day}",
            "stopped": f"{dollars(usd)}, stopped on {day}",
        }[self.pattern]

    @property
    def is_daily_job(self) -> bool:
        """Short occasions that begin at the same time of day."""
        steps = [after.first_at - before.first_at for before, after in pairwise(self.occasions)]
        on_time = sum(abs(step - max(round(step / DAY), 1) * DAY) <= _QUIET_SECONDS for step in steps)
        is_short = median(each.last_at - each.first_at for each in self.occasions) <= 3 * HOUR
        return self.pattern == "recurring" and is_short and on_time >= 0.8 * len(steps)


def find_pace(hours: Iterable[Spell], now: float) -> Pace:
    """Of at least one hour. `now` is the time of the newest data."""
    hours = sorted(hours)
    occasions = _latest_episode(_occasions([hour for hour in hours if hour.first_at <= now] or hours))
    first, last, gaps = occasions[0].first_at, occasions[-1].last_at, _gaps(occasions)
    is_overdue = _is_overdue(occasions, now)
    if not _recurs(occasions):
        if not is_overdue and last - first < DAY:
            return Pace("new", occasions)
        return Pace("once" if len(occasions) < _LEAST_OCCASIONS else "stopped", occasions)
    if is_overdue:
        return Pace("stopped", occasions)
    # Each occasion stands for the time up to the next, and the longest gap is that of a night or a weekend.
    usual, longest = median(gaps), max(gaps)
    end = now if now > last + usual else last + usual / 2
    seconds = max(last - first + longest, now - first)
    whole = min(int(seconds / _SLACK // WEEK), MOST_WEEKS) * WEEK
    if whole > longest:
        return Pace("recurring" if last > end - whole else "stopped", occasions, end - whole, whole, usual)
    return Pace("recurring", occasions, first, seconds, usual)


def _occasions(hours: Iterable[Spell]) -> list[Spell]:
    found: list[Spell] = []
    for hour in hours:
        last = found[-1] if found else None
        if last and hour.first_at - last.last_at < _QUIET_SECONDS and hour.first_at - last.first_at < _LONGEST_OCCASION:
            found[-1] = Spell(last.first_at, max(last.last_at, hour.last_at), last.usd + hour.usd)
        else:
            found.append(hour)
    return found


def _gaps(occasions: Sequence[Spell], clock: Callable[[float], float] = float) -> list[float]:
    return [max(clock(after.first_at) - clock(before.last_at), 0) for before, after in pairwise(occasions)]


def _recurs(occasions: Sequence[Spell]) -> bool:
    if len(occasions) < _LEAST_OCCASIONS:
        return False
    return occasions[-1].last_at - occasions[0].first_at + median(_gaps(occasions)) >= _SLACK * DAY


def _latest_episode(occasions: list[Spell]) -> list[Spell]:
    """What stopped for over a week, and now recurs much more often, has begun again, unless breaks are usual."""
    longest, gaps = 0.0, _gaps(occasions)
    has_breaks = sum(gap > _BREAK for gap in gaps) > 1
    for place, gap in reversed(list(enumerate(gaps, 1))):
        later = occasions[place:] if gap > max(_BREAK, 3 * longest) else []
        if _recurs(later) and (len(later) > place or not has_breaks):
            return later
        longest = max(longest, gap)
    return occasions


def _is_overdue(occasions: Sequence[Spell], now: float) -> bool:
    recent = [each for each in occasions if each.last_at >= occasions[-1].last_at - MOST_WEEKS * WEEK]
    recent = max(recent, list(occasions[-_LEAST_OCCASIONS:]), key=len)
    # Only what recurs can be known to rest at weekends.
    rests = _recurs(recent) and all((each.first_at - _FIRST_MONDAY) % WEEK < 5 * DAY for each in recent)
    clock = _working_seconds if rests else float
    gaps, quiet = sorted(_gaps(recent, clock)) or [0], clock(now) - clock(recent[-1].last_at)
    usual = max(3 * median(gaps), _MARGIN * gaps[int(0.9 * (len(gaps) - 1))], min(_MARGIN * gaps[-1], DAY), HOUR)
    # It has twice come back after being away for about so long.
    survived = sorted(_gaps(occasions, clock))[-2] if _recurs(occasions) else 0
    return quiet > max(usual, min(_MARGIN * survived, MOST_WEEKS * WEEK))


def _working_seconds(at: float) -> float:
    """A clock that stands still from Saturday to Monday."""
    weeks, seconds = divmod(at - _FIRST_MONDAY, WEEK)
    return weeks * 5 * DAY + min(seconds, 5 * DAY)
