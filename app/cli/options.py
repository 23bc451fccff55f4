"""Options and help panels that several commands share."""

from datetime import UTC, date, datetime
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Literal

import typer

from wastewatch.schemas.errors import SettingsError
from wastewatch.sinks.clickhouse.period import Period

TRY = "Try it and tune it"
RUN = "Run the pipeline"
SPEND = "Analyse spend"
OPERATE = "Operate"
PANELS = (TRY, RUN, SPEND, OPERATE)

Config = Annotated[
    Path | None, typer.Option("--config", metavar="FILE", help="Read settings from this file, not wastewatch.toml.")
]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON, and nothing else, on standard output.")]
Port = Annotated[
    int | None, typer.Option("--port", min=0, max=65535, help="The server's port: 8484 unless set; 0 takes a free one.")
]
MoveFrom = Annotated[
    str | None,
    typer.Option(
        "--move-from",
        metavar="ID",
        help="Store new calls in this database, though the topics belong to another. The refusal gives its ID.",
    ),
]
Project = Annotated[str, typer.Option("--project", metavar="NAME", help="The project.")]
Since = Annotated[str | None, typer.Option("--since", metavar="DAY", help="The first UTC day, like 2026-01-31.")]
Until = Annotated[str | None, typer.Option("--until", metavar="DAY", help="The last UTC day, included.")]
Days = Annotated[
    int | None, typer.Option("--days", metavar="N", min=1, help="The last N days, up to today or to --until.")
]
Dates = Annotated[
    Literal["day-first", "month-first"] | None,
    typer.Option(help="How to read dates such as 03/04/2026, if a usage export does not show it."),
]


class SeverityChoice(StrEnum):
    INFO = "info"
    WARNING = "warning"
    CRITICAL = "critical"


def read_period(since: str | None, until: str | None, days: int | None) -> Period:
    """Raises SettingsError."""
    first, last = _day("--since", since), _day("--until", until)
    if first and days:
        raise SettingsError("give --since or --days, not both")
    if first and last and first > last:
        raise SettingsError(f"--since {first} is after --until {last}")
    return Period.last(days, last or datetime.now(UTC).date()) if days else Period(first, last)


def _day(option: str, text: str | None) -> date | None:
    if text is None:
        return None
    try:
        return date.fromisoformat(text.strip())
    except ValueError:
        raise SettingsError(f"{option} {text[:40]!r} is not a day; write it like 2026-01-31") from None
