"""What the overview and a report on one day cost with ten times the history.

    python -m benchmarks.history [--days N] [--calls-a-day N] [--repeats N]

Two databases have the same days of calls, warnings and exports; one has ten times as many of them. Both are asked about
their last day, in turns. The exit status is 1 if the target is missed.
"""

import argparse
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from datetime import date, timedelta
from functools import partial
from pathlib import Path

from clickhouse_connect import get_client

from wastewatch.analysis.spend.report import Report, build_report
from wastewatch.settings import Settings
from wastewatch.sinks.clickhouse.clients import SESSION, ClientPool, create_database
from wastewatch.sinks.clickhouse.database import Database
from wastewatch.sinks.clickhouse.migrate import migrate
from wastewatch.sinks.clickhouse.period import Period
from wastewatch.sinks.clickhouse.statements import split_statements, sql
from wastewatch.sinks.clickhouse.waste import settle_waste
from wastewatch.web.dashboard.overview import overview
from wastewatch.web.dashboard.visit import Visit

MAX_RATIO = 1.5
PROJECT = "default"
LAST_DAY = date(2025, 12, 31)


@contextmanager
def history(folder: str | Path, days: int, calls_a_day: int) -> Iterator[Database]:
    """A database of its own, so that a statement that read everything would not cost both histories the same."""
    name, options = f"days_{days}", {"interface": "chdb", "path": str(folder), "settings": SESSION, "tz_mode": "aware"}
    with closing(ClientPool(partial(get_client, **options), "chDB")) as engine:
        create_database(engine, name)
        with closing(ClientPool(partial(get_client, database=name, **options), name)) as pool:
            migrate(pool, alone=True)
            _fill(database := Database(pool), days, calls_a_day)
            yield database


def _fill(database: Database, days: int, calls_a_day: int) -> None:
    scope = {"project": PROJECT, "first_day": LAST_DAY - timedelta(days=days - 1), "days": days, "calls": calls_a_day}
    for statement in split_statements(Path(__file__).with_name("history.sql").read_text()):
        database.command(statement, scope)
    settle_waste(database.connection, None)
    database.command(sql("count_splits"), scope)
    while database.query("SELECT 1 FROM system.merges"):
        time.sleep(0.5)


def ask_overview(database: Database) -> Report:
    """All that the page asks."""
    visit = Visit(Settings(), database, PROJECT, {"since": str(LAST_DAY), "until": str(LAST_DAY)})
    report: Report = overview(visit)[1]["report"]
    return report


def ask_report(database: Database) -> Report:
    return build_report(database, Settings(), PROJECT, Period(LAST_DAY, LAST_DAY))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--days", type=int, default=15, help="of the shorter history")
    parser.add_argument("--calls-a-day", type=int, default=30_000)
    parser.add_argument("--repeats", type=int, default=3)
    arguments, missed = parser.parse_args(), False
    lengths = (arguments.days, 10 * arguments.days)
    with tempfile.TemporaryDirectory() as folder, ExitStack() as stack:
        databases = {days: stack.enter_context(history(folder, days, arguments.calls_a_day)) for days in lengths}
        for name, question in {"overview": ask_overview, "report": ask_report}.items():
            best = dict.fromkeys(lengths, float("inf"))
            for _ in range(arguments.repeats):
                for days, database in databases.items():
                    start = time.process_time()
                    question(database)
                    best[days] = min(best[days], time.process_time() - start)
            ratio = best[lengths[1]] / best[lengths[0]]
            missed |= ratio > MAX_RATIO
            times = ", ".join(f"{seconds:.2f} CPU-s with {days} days" for days, seconds in best.items())
            print(f"{name} of one day: {times}; ratio {ratio:.2f} (target: at most {MAX_RATIO})", flush=True)
    sys.exit(missed)


if __name__ == "__main__":
    main()
