"""`wastewatch tail`."""

import logging
from typing import Annotated

import typer

from wastewatch.cli.options import OPERATE, Config, SeverityChoice
from wastewatch.cli.terminal import err, out, print_json, start_logging, stop_on_signal


def tail(
    severity: Annotated[
        SeverityChoice, typer.Option(case_sensitive=False, help="This severity and above.")
    ] = SeverityChoice.INFO,
    rules: Annotated[
        list[str] | None, typer.Option("--rule", metavar="NAME", help="Only this rule or signal. Repeatable.")
    ] = None,
    projects: Annotated[
        list[str] | None, typer.Option("--project", metavar="NAME", help="Only this project. Repeatable.")
    ] = None,
    from_start: Annotated[bool, typer.Option("--from-start", help="Begin with the oldest that Kafka has.")] = False,
    no_follow: Annotated[bool, typer.Option("--no-follow", help="Print all that Kafka has now, and exit.")] = False,
    as_json: Annotated[bool, typer.Option("--json", help="Print each message as one line of JSON.")] = False,
    config: Config = None,
) -> None:
    """Follow detections as they are published, until Ctrl-C.

    A detection appears when it opens, when it escalates and as it grows. The amount is its estimated burn.
    """
    from wastewatch.cli.detection_view import detection_lines
    from wastewatch.schemas.detection import SEVERITY_RANK
    from wastewatch.settings import load_settings
    from wastewatch.sinks.notify.tail import follow_detections, published_detections

    wanted_rules = _known_rules(rules) if rules else None
    settings = load_settings(config)
    start_logging(logging.WARNING)

    def ready() -> None:
        err.print(f"Following {settings.topics.detections}. Ctrl-C stops.", style="dim")

    if no_follow:
        detections = published_detections(settings)
    else:
        detections = follow_detections(settings, stop_on_signal(), from_start=from_start, ready=ready)
    for detection in detections:
        if (
            SEVERITY_RANK[detection.severity] < SEVERITY_RANK[severity]
            or (wanted_rules and detection.rule not in wanted_rules)
            or (projects and detection.project not in projects)
        ):
            continue
        if as_json:
            print_json(detection)
        else:
            out.print(detection_lines(detection), soft_wrap=True)


def _known_rules(options: list[str]) -> set[str]:
    """A mistyped name would otherwise look like a quiet day."""
    from wastewatch.analysis.signals.kinds import KINDS
    from wastewatch.runtime.settings import nearest
    from wastewatch.schemas.signal_messages import SIGNAL_MESSAGES
    from wastewatch.streams.engine.registry import RULES

    names = {name.strip().lower() for option in options for name in option.split(",")}
    known = {*RULES, *SIGNAL_MESSAGES, *KINDS}
    for name in sorted(names - known):
        raise typer.BadParameter(f"unknown rule {name!r}; {nearest(name, known)}", param_hint="--rule")
    return names


def register(app: typer.Typer) -> None:
    app.command(rich_help_panel=OPERATE)(tail)
