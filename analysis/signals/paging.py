"""Whom a finding of a signal across executions pages: nobody if it is a known problem, and else its teams."""

import math
from collections import Counter
from typing import Any

from wastewatch.analysis.signals import sql
from wastewatch.analysis.signals.settings import SpendSettings
from wastewatch.analysis.signals.signal import SignalFinding, SignalKind
from wastewatch.analysis.sums import Sums
from wastewatch.schemas.outages import OUTAGE

_EXPLAINING_SHARE = 0.5


def cause_of(kind: SignalKind, found: SignalFinding, sums: Sums, settings: SpendSettings, not_waste: set[str]) -> str:
    """The problem that it is a symptom of, if on-call has heard of that or has muted it. Blocks."""
    same = kind.same_problems(found.evidence)
    if not (same or kind.loops_count_by):
        return ""
    parameters = _parameters(found, settings) | {
        "signal": kind.name,
        "rules": [problem.partition(":")[0] for problem in same] or settings.repeating_rules(),
        "lookback_days": dict(getattr(settings.signals, kind.name)).get("lookback_days", 0),
    }
    # Calls without a price have no burn.
    measure = "usd" if found.usd and kind.loops_count_by == "usd" else "executions"
    sizes = Counter[str]()
    for row in sums.query(sql("known_problems"), parameters):
        known = [
            problem
            for problem, signature, has_warned in row["found"]
            if has_warned or problem in not_waste or settings.is_muted(sums.project, signature, {}, problem)
        ]
        if known := [problem for problem in known if problem in same or not same]:
            sizes[known[0]] += row[measure]
    whole = 0 if same else found.usd if measure == "usd" else found.evidence.get("executions", math.inf)
    return sizes.most_common(1)[0][0] if sizes and sizes.total() >= _EXPLAINING_SHARE * whole else ""


def audiences_of(kind: SignalKind, found: SignalFinding, sums: Sums, settings: SpendSettings) -> list[dict[str, str]]:
    """For each team that it concerns, the tags that routes go by. Empty if its own tags tell. Blocks."""
    routed, is_outage = settings.routed_tags(), kind.name == OUTAGE
    if all(name in found.tags for name, _ in routed):
        return []
    parameters = {
        "routed": routed,
        "is_outage": is_outage,
        "services": list(found.evidence.get("failures_by_service", ())),
    }
    rows = sums.query(sql("audiences"), _parameters(found, settings) | parameters)
    return [dict(row["audience"]) | found.tags for row in rows]


def _parameters(found: SignalFinding, settings: SpendSettings) -> dict[str, Any]:
    return {
        "subject": found.signature.partition(":")[2],
        "service_tag": settings.signals.service_tag,
        "first_day": found.first_at.date(),
        "last_day": found.last_at.date(),
        "first": int(found.first_at.timestamp()),
        "last": int(found.last_at.timestamp()),
    }
