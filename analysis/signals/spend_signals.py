"""Asking the five signal views about one project and period."""

from collections.abc import Mapping
from datetime import date
from decimal import Decimal
from typing import NamedTuple, TypeVar

import msgspec

from wastewatch.analysis.signals import sql
from wastewatch.analysis.signals.settings import SpendSettings
from wastewatch.analysis.signals.signal import Driver, Signal
from wastewatch.schemas.detection import Severity
from wastewatch.schemas.signal_messages import SIGNAL_MESSAGES, advise, describe, is_judged
from wastewatch.sinks.clickhouse.database import Database
from wastewatch.sinks.clickhouse.period import Period

T = TypeVar("T")
MAX_DRIVERS = 5


class UsageRow(msgspec.Struct, kw_only=True):
    """One day, provider, model and source (`live` or `export`). An export's row holds what is beyond the live calls."""

    day: date
    provider: str
    model: str
    source: str
    calls: int | None
    input_tokens: int
    cache_read_tokens: int
    cache_write_tokens: int
    output_tokens: int
    cost_usd: Decimal
    reported_cost_usd: Decimal | None
    has_unpriced: bool
    unpriced_calls: int | None
    unpriced_tokens: int
    lighter_model: str
    billed_usd: Decimal = Decimal(0)
    unpriced_fees: list[str] = []
    cache_unknown_tokens: int = 0
    upper_bound_calls: int = 0


class Evaluation(NamedTuple):
    rows: list[UsageRow]
    signals: list[Signal]
    earlier_days: int = 7
    """How many days of the week before the last one lie within the project's data."""


class _Verdict(msgspec.Struct):
    fired: bool | None
    value: float | None
    threshold: float
    severity: Severity
    wasted_usd: float
    models: dict[str, float]
    days: dict[str, float]
    days_compared: int = 7
    unpriced_tokens: float = 0


def evaluate(database: Database, settings: SpendSettings, project: str, period: Period) -> Evaluation:
    """One pass over the project's calls. The signals come without their tags."""
    thresholds = {
        f"{signal}_{name}": value for signal in SIGNAL_MESSAGES for name, value in getattr(settings.signals, signal)
    }
    found = database.query(sql("spend_signals"), {"project": project, **period.parameters(), **thresholds})
    rows = [_decoded(each["fields"], UsageRow) for each in found if each["name"] == "row"]
    rows.sort(key=lambda row: (row.day, row.provider, row.model, row.source))
    lighter = {row.model: row.lighter_model for row in rows if row.lighter_model}
    verdicts = {each["name"]: _decoded(each["fields"], _Verdict) for each in found if each["name"] != "row"}
    signals = [_signal(name, verdicts[name], lighter) for name in SIGNAL_MESSAGES]
    for signal in signals:
        if signal.severity == "warning":
            signal.severity = settings.signals.severity_of(signal.wasted_usd, verdicts[signal.signal].unpriced_tokens)
    return Evaluation(rows, signals, max(verdicts["spend_spike"].days_compared, 1))


def _decoded(text: str, kind: type[T]) -> T:
    # A read-only user cannot stop the server from quoting large numbers.
    return msgspec.json.decode(text, type=kind, strict=False)


def _signal(name: str, verdict: _Verdict, lighter: Mapping[str, str]) -> Signal:
    signal = Signal(
        signal=name,
        fired=verdict.fired,
        judged=is_judged(name, verdict.value, verdict.threshold, verdict.fired),
        value=verdict.value,
        threshold=verdict.threshold,
        wasted_usd=round(verdict.wasted_usd, 9),
        severity=verdict.severity if verdict.fired else None,
        note=describe(name, verdict.value, verdict.threshold, verdict.fired, verdict.severity),
        advice="",
    )
    if verdict.fired:
        # With no saving to rank by, the models are still what the signal is about.
        signal.models = _largest(verdict.models) or [Driver(model, 0) for model in sorted(verdict.models)[:MAX_DRIVERS]]
        signal.days = _largest(verdict.days)
        if SIGNAL_MESSAGES[name].action == "route_to_lighter_model" and signal.wasted_usd:
            signal.lighter_model = lighter.get(signal.models[0].name)
        signal.advice = advise(name, signal.lighter_model)
    return signal


def _largest(amounts: Mapping[str, float]) -> list[Driver]:
    drivers = [Driver(name, rounded) for name, usd in amounts.items() if (rounded := round(usd, 9)) > 0]
    return sorted(drivers, key=lambda driver: (-driver.usd, driver.name))[:MAX_DRIVERS]
