"""What a signal across executions has found in one project and period."""

from collections.abc import Collection, Sequence
from decimal import Decimal
from typing import Any

from wastewatch.analysis.problems.store import not_waste_in
from wastewatch.analysis.signals import sql
from wastewatch.analysis.signals.settings import SpendSettings
from wastewatch.analysis.signals.signal import Row, Signal, SignalFinding, SignalKind
from wastewatch.analysis.sums import Sums
from wastewatch.schemas.detection import Severity
from wastewatch.sinks.clickhouse.period import Period

MAX_FINDINGS = 50
_COMPARED_DAYS = 14
_COMMON = ("first_at", "last_at", "usd", "tags")


def view_parameters(kind: SignalKind, settings: SpendSettings, project: str, period: Period) -> dict[str, Any]:
    limits = getattr(settings.signals, kind.name)
    return {"project": project, **period.parameters(), "service_tag": settings.signals.service_tag, **dict(limits)}


def find(
    kind: SignalKind, sums: Sums, settings: SpendSettings, services: Collection[str] | None = None
) -> list[SignalFinding]:
    """As `find_all`, without those that are muted."""
    found = find_all(kind, sums, settings, services)
    not_waste = not_waste_in(sums.database, sums.project) if found else set()
    found = [finding for finding in found if finding.signature not in not_waste]
    return [finding for finding in found if not settings.is_muted(sums.project, finding.signature, finding.tags)]


def find_all(
    kind: SignalKind, sums: Sums, settings: SpendSettings, services: Collection[str] | None = None
) -> list[SignalFinding]:
    """Dearest first, and those that are over last. With `services`, only those about one."""
    parameters = view_parameters(kind, settings, sums.project, sums.period)
    rows = kind.follow_up(sums, parameters, kind.read(sums, parameters))
    rows = [row for row in rows if services is None or any(name in services for name in _services(row))]
    found = [_finding(kind, row, settings.signals.service_tag) for row in rows]
    rate = settings.signals.tokens_per_usd
    found.sort(key=lambda f: (f.is_over, -f.usd - f.unpriced_tokens / rate, -f.value, f.first_at, f.signature))
    return found


def services_with_tag(sums: Sums) -> list[str] | None:
    """These signals judge whole services: with a tag, those that have such calls. None is all."""
    return [row["service"] for row in sums.query(sql("services"))] if sums.tag else None


def read_traffic(sums: Sums, settings: SpendSettings, services: Collection[str] | None = None) -> Sequence[Row]:
    """What the signals had to judge, for each service or for those given."""
    parameters = {"first_day": sums.period.parameters()["since"], "service_tag": settings.signals.service_tag}
    rows = sums.from_earlier(_COMPARED_DAYS).query(sql("traffic"), parameters)
    return [row for row in rows if services is None or row["service"] in services]


def can_judge(kind: SignalKind, settings: SpendSettings, traffic: Sequence[Row]) -> bool:
    return not kind.unjudged or any(kind.can_judge(row, getattr(settings.signals, kind.name)) for row in traffic)


def summarise(
    kind: SignalKind,
    findings: list[SignalFinding],
    settings: SpendSettings,
    *,
    has_calls: bool,
    traffic: Sequence[Row] | None = None,
) -> Signal:
    """As a report shows it: fired if it did at any time in the period. `traffic` is from `read_traffic`."""
    limits = getattr(settings.signals, kind.name)
    lacks_data = traffic is not None and not can_judge(kind, settings, traffic)
    quiet = kind.unjudged if lacks_data else kind.quiet
    worst, usd = next(iter(findings), None), round(sum(finding.usd for finding in findings), 9)
    return Signal(
        signal=kind.name,
        fired=bool(findings) if has_calls else None,
        judged=bool(findings) or (has_calls and not lacks_data),
        value=round(worst.value, 6) if worst else None,
        threshold=float(getattr(limits, kind.threshold)),
        wasted_usd=usd,
        severity=severity_of(kind, worst, settings) if worst else None,
        note=worst.note if worst else quiet if has_calls else "It needs live calls, and there are none.",
        advice=worst.advice if worst else "",
        dollars_are=kind.dollars,
        findings=findings[:MAX_FINDINGS],
        finding_count=len(findings),
    )


def severity_of(kind: SignalKind, finding: SignalFinding, settings: SpendSettings) -> Severity:
    if finding.is_over:
        return "info"
    return settings.signals.severity_of(finding.usd if kind.dollars else None, finding.unpriced_tokens)


def signature_of(signal: str, subject: str) -> str:
    return f"{signal}:{subject}" if subject else signal


def _services(row: Row) -> list[str]:
    return [row["service"]] if "service" in row else list(row["services"])


def _finding(kind: SignalKind, row: Row, service_tag: str) -> SignalFinding:
    tags = {name: value for name, _, value in (tag.partition("=") for tag in row.get("tags", ()))}
    services, unpriced = _services(row), row.get("unpriced_tokens")
    return SignalFinding(
        signature=signature_of(kind.name, kind.subject(row)),
        tags=tags | ({service_tag: services[0]} if len(services) == 1 and services[0] else {}),
        first_at=row["first_at"],
        last_at=row["last_at"],
        usd=round(float(row.get("usd", 0)), 9),
        value=round(kind.value(row), 6),
        note=kind.note(row) + (f" About {unpriced:,} of those tokens have no price." if unpriced else ""),
        advice=kind.advice(row),
        evidence={name: _plain(value) for name, value in row.items() if name not in _COMMON},
    )


def _plain(value: Any) -> Any:
    if isinstance(value, list):
        return value[:MAX_FINDINGS]
    return round(float(value), 9) if isinstance(value, Decimal | float) else value
