"""The five spend signals, judged from the stored sums. The views in `spend_signals.view.sql` describe each method."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from typing import NamedTuple

import msgspec

from wastewatch.analysis.signals import sql
from wastewatch.analysis.signals.settings import Signals, SpendSettings
from wastewatch.analysis.signals.signal import Driver, Signal
from wastewatch.analysis.sums import Sums
from wastewatch.pricing.cache_terms import cache_terms
from wastewatch.schemas.detection import Severity
from wastewatch.schemas.signal_messages import SIGNAL_MESSAGES, advise, describe, is_judged

MAX_DRIVERS = 5
SPIKE_REACH_DAYS = 21
_WEEK = 7
_UNPRICED_GAP = 0.2


class UsageRow(msgspec.Struct, kw_only=True):
    """One day, provider, model and source (`live` or `export`). An export's row holds what is beyond the live calls."""

    day: date
    provider: str
    model: str
    source: str
    model_key: str
    lighter_model: str
    first_at: datetime
    last_at: datetime
    calls: int | None
    input_tokens: int
    cache_read_tokens: int
    cache_write_tokens: int
    output_tokens: int
    cost_usd: Decimal
    reported_cost_usd: Decimal | None
    billed_usd: Decimal
    wasted_usd: Decimal
    has_unpriced: bool
    unpriced_calls: int | None
    unpriced_tokens: int
    unpriced_fees: list[str]
    cache_unknown_tokens: int
    upper_bound_calls: int
    input_without_rate: int
    output_without_rate: int
    output_cost_usd: float
    full_cache_saving_usd: float
    lighter_saving_usd: float
    short_cost_usd: Decimal
    short_saving_usd: float

    @property
    def counted_input(self) -> int:
        """That of the calls which said what they read from the cache."""
        return self.input_tokens - self.cache_unknown_tokens


class Evaluation(NamedTuple):
    rows: list[UsageRow]
    signals: list[Signal]
    spike_day: date
    """The day from which the spike's weeks are counted back."""
    earlier_days: int
    """How many days of the earlier week lie within the data."""


class _Verdict(NamedTuple):
    threshold: float
    value: float | None = None
    fired: bool | None = None
    parts: Sequence[tuple[UsageRow, float]] = ()
    """The rows in which its estimate lies, each with its dollars."""
    unpriced_tokens: float = 0
    severity: Severity = "warning"
    usual_day_usd: float = 0
    """For a spike, whose days are those above this."""


def evaluate(sums: Sums, settings: SpendSettings) -> Evaluation:
    """Blocks. The signals come without their tags."""
    limits = settings.signals
    history = msgspec.convert(sums.from_earlier(SPIKE_REACH_DAYS).query(sql("usage_rows")), list[UsageRow])
    rows = [row for row in history if sums.period.has(row.day)]
    today = sums.freshness.checked_at.date()
    spike, spike_day, earlier_days = _spike(history if rows else [], limits, today)
    verdicts = {
        "low_cache_utilization": _low_cache(rows, limits),
        "high_output_ratio": _high_output(rows, limits),
        "premium_concentration": _premium(rows, limits),
        "spend_spike": spike,
        "short_interaction_cost": _short(rows, limits),
    }
    last_week = max([row.day for row in rows if row.day <= today], default=today) - timedelta(days=_WEEK)
    signals = [_signal(name, verdicts[name], last_week, limits) for name in SIGNAL_MESSAGES]
    return Evaluation(rows, signals, spike_day, earlier_days)


def _low_cache(rows: Sequence[UsageRow], limits: Signals) -> _Verdict:
    own = limits.low_cache_utilization
    rows = [r for r in rows if (r.counted_input if r.cache_unknown_tokens else r.input_tokens + r.output_tokens)]
    counted, read = sum(row.counted_input for row in rows), sum(row.cache_read_tokens for row in rows)
    if not counted:
        return _Verdict(own.hit_rate)
    caching = sum(row.cache_read_tokens + row.cache_write_tokens > 0 for row in rows) / len(rows)
    short = [max(own.target_hit_rate * row.counted_input - row.cache_read_tokens, 0) for row in rows]
    # Rows above the target make up for some of those below it.
    needed = max(own.target_hit_rate * counted - read, 0) / max(sum(short), 1e-9)
    shares = [(row, needed * tokens / max(row.counted_input, 1)) for row, tokens in zip(rows, short, strict=True)]
    return _Verdict(
        own.hit_rate,
        read / counted,
        caching >= own.caching_rows and read / counted < own.hit_rate,
        [(row, row.full_cache_saving_usd * share) for row, share in shares],
        sum(row.input_without_rate * share for row, share in shares),
    )


def _high_output(rows: Sequence[UsageRow], limits: Signals) -> _Verdict:
    ratio, rows = limits.high_output_ratio.ratio, [row for row in rows if row.input_tokens]
    if not rows:
        return _Verdict(ratio)
    value = round(sum(row.output_tokens / row.input_tokens for row in rows) / len(rows), 9)
    shares = [(row, max(row.output_tokens - ratio * row.input_tokens, 0) / max(row.output_tokens, 1)) for row in rows]
    parts = [(row, row.output_cost_usd * share) for row, share in shares]
    return _Verdict(ratio, value, value > ratio, parts, sum(row.output_without_rate * share for row, share in shares))


def _premium(rows: Sequence[UsageRow], limits: Signals) -> _Verdict:
    share, quality = limits.premium_concentration.share, [row for row in rows if row.lighter_model]
    if not (total := _cost(rows)):
        return _Verdict(share)
    by_key = _added_up([(row, float(row.cost_usd)) for row in quality], lambda row: row.model_key)
    costliest = max(by_key, key=by_key.__getitem__, default=None)
    value = round(_cost(row for row in quality if row.model_key == costliest) / total, 12)
    moved = 1 - share / value if value else 0
    parts = [(row, row.lighter_saving_usd * moved) for row in rows if row.model_key == costliest]
    return _Verdict(share, value, value > share, parts)


def _short(rows: Sequence[UsageRow], limits: Signals) -> _Verdict:
    share = limits.short_interaction_cost.share
    if not (total := _cost(rows)):
        return _Verdict(share)
    value = round(float(sum(row.short_cost_usd for row in rows)) / total, 12)
    return _Verdict(share, value, value > share, [(row, row.short_saving_usd) for row in rows if row.short_cost_usd])


def _spike(rows: Sequence[UsageRow], limits: Signals, today: date) -> tuple[_Verdict, date, int]:
    """With the day that it counts back from, and the length of the earlier week."""
    growth = limits.spend_spike.growth
    if not rows:
        return _Verdict(growth), today, _WEEK
    rows = [row for row in rows if row.day <= today] or rows
    ends: dict[int, time] = {}
    for row in rows:
        age, end = (rows[-1].day - row.day).days, row.last_at.time() if row.source == "live" else time.max
        ends[age] = max(ends.get(age, time.min), end.replace(microsecond=0))
    ends_before = min((end for age, end in ends.items() if 0 < age <= _WEEK), default=time.min)
    is_unfinished = rows[-1].day >= today or ends[0] < ends_before
    days = [rows[-1].day, rows[-1].day - timedelta(days=1)] if is_unfinished else [rows[-1].day]
    return max((_weeks_until(day, rows, growth) for day in days), key=lambda each: _gravity(each[0]))


def _gravity(verdict: _Verdict) -> tuple[bool, bool, bool, float]:
    return bool(verdict.fired), verdict.severity == "warning", verdict.value is not None, verdict.value or 0


def _weeks_until(day: date, rows: Sequence[UsageRow], growth: float) -> tuple[_Verdict, date, int]:
    ages = [(age, row) for row in rows if 0 <= (age := (day - row.day).days) < 3 * _WEEK]
    recent, earlier = ([row for age, row in ages if age // _WEEK == week] for week in (0, 1))
    earlier_days = min(max(max((age for age, _ in ages), default=0) - _WEEK + 1, 1), _WEEK)
    severity: Severity = "warning" if earlier_days == _WEEK else "info"
    before = _cost(earlier) * _WEEK / earlier_days
    if not before or abs(_unpriced_share(recent) - _unpriced_share(earlier)) > _UNPRICED_GAP:
        return _Verdict(growth, severity=severity), day, earlier_days
    value = round((_cost(recent) - before) / before, 12)
    parts = [(row, float(row.cost_usd)) for row in recent]
    parts += [(row, -float(row.cost_usd) * _WEEK / earlier_days) for row in earlier]
    return _Verdict(growth, value, value >= growth, parts, 0, severity, before / _WEEK), day, earlier_days


def _unpriced_share(rows: Sequence[UsageRow]) -> float:
    return sum(row.unpriced_tokens for row in rows) / max(sum(row.input_tokens + row.output_tokens for row in rows), 1)


def _cost(rows: Iterable[UsageRow]) -> float:
    return float(sum(row.cost_usd for row in rows))


def _added_up(parts: Iterable[tuple[UsageRow, float]], key: Callable[[UsageRow], str]) -> dict[str, float]:
    totals: defaultdict[str, float] = defaultdict(float)
    for row, usd in parts:
        totals[key(row)] += usd
    return totals


def _signal(name: str, verdict: _Verdict, last_week: date, limits: Signals) -> Signal:
    signal = Signal(
        signal=name,
        fired=verdict.fired,
        judged=is_judged(name, verdict.value, verdict.threshold, verdict.fired),
        value=verdict.value,
        threshold=verdict.threshold,
        wasted_usd=0.0,
        severity=None,
        note=describe(name, verdict.value, verdict.threshold, verdict.fired, verdict.severity),
        advice="",
        dollars_are=SIGNAL_MESSAGES[name].dollars_are,
    )
    if not verdict.fired:
        return signal
    models, days = (_added_up(verdict.parts, key) for key in (lambda row: row.model, lambda row: str(row.day)))
    signal.wasted_usd, signal.severity = round(sum(models.values()), 9), verdict.severity
    if verdict.severity == "warning":
        signal.severity = limits.severity_of(signal.wasted_usd, verdict.unpriced_tokens)
    # With no saving to rank by, the models are still what the signal is about.
    signal.models = _largest(models) or [Driver(model, 0) for model in sorted(models)[:MAX_DRIVERS]]
    signal.days = _largest({day: usd - verdict.usual_day_usd for day, usd in days.items()})
    _add_advice(signal, verdict, last_week)
    return signal


def _add_advice(signal: Signal, verdict: _Verdict, since: date) -> None:
    """It is about the models that have driven the signal since that day, and not those that were replaced."""
    drivers = [(row, usd) for row, usd in verdict.parts if usd > 0]
    recent = [row for row, _ in verdict.parts if row.day >= since]
    current = _added_up([(row, usd) for row, usd in drivers if row.day >= since], lambda row: row.model)
    if drivers and not current:
        last = max(row.day for row, _ in drivers)
        signal.advice = f"Nothing needs to change now: the usage that drove this ended on {last}."
        return
    models, uncached = [driver.name for driver in _largest(current)], []
    if SIGNAL_MESSAGES[signal.signal].action == "route_to_lighter_model" and models:
        signal.lighter_model = next(row.lighter_model for row in recent if row.model == models[0]) or None
    if signal.signal == "low_cache_utilization":
        cached = {row.model for row in recent if row.cache_read_tokens + row.cache_write_tokens}
        uncached = [model for model in models if model not in cached and cache_terms(model).needs_mark]
    signal.advice = advise(signal.signal, signal.lighter_model, uncached)


def _largest(amounts: Mapping[str, float]) -> list[Driver]:
    drivers = [Driver(name, rounded) for name, usd in amounts.items() if (rounded := round(usd, 9)) > 0]
    return sorted(drivers, key=lambda driver: (-driver.usd, driver.name))[:MAX_DRIVERS]
