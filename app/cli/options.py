"""Options and help panels that several commands share."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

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


class SeverityChoice(StrEnum):
    INFO = "info"
    WARNING = "warning"
    CRITICAL = "critical"
