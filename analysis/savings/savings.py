"""The savings list: warnings, the rules that name a cheaper way, and two signals, with each dollar counted once."""

import math
from collections.abc import Mapping, Sequence
from datetime import datetime, timedelta
from decimal import Decimal
from typing import Any, NamedTuple

import msgspec

from wastewatch.analysis.problems.store import read_statuses
from wastewatch.analysis.savings import sql
from wastewatch.analysis.savings.coding_agents import agent_advice, agent_remarks
from wastewatch.analysis.savings.input import (
    EXPIRED,
    HourCache,
    InputPart,
    Misses,
    hour_caches,
    input_parts,
    other_misses,
    read_input,
)
from wastewatch.analysis.signals.kinds import KINDS
from wastewatch.analysis.signals.settings import SpendSettings
from wastewatch.analysis.signals.signal import SignalFinding
from wastewatch.analysis.sums import Sums
from wastewatch.analysis.totals import read_notes
from wastewatch.schemas.problem import ProblemChange, State
from wastewatch.sinks.clickhouse.database import Database
from wastewatch.sinks.clickhouse.period import Period

_WEEK = timedelta(days=7)
_DAY = timedelta(days=1)


class Saving(msgspec.Struct, kw_only=True):
    """One problem of one service."""

    problem: str
    rule: str
    usd: Decimal
    usd_per_month: Decimal
    """The last seven days of data, or as many as there are, scaled to 30."""
    executions: int
    tags: dict[str, str]
    """Those that 90% of its dollars share."""
    note: str
    """For a rule, it describes `example_execution`."""
    advice: str
    service: str
    example_execution: str
    signature: str
    """Of the detection that `note` is from."""
    last_seen: datetime
    state: State = "open"

    @property
    def finding(self) -> str:
        """The note, and what it is about where that is one of several executions."""
        return f"In one execution: {self.note}" if self.executions > 1 and self.rule not in KINDS else self.note

    @property
    def title(self) -> str:
        """The problem and its service, each named once."""
        problem = self.rule if self.problem == f"{self.rule}:{self.service}" else self.problem
        return f"{problem} in {self.service}" if self.service else problem


class _Words(NamedTuple):
    signature: str
    note: str = ""
    advice: str = ""


class Outlook(NamedTuple):
    savings: list[Saving] = []
    days: int = 0
    """How many days `usd_per_month` is scaled from."""
    misses: list[Misses] = []
    hours: list[HourCache] = []
    parts: list[InputPart] = []
    remarks: list[str] = []


def find_savings(sums: Sums, settings: SpendSettings, findings: Mapping[str, Sequence[SignalFinding]]) -> Outlook:
    """`findings` has those of each signal that finds savings. The list starts with what costs most a month.

    A tag leaves the savings on the calls that have it. Whole services still decide what is a saving and what a month
    is, so that the lists of a tag's values add up to the project's.
    """
    database, project, period = sums.database, sums.project, sums.period
    services, misses = read_input(sums.for_tag(None))
    if not services:
        return Outlook()
    hours = hour_caches(services, misses)
    ends, today = [service.last_at for service in services], sums.freshness.checked_at.date()
    newest = max([end for end in ends if end.date() <= today] or ends)
    days = _days_of_data(min(service.first_at for service in services), newest, period)
    if sums.tag:
        services, misses = read_input(sums)
        if not services:
            return Outlook()
    parameters = {
        "signals": list(findings),
        "findings": [finding.signature for some in findings.values() for finding in some],
        "hour_services": [hour.service for hour in hours],
        "hour_shares": [hour.net_share for hour in hours],
        "week_start": f"{newest - _WEEK:%Y-%m-%d %H:%M:%S.%f}",
    }
    statuses = {status.problem: status for status in read_statuses(database, project).values()}
    rows = [
        row
        for row in sums.query(sql("savings"), parameters)
        if not _is_muted(settings, project, row["problem"], statuses.get(row["problem"]))
    ]
    words = _words(database, settings, project, rows)
    words |= {f.signature: _Words(f.signature, f.note, f.advice) for some in findings.values() for f in some}
    agents = {service.service: service.coding_agents for service in services}
    savings = [_saving(row, days, words, agents.get(row["service"], [])) for row in rows]
    for saving in savings:
        # A nightly job is resolved by itself each day, and goes on costing. So only a person's resolve counts here.
        if (status := statuses.get(saving.problem)) and (status.by_hand or status.state != "resolved"):
            saving.state = "regressed" if status.regresses(saving.last_seen) else status.state
            if saving.state == "resolved":
                saving.usd_per_month = Decimal(0)
    savings.sort(key=lambda saving: (-saving.usd_per_month, -saving.usd, saving.problem, saving.service))
    hours = [hour for hour in hours if hour.service in agents]
    remarks = agent_remarks(services, misses, hours)
    return Outlook(savings, days, other_misses(misses, hours), hours, input_parts(services), remarks)


def _is_muted(settings: SpendSettings, project: str, problem: str, status: ProblemChange | None) -> bool:
    return bool(status and status.state == "not_waste") or settings.is_muted(project, problem, {})


def _days_of_data(oldest: datetime, newest: datetime, period: Period) -> int:
    """Up to seven. Where the period cuts the data at both ends, its days are whole."""
    if (oldest.date(), newest.date()) == (period.since, period.until):
        return min((newest.date() - oldest.date()).days + 1, _WEEK.days)
    return min(math.ceil((newest - oldest) / _DAY), _WEEK.days) or 1


def _words(
    database: Database, settings: SpendSettings, project: str, rows: Sequence[Mapping[str, Any]]
) -> dict[str, _Words]:
    """Of each row's example, by its detection's id. A miss that only the refresh has found goes by its model."""
    examples = {detection: (rule, execution) for rule, execution, detection, _ in (row["example"] for row in rows)}
    unnoted = {row["example"][3] for row in rows if row["problem"] == EXPIRED}
    words = {f"{EXPIRED} {model}": _Words(EXPIRED, *settings.pause_miss_words(model)) for model in unnoted}
    for name, row in read_notes(
        database, project, {found: run for found, (_, run) in examples.items() if found}
    ).items():
        advice = settings.advice_for(examples[name][0], msgspec.json.decode(row["evidence"]))
        action = f"{row['suggested_action'].replace('_', ' ').capitalize()}."
        words[name] = _Words(row["signature"], row["note"].partition(" Not paged: ")[0], advice or action)
    return words


def _saving(row: Mapping[str, Any], days: int, words: Mapping[str, _Words], agents: list[str]) -> Saving:
    rule, execution, detection, model = row["example"]
    known = (words.get(key) for key in (detection, f"{row['problem']} {model}", row["problem"]))
    signature, note, advice = next(filter(None, known), _Words(row["problem"]))
    return Saving(
        problem=row["problem"],
        rule=rule,
        usd=row["usd"],
        usd_per_month=round(row["recent_usd"] * 30 / days, 6),
        executions=row["executions"],
        tags={name: value for name, _, value in (tag.partition("\0") for tag in row["shared_tags"])},
        note=note,
        advice=agent_advice(agents, row["problem"]) or advice,
        service=row["service"],
        example_execution=execution,
        signature=signature,
        last_seen=row["last_seen"],
    )
