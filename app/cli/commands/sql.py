"""`wastewatch sql`."""

import signal
import sys
from typing import Annotated

import typer

from wastewatch.cli.backlog import mention_unstored
from wastewatch.cli.options import SPEND, AsJson, Config
from wastewatch.cli.terminal import print_json


def sql(
    query: Annotated[str, typer.Argument(help="One ClickHouse statement, or - to read it from standard input.")],
    as_json: AsJson = False,
    config: Config = None,
) -> None:
    """Run any query on the stored data, whether or not `up` is running.

    Try `wastewatch sql "SELECT model, sum(cost_usd) FROM calls GROUP BY model"`. `SHOW TABLES` lists the views,
    and a closing `FORMAT CSVWithNames`, or any other format, gives ClickHouse's own output.
    """
    from wastewatch.analysis.refresh.rounds import fresh_sums
    from wastewatch.cli.query_output import QueryResult, print_result, run_statement, statements_in
    from wastewatch.cli.refresh_progress import refresh_progress
    from wastewatch.settings import load_settings
    from wastewatch.sinks.clickhouse.database import open_database

    try:
        statements = statements_in((sys.stdin.buffer.read() if query == "-" else query.encode()).decode("utf-8-sig"))
    except UnicodeError:
        raise typer.BadParameter("is not UTF-8 text", param_hint="QUERY") from None
    if len(statements) != 1:
        raise typer.BadParameter(f"should be one statement, not {len(statements)}", param_hint="QUERY")
    settings = load_settings(config)
    mention_unstored(settings)
    # Python handles a signal only when the embedded engine returns, which can be hours later.
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.SIG_DFL)
    with open_database(settings) as database:
        # No other view reads the sums.
        if "burns" in statements[0]:
            with refresh_progress() as progress:
                fresh_sums(database, settings, [], progress=progress)
        result = run_statement(database, statements[0], all_rows=as_json)
    if not isinstance(result, QueryResult):
        sys.stdout.buffer.write(result or (b"[]\n" if as_json else b""))
    elif as_json:
        print_json([dict(zip(result.names, row, strict=True)) for row in result.rows])
    else:
        print_result(result)


def register(app: typer.Typer) -> None:
    app.command(rich_help_panel=SPEND)(sql)
