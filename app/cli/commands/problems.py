"""`wastewatch problems`: list problems, and acknowledge, snooze, mute or resolve one."""

from datetime import datetime
from typing import TYPE_CHECKING, Annotated, Literal

import msgspec
import typer

from wastewatch.cli.options import OPERATE, AsJson, Config, Project
from wastewatch.cli.terminal import new_table, out, plain, print_json
from wastewatch.schemas.errors import SettingsError
from wastewatch.schemas.money import dollars

if TYPE_CHECKING:
    from wastewatch.analysis.problems.store import ListedProblem
    from wastewatch.services.problem_actions import ProblemHistory

Action = Literal["list", "show", "acknowledge", "snooze", "not-waste", "resolve", "reopen"]
_STATES = {
    "acknowledge": "acknowledged",
    "snooze": "snoozed",
    "not-waste": "not_waste",
    "resolve": "resolved",
    "reopen": "open",
}
_SHOWN = 50


def register(app: typer.Typer) -> None:
    app.command(rich_help_panel=OPERATE)(problems)


def problems(
    action: Annotated[Action, typer.Argument(help="What to do.")] = "list",
    problem: Annotated[str, typer.Argument(help="Its name, like stuck:read_file.", show_default=False)] = "",
    until: Annotated[
        str, typer.Option("--until", "--for", metavar="END", help="For snooze: a length like 4h, or a UTC time.")
    ] = "",
    note: Annotated[str, typer.Option(help="Kept with the change.")] = "",
    service: Annotated[
        str | None, typer.Option(metavar="NAME", help="For resolve and reopen: only this service's part of it.")
    ] = None,
    fixed_at: Annotated[
        str, typer.Option(metavar="TIME", help="For resolve: when the fix took effect, if not when the waste stopped.")
    ] = "",
    project: Project = "default",
    as_json: AsJson = False,
    config: Config = None,
) -> None:
    """List a project's problems, or acknowledge, snooze, mute or resolve one.

    A running pipeline follows within seconds. `show` gives a problem's changes, and what its fix has saved.
    """
    from wastewatch.analysis.refresh.rounds import fresh_sums
    from wastewatch.cli.refresh_progress import refresh_progress
    from wastewatch.runtime.local import local_user
    from wastewatch.services.problem_actions import Decision, ServiceChange, change_problem, history_of, problems_of
    from wastewatch.settings import load_settings
    from wastewatch.sinks.clickhouse.database import open_database

    if (action == "list") == bool(problem):
        raise SettingsError("list takes no problem; use show" if problem else f"name the problem to {action}")
    if action not in _STATES and (note or until or fixed_at or service is not None):
        raise SettingsError(f"--note, --until, --service and --fixed-at go with a change, and not with {action}")
    settings = load_settings(config)
    with open_database(settings) as database:
        if action in _STATES:
            asked = Decision(problem, _STATES[action], note, until, service, fixed_at)
            change = change_problem(database, settings, project, asked, local_user())
            if isinstance(change, ServiceChange):
                said = f"{problem} in {project} is now {change.state} for {change.service or 'untagged calls'}."
            else:
                said = f"{problem} in {project} is now {_state(change.state, change.until)}."
            return print_json(change) if as_json else out.print(plain(said), soft_wrap=True)
        with refresh_progress() as progress:
            sums = fresh_sums(database, settings, [project], progress=progress)
        listed = problems_of(sums, settings)
        if action == "list":
            return print_json({"project": project, "problems": listed}) if as_json else _print_list(listed, project)
        history = history_of(sums, settings, problem)
    if not ((found := [each for each in listed if each.problem == problem]) or history.fix):
        raise SettingsError(f"no problem {problem[:200]!r} has warned in project {project}, or been decided on")
    if as_json:
        return print_json({"project": project, "problems": found, **msgspec.structs.asdict(history)})
    if found:
        _print_list(found, project)
    return _print_history(history)


def _state(state: str, until: datetime | None) -> str:
    return state.replace("_", " ") + (f" until {_time(until)} UTC" if until else "")


def _time(at: datetime | None) -> str:
    return f"{at:%Y-%m-%d %H:%M}" if at else ""


def _print_list(listed: "list[ListedProblem]", project: str) -> None:
    if not listed:
        out.print(plain(f"No problem has warned in project {project}. --project names another."))
        return
    table = new_table("Problem", "State", "Executions>", "Wasted>", "Last warned (UTC)", "Note")
    for each in listed[:_SHOWN]:
        figures = (
            (f"{each.executions:,}", dollars(each.wasted_usd)) if each.wasted_usd else (f"{each.executions or ''}", "")
        )
        table.add_row(
            plain(each.problem), _state(each.state, each.until), *figures, _time(each.last_warned_at), plain(each.note)
        )
    out.print(table)
    if listed[_SHOWN:]:
        out.print(f" And {len(listed) - _SHOWN:,} more: --json lists all.", style="dim")


def _print_history(history: "ProblemHistory") -> None:
    if fix := history.fix:
        out.print(
            f"\n{fix.why_none if fix.saved_usd is None else f'{dollars(fix.saved_usd)} saved so far.'}", style="bold"
        )
        for period in fix.periods:
            until = f" until {_time(period.relapsed_at)}" if period.relapsed_at else ""
            where = f"{dollars(period.saved_usd)} in {period.service or 'untagged calls'}"
            out.print(plain(f" {where} from {_time(period.fixed_at)}{until}. {period.basis}"))
    table = new_table("When (UTC)", "State", "By", "Note", title="\nChanges")
    rows = [
        (each.changed_at, f"{each.state} for {each.service or 'untagged calls'}", each.actor or "hand", each.note)
        for each in history.service_changes
    ]
    for change in history.changes:
        by = change.actor or ("hand" if change.by_hand else "itself")
        rows.append((change.changed_at, _state(change.state, change.until), by, change.note))
    for at, *texts in sorted(rows, key=lambda row: row[0], reverse=True):
        table.add_row(_time(at), *map(plain, texts))
    if rows:
        out.print(table)
