"""`wastewatch what-if`: what the same work would have cost with some changes."""

from contextlib import closing
from typing import Annotated

import typer

from wastewatch.cli.options import SPEND, AsJson, Config, Dates, Days, Since, Until, read_period
from wastewatch.cli.progress_bar import ProgressBar
from wastewatch.cli.subject import AnyProject, Files, OnlyTag, open_subject
from wastewatch.cli.terminal import print_json

_CHANGES = "Changes"
_Values = list[str] | None
"""A flag that is given twice is refused, where the last would otherwise win unnoticed."""


def register(app: typer.Typer) -> None:
    app.command("what-if", rich_help_panel=SPEND)(what_if)


def _option(metavar: str, text: str) -> object:
    return typer.Option(metavar=metavar, help=text, rich_help_panel=_CHANGES, show_default=False)


def what_if(
    files: Files = None,
    compact_at: Annotated[_Values, _option("TOKENS", "Compact before a call's input would pass this.")] = None,
    cap_results: Annotated[_Values, _option("TOKENS", "Cut each tool result to this.")] = None,
    cache_lifetime: Annotated[_Values, _option("5m|30m|1h|12h|24h", "Keep the cache for this long.")] = None,
    stable_prefix: Annotated[
        bool, typer.Option("--stable-prefix", help="Tools and system prompt do not drift.", rich_help_panel=_CHANGES)
    ] = False,
    cache_history: Annotated[
        bool, typer.Option("--cache-history", help="The history is marked for caching.", rich_help_panel=_CHANGES)
    ] = False,
    model: Annotated[_Values, _option("OLD=NEW", "Use another model. Give it once for each old one.")] = None,
    tier: Annotated[_Values, _option("batch|flex", "Use that tier's prices.")] = None,
    reasoning: Annotated[_Values, _option("low", "Lower the reasoning effort.")] = None,
    project: AnyProject = None,
    since: Since = None,
    until: Until = None,
    days: Days = None,
    tag: OnlyTag = None,
    as_json: AsJson = False,
    config: Config = None,
    dates: Dates = None,
) -> None:
    """Replay calls with some changes, and show what they would have saved.

    It takes the files, or the project, period and tag, that `report` takes, and changes nothing that is stored.
    Without a change, it shows the cost at each limit of compaction.
    """
    from wastewatch.analysis.replay import what_if as analysis
    from wastewatch.analysis.tag import Tag
    from wastewatch.cli.what_if_view import print_what_if
    from wastewatch.pricing.replay.changes import parse_changes
    from wastewatch.settings import load_settings

    asked = {
        "compact_at": compact_at,
        "cap_results": cap_results,
        "cache_lifetime": cache_lifetime,
        "stable_prefix": ["on"] * stable_prefix,
        "cache_history": ["on"] * cache_history,
        "model": model,
        "tier": tier,
        "reasoning": reasoning,
    }
    changes = parse_changes((name, value) for name, values in asked.items() for value in values or ())
    period, only = read_period(since, until, days), None if tag is None else Tag.parse(tag)
    settings = load_settings(config)
    with open_subject(files, settings, project, dates) as subject:
        with closing(ProgressBar()) as progress:
            progress.begin("Replaying", None)
            projects = subject.pooled or [subject.project]
            result = analysis.what_if(
                subject.database, settings, projects, period, only, changes, exports_in=subject.project
            )
        result.remarks[:0] = [*subject.explain(period, only, has_usage=bool(result.services)), *subject.left_out]
    if as_json:
        print_json(result)
    elif result.services:
        print_what_if(result)
    if subject.has_rejected:
        raise typer.Exit(1)
