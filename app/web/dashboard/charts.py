"""The geometry of stacked bar charts, in percent, so that a chart fits any width and its text keeps its size."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

from wastewatch.schemas.times import to_datetime
from wastewatch.web.dashboard.formats import day

DAY = 86_400
_STEPS = {
    60: "minute",
    300: "5 minutes",
    900: "15 minutes",
    3600: "hour",
    6 * 3600: "6 hours",
    DAY: "day",
    7 * DAY: "week",
    30 * DAY: "30 days",
    365 * DAY: "365 days",
}
_WIDEST_BAR = 6
_THINNEST_SEGMENT = 1
_LABELS = 6


class Column(NamedTuple):
    """What one bar stands for."""

    label: str
    title: str
    parts: dict[str, float]
    """Amounts by CSS class, from the bottom up."""
    href: str = ""
    mark: str = ""
    """The CSS class of a band behind it."""


class Segment(NamedTuple):
    kind: str
    y: float
    height: float


class Bar(NamedTuple):
    column: Column
    slot_x: float
    x: float
    segments: list[Segment]


class Chart(NamedTuple):
    bars: list[Bar]
    slot_width: float
    bar_width: float
    levels: list[str]
    """The labels of the top, middle and bottom lines."""
    labels: list[tuple[float, str]]


class Scale(NamedTuple):
    """Equal buckets of time."""

    start: int
    step: int
    buckets: int

    @classmethod
    def covering(cls, first: int, last: int, most: int, finest: int = 60) -> "Scale":
        fitting = (step for step in _STEPS if step >= finest and last // step - first // step < most)
        step = next(fitting, max(_STEPS))
        start = first - first % min(step, DAY)
        return cls(start, step, (last - start) // step + 1)

    @property
    def unit(self) -> str:
        return _STEPS[self.step]

    def parameters(self) -> dict[str, int]:
        return {"start": self.start, "step": self.step}

    def name(self, bucket: int) -> str:
        when = to_datetime(self.start + bucket * self.step)
        return day(when) if self.step >= DAY else f"{day(when)}, {when:%H:%M}"

    def label(self, bucket: int) -> str:
        when, length = to_datetime(self.start + bucket * self.step), self.step * self.buckets
        if length > 365 * DAY:
            return f"{when:%b %Y}"
        if self.step >= DAY:
            return f"{when.day} {when:%b}"
        return f"{when.day} {when:%b %H:%M}" if length > DAY else f"{when:%H:%M}"


def stack(
    columns: Sequence[Column], level: Callable[[float], str], *, whole: bool = False, most_labels: int = _LABELS
) -> Chart:
    """`level` writes an amount on the axis. With `whole`, the axis has no fractions."""
    top = _round_up(max((sum(column.parts.values()) for column in columns), default=0))
    if whole:
        top = 2 * math.ceil(top / 2)
    slot = 100 / max(len(columns), 1)
    width = min(slot * 0.8, _WIDEST_BAR)
    bars = []
    for index, column in enumerate(columns):
        segments, y = [], 100.0
        for kind, amount in column.parts.items():
            if amount > 0:
                height = max(100 * amount / top, _THINNEST_SEGMENT)
                y -= height
                segments.append(Segment(kind, round(y, 2), round(height, 2)))
        bars.append(Bar(column, round(index * slot, 3), round(index * slot + (slot - width) / 2, 3), segments))
    every = math.ceil(len(columns) / max(most_labels, 1)) or 1
    labelled = range(every // 2, len(columns) - every // 3, every)
    labels = [(round((index + 0.5) * slot, 2), columns[index].label) for index in labelled]
    return Chart(bars, round(slot, 3), round(width, 3), [level(top), level(top / 2), level(0)], labels)


def _round_up(amount: float) -> float:
    """To a number whose half is round too."""
    if amount <= 0:
        return 2
    power = 10.0 ** math.floor(math.log10(amount))
    return next(size * power for size in (1, 1.2, 1.6, 2, 3, 4, 5, 6, 8, 10, 20) if size * power >= amount)
