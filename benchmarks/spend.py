"""How the overview and a 30-day `report` compare with one bare GROUP BY over the same calls.

    python -m benchmarks.spend [--calls N] [--days N] [--repeats N] [--profile]

The calls are generated, and stored in chDB in a temporary folder. All lie within the period that is asked about. The
three take turns in this process, so none includes start-up. The exit status is 1 if a target is missed.
"""

import argparse
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable
from datetime import date
from pathlib import Path
from typing import Any, NamedTuple

from wastewatch.analysis.report.report import Report, build_report
from wastewatch.settings import Settings
from wastewatch.sinks.clickhouse.database import Database, Parameters, open_database
from wastewatch.sinks.clickhouse.ingest.waste import settle_waste
from wastewatch.sinks.clickhouse.period import Period
from wastewatch.sinks.clickhouse.statements import split_statements
from wastewatch.web.dashboard.overview import overview
from wastewatch.web.dashboard.page_context import PageContext

MAX_RATIOS = {"overview": 1, "report": 5}
CALLS_PER_INSERT = 100_000
PROJECT = "default"
LAST_DAY = date(2025, 12, 31)
BARE = """
SELECT day, model, count(), sum(input_tokens), sum(output_tokens), sum(cost_usd) AS cost FROM calls GROUP BY day, model
"""


class Timing(NamedTuple):
    seconds: float
    cpu_seconds: float
    statements: Counter[str]


class TimedDatabase(Database):
    """It notes the CPU time of each query, under the query's start."""

    statements: Counter[str]

    def query(self, sql: str, parameters: Parameters = None) -> list[dict[str, Any]]:
        start = time.process_time()
        rows = super().query(sql, parameters)
        self.statements[" ".join(sql.split())[:90]] += time.process_time() - start  # type: ignore[assignment]
        return rows

    def time(self, work: Callable[[], object]) -> Timing:
        self.statements, start, cpu_start = Counter(), time.perf_counter(), time.process_time()
        work()
        return Timing(time.perf_counter() - start, time.process_time() - cpu_start, self.statements)


def store_calls(database: Database, calls: int, days: int = 30) -> None:
    scope = {"project": PROJECT, "first_day": Period.last(days, LAST_DAY).since, "days": days, "total": calls}
    (statement,) = _statements("spend_calls.sql")
    for first in range(0, calls, CALLS_PER_INSERT):
        database.command(statement, scope | {"first": first, "count": min(CALLS_PER_INSERT, calls - first)})
    for statement in _statements("spend_detections.sql"):
        database.command(statement, scope)
    settle_waste(database.connection, None)
    while database.query("SELECT 1 FROM system.merges"):
        time.sleep(0.5)


def _statements(file: str) -> list[str]:
    return split_statements(Path(__file__).with_name(file).read_text())


def compare(database: Database, settings: Settings, repeats: int) -> dict[str, Timing]:
    """The best time of each."""
    timed, cost = TimedDatabase(database.connection), sum(row["cost"] for row in database.query(BARE))

    def check(report: Report) -> None:
        if report.cost_usd != cost or not (report.wasted_usd and report.savings):
            sys.exit("the report disagrees with the bare query on the cost, or found nothing to save")

    def bare() -> None:
        timed.query(BARE)

    others = {
        "overview": lambda: check(overview(PageContext(settings, timed, PROJECT, {"days": "30"}))[1]["report"]),
        "report": lambda: check(build_report(timed, settings, PROJECT, Period.last(30, LAST_DAY))),
    }
    timings: dict[str, list[Timing]] = {name: [] for name in ("bare", *others)}
    for name, work in [*others.items()] * repeats:
        timings["bare"].append(timed.time(bare))
        timings[name].append(timed.time(work))
    return {name: min(found, key=lambda timing: timing.seconds) for name, found in timings.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--calls", type=int, default=10_000_000)
    parser.add_argument("--days", type=int, default=30, choices=range(1, 31), metavar="N", help="that the calls span")
    parser.add_argument("--repeats", type=int, default=1)
    parser.add_argument("--profile", action="store_true", help="list the costliest statements")
    arguments, missed = parser.parse_args(), False
    with tempfile.TemporaryDirectory() as folder:
        settings = Settings(data_dir=Path(folder), clickhouse_url=None)
        with open_database(settings) as database:
            store_calls(database, arguments.calls, arguments.days)
            best = compare(database, settings, arguments.repeats)
    bare = best["bare"]
    print(f"bare GROUP BY over {arguments.calls:,} calls: {bare.seconds:.2f} s, {bare.cpu_seconds:.2f} CPU-s")
    for name, most in MAX_RATIOS.items():
        seconds, cpu_seconds, statements = best[name]
        missed |= seconds > most * bare.seconds
        print(
            f"{name}: {seconds:.2f} s, {cpu_seconds:.2f} CPU-s; ratio {seconds / bare.seconds:.1f} "
            f"(target: at most {most}), {cpu_seconds / bare.cpu_seconds:.1f} in CPU time"
        )
        for statement, spent in statements.most_common(12 * arguments.profile):
            print(f"  {spent:6.2f} CPU-s  {statement}")
    sys.exit(missed)


if __name__ == "__main__":
    main()
