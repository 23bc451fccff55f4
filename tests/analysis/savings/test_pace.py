"""What recurs, and its month."""

import pytest

from tests.support.conversations import DAY, START
from wastewatch.analysis.savings.pace import HOUR, WEEK, Spell, find_pace

MONDAY = START - DAY / 2


def runs(count, every, start=START, seconds=40):
    """A dollar each."""
    return [Spell(start + n * every, start + n * every + seconds, 1) for n in range(count)]


def office(days):
    """Eight dollars on each weekday."""
    return [hour for n in range(days) if n % 7 < 5 for hour in runs(8, HOUR, MONDAY + n * DAY + 9 * HOUR, 3500)]


def judged(hours, later=0):
    pace = find_pace(hours, max(hour.last_at for hour in hours) + later)
    return pace.pattern, float(pace.per_month(hours))


@pytest.mark.parametrize("count", [24, 25, 26, 47, 24 * 7, 24 * 7 + 1, 24 * 10, 24 * 60])
@pytest.mark.parametrize("later", [0, 1800, 3500])
def test_an_hourly_loop_has_one_month_whenever_it_is_asked(count, later):
    assert judged(runs(count, HOUR), later) == ("recurring", pytest.approx(720, rel=0.01))


@pytest.mark.parametrize(
    ("hours", "later", "pattern", "month"),
    [
        (runs(1, 0, seconds=300), 0, "new", 0),
        (runs(1, 0, seconds=300), 5 * DAY, "once", 0),
        (runs(3, HOUR), 0, "new", 0),
        (runs(3, HOUR), DAY, "stopped", 0),
        (runs(2, 3 * DAY), 0, "once", 0),
        (runs(72, HOUR, seconds=3590), 0, "recurring", 720),
        (runs(48, HOUR), 4 * HOUR, "stopped", 0),
        (runs(14, DAY), 0.9 * DAY, "recurring", 30),
        (runs(14, DAY), 4 * DAY, "stopped", 0),
        (runs(9, WEEK), 6 * DAY, "recurring", 30 / 7),
        (runs(4, 30 * DAY), 20 * DAY, "recurring", 1),
        (office(14), 2.6 * DAY, "recurring", 40 * 30 / 7),
        (office(17), 0, "recurring", 40 * 30 / 7),
        (office(14), 7 * DAY, "stopped", 0),
        (runs(1, 0, START - 20 * DAY) + runs(48, HOUR), 0, "recurring", 720),
        (runs(500, HOUR, START - 40 * DAY) + runs(48, HOUR), 0, "recurring", 720),
        (runs(24 * 30, HOUR, START - 30 * DAY) + runs(30, DAY), 0, "recurring", 30),
    ],
)
def test_patterns(hours, later, pattern, month):
    assert judged(hours, later) == (pattern, pytest.approx(month, rel=0.01))
