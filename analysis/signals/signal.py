"""What a signal across executions is, a view with thresholds and words for its rows, and a signal in a report."""

from collections.abc import Mapping, Sequence
from datetime import date, datetime
from importlib import resources
from typing import Any, ClassVar, Literal, NamedTuple

import msgspec

from wastewatch.analysis.signals import sql
from wastewatch.analysis.sums import Sums
from wastewatch.runtime.settings import Section
from wastewatch.schemas.codec import json_encoder
from wastewatch.schemas.detection import Severity
from wastewatch.schemas.phrases import duration
from wastewatch.sinks.clickhouse.database import Database

Row = Mapping[str, Any]
_TYPES = {str: "String", date: "Date", int: "UInt32", float: "Float64"}
_FINDING_COLUMNS = ("version", "project", "day", "signal", "first_at", "last_at", "details")


class SignalFinding(msgspec.Struct, kw_only=True):
    """One row of a signal's view."""

    signature: str
    tags: dict[str, str]
    first_at: datetime
    last_at: datetime
    usd: float
    value: float
    note: str
    advice: str
    evidence: dict[str, Any]
    """The row's other columns."""

    @property
    def unpriced_tokens(self) -> int:
        """What stands in for the dollars of its calls that have no price."""
        return int(self.evidence.get("unpriced_tokens", 0))

    @property
    def lasted(self) -> str:
        return duration(max((self.last_at - self.first_at).total_seconds(), 1))

    @property
    def is_over(self) -> bool:
        """Whether its cause is known to be gone, so that nobody needs to act."""
        return bool(self.evidence.get("is_over"))


class SignalKind:
    """Subclass this in one file of `kinds/`; it is found there.

    Its view takes `project`, `since`, `until`, `service_tag` and the thresholds, and has `first_at` and `last_at`.
    The refresh stores each row under the day of its `last_at`, so a row must not depend on later days. A signal whose
    rows add up several days has its own `NAME.store.sql` and `NAME.read.sql`.
    """

    name: ClassVar[str]
    rank: ClassVar[int]
    """Its place in a report."""
    action: ClassVar[str]
    quiet: ClassVar[str]
    """What it means that it has not fired."""
    unjudged: ClassVar[str] = ""
    """Why it may have had nothing to judge. Empty if any call will do."""
    dollars: ClassVar[str]
    """What its `usd` is, to follow the amount. Empty if it has none, and so no floor in dollars."""
    threshold: ClassVar[str]
    """The key of `Thresholds` that `value` is held against."""
    is_urgent: ClassVar[bool] = False
    """Whether it is about the last minutes, and not the last two days."""
    is_saving: ClassVar[bool] = False
    """Whether it stores the calls that it finds, whose dollars are then in the savings list."""
    loops_count_by: ClassVar[Literal["usd", "executions", ""]] = ""
    """How to tell that a finding is only what loops have done. Empty if they cannot cause it."""
    Thresholds: ClassVar[type[Section]]

    def subject(self, row: Row) -> str:
        """The second part of the signature."""
        return str(row["service"])

    def value(self, row: Row) -> float:
        raise NotImplementedError

    def note(self, row: Row) -> str:
        raise NotImplementedError

    def advice(self, row: Row) -> str:
        raise NotImplementedError

    def symptoms(self, evidence: Row) -> list[str]:
        """The problems whose warnings a finding explains. On-call hears of them as part of it."""
        return []

    def same_problems(self, evidence: Row) -> list[str]:
        """What a rule calls the cause of a finding, when it sees it within one execution."""
        return []

    def can_judge(self, service: Row, limits: Any) -> bool:
        """Whether a row of `traffic.sql` has the least that it needs."""
        return True

    def may_fire(self, day: Row, limits: Any) -> bool:
        """Whether a row of the refresh's `activity.sql` is worth asking the view about."""
        return True

    def store(self, database: Database, parameters: Mapping[str, Any], days: Sequence[date], version: int) -> None:
        """Stores what it finds on these days of one project. `parameters` are its view's, for their whole span."""
        if statement := self._statement("store"):
            database.command(statement, {**parameters, "days": days, "version": version})
            return
        arguments = ", ".join(f"{name} = {{{name}:{_TYPES[type(value)]}}}" for name, value in parameters.items())
        rows = [
            (version, parameters["project"], day, self.name, first_at, last_at, json_encoder.encode(row).decode())
            for row in database.query(f"SELECT * FROM {self.name}({arguments})", parameters)
            for first_at, last_at in [(row.pop("first_at"), row.pop("last_at"))]
            if (day := last_at.date()) in days
        ]
        database.insert("summed_findings", _FINDING_COLUMNS, rows)

    def read(self, sums: Sums, parameters: Mapping[str, Any]) -> list[Row]:
        """The rows of its view for the period, from what `store` has stored."""
        if statement := self._statement("read"):
            return list(sums.query(statement, parameters))
        rows = sums.query(sql("findings"), {"signal": self.name})
        return [msgspec.json.decode(row.pop("details")) | row for row in rows]

    def follow_up(self, sums: Sums, parameters: Mapping[str, Any], rows: list[Row]) -> list[Row]:
        """The rows of `read`, with what has become of each by the end of the period."""
        return rows

    def _statement(self, step: str) -> str:
        file = resources.files(f"{__package__}.kinds") / f"{self.name}.{step}.sql"
        return file.read_text(encoding="utf-8") if file.is_file() else ""


class Driver(msgspec.Struct):
    name: str
    usd: float


class Cause(NamedTuple):
    label: str
    dollars_are: str
    drivers: list[Driver]


class Signal(msgspec.Struct, kw_only=True):
    signal: str
    fired: bool | None
    """None when the data cannot tell."""
    value: float | None
    threshold: float
    wasted_usd: float
    """An estimate; 0 unless it fired. Estimates overlap, so never add them."""
    severity: Severity | None
    note: str
    advice: str
    lighter_model: str | None = None
    """Named only if it has a price and is cheaper."""
    models: list[Driver] = []
    days: list[Driver] = []
    tags: list[Driver] = []
    """`key=value`, with its spend on the models that drive the signal, or with its rise for a spike."""
    dollars_are: str
    """What `wasted_usd` is, in words that follow the amount."""
    findings: list[SignalFinding] = []
    """Of a signal across executions: the dearest rows of its view."""
    finding_count: int = 0
    judged: bool = True
    """False if it had nothing to judge, so that not firing says nothing."""
    by_tag: dict[str, list[Driver]] = {}
    """`tags` by key, with the costliest values of each."""

    def causes(self) -> list[Cause]:
        """What drove it. Models and days have parts of its estimate, and tags have spend, except for a spike."""
        estimate, tagged = ("rise", "rise") if self.signal == "spend_spike" else ("saving", "spend on those models")
        if self.signal == "short_interaction_cost":
            tagged = "spend on their short requests"
        found = [Cause("Models", estimate, self.models), Cause("Days", estimate, self.days)]
        found += [Cause(f"Tag {key}", tagged, values) for key, values in self.by_tag.items()]
        return [cause for cause in found if cause.drivers]
