"""What the overview and a report on one day cost with ten times the history.

    python -m benchmarks.history [--days N] [--calls-a-day N] [--repeats N]

Two projects have the same days of calls, warnings and exports; one has ten times as many of them. Both are asked about
their last day, in turns. The exit status is 1 if the target is missed.
"""

import argparse
import sys
import tempfile
import time
from datetime import date, timedelta
from functools import partial
from pathlib import Path

from wastewatch.analysis.spend.report import Report, build_report
from wastewatch.settings import Settings
from wastewatch.sinks.clickhouse.database import Database, open_database
from wastewatch.sinks.clickhouse.period import Period
from wastewatch.sinks.clickhouse.statements import split_statements, sql
from wastewatch.sinks.clickhouse.waste import settle_waste
from wastewatch.web.dashboard.overview import overview
from wastewatch.web.dashboard.visit import Visit

MAX_RATIO = 1.5
FIRST_DAY = date(2025, 1, 1)


def fill(database: Database, project: str, days: int, calls_a_day: int) -> None:
    scope = {"project": project, "first_day": FIRST_DAY, "days": days, "calls": calls_a_day}
    for statement in split_statements(Path(__file__).with_name("history.sql").read_text()):
        database.command(statement, scope)
    settle_waste(database.connection, None)
    database.command(sql("count_splits"), scope)
    while database.query("SELECT 1 FROM system.merges"):
        time.sleep(0.5)


def ask_about(database: Database, settings: Settings, project: str, day: date) -> Report:
    """All that the overview asks."""
    report: Report = overview(Visit(settings, database, project, {"since": str(day), "until": str(day)}))[1]["report"]
    return report


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--days", type=int, default=15, help="of the shorter history")
    parser.add_argument("--calls-a-day", type=int, default=60_000)
    parser.add_argument("--repeats", type=int, default=3)
    arguments, missed = parser.parse_args(), False
    histories = {"short": arguments.days, "long": 10 * arguments.days}
    with tempfile.TemporaryDirectory() as folder, open_database(settings := Settings(data_dir=folder)) as database:
        for project, days in histories.items():
            fill(database, project, days, arguments.calls_a_day)

        def report(project: str, day: date) -> Report:
            return build_report(database, settings, project, Period(day, day))

        for name, question in {"overview": partial(ask_about, database, settings), "report": report}.items():
            best = dict.fromkeys(histories, float("inf"))
            for _ in range(arguments.repeats):
                for project, days in histories.items():
                    start = time.process_time()
                    question(project, FIRST_DAY + timedelta(days=days - 1))
                    best[project] = min(best[project], time.process_time() - start)
            ratio = best["long"] / best["short"]
            missed |= ratio > MAX_RATIO
            times = ", ".join(f"{best[project]:.2f} CPU-s with {days} days" for project, days in histories.items())
            print(f"{name} of one day: {times}; ratio {ratio:.2f} (target: at most {MAX_RATIO})")
    sys.exit(missed)


if __name__ == "__main__":
    main()
