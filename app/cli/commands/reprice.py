"""`wastewatch reprice`: apply today's prices to stored rows."""

from typing import Annotated

import typer

from wastewatch.cli.options import SPEND, AsJson, Config, Days, Since, Until, read_period
from wastewatch.cli.terminal import new_table, out, plain, print_json
from wastewatch.schemas.money import dollars


def register(app: typer.Typer) -> None:
    app.command(rich_help_panel=SPEND)(reprice)


def reprice(
    project: Annotated[str | None, typer.Option(metavar="NAME", help="Only this project, not all.")] = None,
    unpriced: Annotated[bool, typer.Option("--unpriced", help="Only rows that have no price yet.")] = False,
    since: Since = None,
    until: Until = None,
    days: Days = None,
    as_json: AsJson = False,
    config: Config = None,
) -> None:
    """Work out the cost of stored calls and imports again, after prices or lighter models have changed.

    Each row gets the price of its own day. Waste and savings follow; severities stay as they were judged.
    """
    from wastewatch.analysis.sums import list_projects
    from wastewatch.cli.refresh_progress import refresh_after_change
    from wastewatch.pricing.pricer import Pricer
    from wastewatch.settings import load_settings
    from wastewatch.sinks.clickhouse import reprice as repricing
    from wastewatch.sinks.clickhouse.database import open_database

    period = read_period(since, until, days)
    settings = load_settings(config)
    pricer = Pricer(settings)
    with open_database(settings) as database:
        outcomes = {
            name: repricing.reprice(database, pricer, name, period, only_unpriced=unpriced)
            for name in list_projects(database)
            if project in (None, name)
        }
        if outcomes:
            refresh_after_change(database, settings, list(outcomes))
    if as_json:
        print_json({"projects": outcomes})
        return
    table = new_table("Project", "Rows", "Checked>", "Changed>", "Unpriced>", "Change in cost>")
    for name, tables in outcomes.items():
        for rows, outcome in tables.items():
            if outcome.checked:
                counts = (f"{count:,}" for count in (outcome.checked, outcome.changed, outcome.unpriced))
                table.add_row(plain(name), rows, *counts, dollars(outcome.cost_change_usd))
    out.print(table if table.rows else "No stored rows match.")
