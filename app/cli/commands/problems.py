"""`wastewatch problems`: list problems, and acknowledge, snooze, mute or resolve one."""

from datetime import datetime
from typing import TYPE_CHECKING, Annotated, Literal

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
    project: Project = "default",
    as_json: AsJson = False,
    config: Config = None,
) -> None:
    """List a project's problems, or acknowledge, snooze, mute or resolve one.

    A running pipeline follows within seconds. `show` gives a problem's changes, and what its fix has saved.
    """
    from wastewatch.analysis.problems.store import list_problems
    from wastewatch.analysis.refresh.rounds import fresh_sums
    from wastewatch.cli.refresh_progress import refresh_progress
    from wastewatch.services.problem_actions import change_problem, history_of
    from wastewatch.settings import load_settings
    from wastewatch.sinks.clickhouse.database import open_database

    if (action == "list") == bool(problem):
        raise SettingsError("list takes no problem; use show" if problem else f"name the problem to {action}")
    if action not in _STATES and (note or until):
        raise SettingsError(f"--note and --until go with a change, and not with {action}")
    settings = load_settings(config)
    with open_database(settings) as database:
        if action in _STATES:
            change = change_problem(database, settings, project, problem, _STATES[action], note, until)
            said = f"{problem} in {project} is now {_state(change.state, change.until)}."
            return print_json(change) if as_json else out.print(plain(said), soft_wrap=True)
        listed = list_problems(database, project)
        if action == "list":
            return print_json({"project": project, "problems": listed}) if as_json else _print_list(listed, project)
        if not (found := [each for each in listed if each.problem == problem]):
            raise SettingsError(f"no problem {problem[:200]!r} has warned in project {project}, or been decided on")
        with refresh_progress() as progress:
            sums = fresh_sums(database, settings, [project], progress=progress)
        history = history_of(sums, settings, problem)
    if as_json:
        return print_json({"project": project, "problems": found, "changes": history.changes, "fix": history.fix})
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
        saved = "" if fix.saved_usd is None else f"{dollars(fix.saved_usd)} saved so far. "
        out.print(f"\n{saved}{plain(fix.sentence)}", style="bold")
    table = new_table("When (UTC)", "State", "By", "Note", title="\nChanges")
    for change in history.changes:
        by = "hand" if change.by_hand else "itself"
        table.add_row(_time(change.changed_at), _state(change.state, change.until), by, plain(change.note))
    if history.changes:
        out.print(table)
