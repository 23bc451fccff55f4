"""How long the pages and a 30-day `report` take on many calls, and what the refresh costs.

    python -m benchmarks.spend [--calls N [N ...]] [--upgraded N] [--repeats N] [--profile] [--folder PATH]

The calls are generated, and stored in chDB. All lie within the period that is asked about. On the first number of
calls, each question takes turns with one bare GROUP BY over them. On each further number, it is held against its own
first time. The `--upgraded` calls are stored by the last release, whose overview then takes turns with today's on a
copy of its data. Nothing includes start-up. The exit status is 1 if a target is missed.
"""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import date
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from tests.support import releases
from wastewatch.analysis.refresh.rounds import fresh_sums, refresh
from wastewatch.analysis.report.report import Report, build_report
from wastewatch.settings import Settings
from wastewatch.sinks.clickhouse.connection.clients import Connection, Method
from wastewatch.sinks.clickhouse.database import Database, open_database
from wastewatch.sinks.clickhouse.ingest.waste import settle_waste
from wastewatch.sinks.clickhouse.marks import marking
from wastewatch.sinks.clickhouse.period import Period
from wastewatch.sinks.clickhouse.statements import split_statements
from wastewatch.web.dashboard.budgets import budgets
from wastewatch.web.dashboard.executions import execution, executions
from wastewatch.web.dashboard.overview import AllProjects, overview, projects
from wastewatch.web.dashboard.page_context import PageContext
from wastewatch.web.dashboard.problem_pages import problem, problems
from wastewatch.web.dashboard.savings_pages import savings_page

MAX_OF_BARE, MAX_GROWTH, LEAST_GAIN = 1, 1.5, 20
CALLS_PER_INSERT = 100_000
PROJECT = "default"
LAST_DAY = date(2025, 12, 31)
TAG = "team=team-1"
BARE = """
SELECT day, model, count(), sum(input_tokens), sum(output_tokens), sum(cost_usd) AS cost FROM calls GROUP BY day, model
"""
LAST_RELEASE = """
import sys, time
from pathlib import Path
from benchmarks.spend import PROJECT, Settings, Visit, open_database, overview, store_calls
settings = Settings(data_dir=Path(sys.argv[1]), clickhouse_url=None)
with open_database(settings) as database:
    if sys.argv[2].isdigit():
        sys.exit(store_calls(database, int(sys.argv[2])))
    start = time.perf_counter()
    report = overview(Visit(settings, database, PROJECT, {"days": "30", "tag": sys.argv[2]}))[1]["report"]
    print(time.perf_counter() - start, report.cost_usd, report.wasted_usd)
"""


class Timing(NamedTuple):
    seconds: float
    cpu_seconds: float
    statements: Counter[str]

    def __str__(self) -> str:
        return f"{self.seconds:.2f} s, {self.cpu_seconds:.2f} CPU-s"


class TimedConnection:
    """It notes the time of each statement, under the statement's start."""

    def __init__(self, connection: Connection) -> None:
        self._connection, self._statements = connection, Counter[str]()

    def call(self, method: Method, *arguments: Any) -> Any:
        start = time.perf_counter()
        answer = self._connection.call(method, *arguments)
        self._statements[" ".join(arguments[0].split())[:90]] += time.perf_counter() - start  # type: ignore[assignment]
        return answer

    def close(self) -> None:
        self._connection.close()

    def time(self, work: Callable[[], object]) -> Timing:
        self._statements, start, cpu_start = Counter(), time.perf_counter(), time.process_time()
        work()
        return Timing(time.perf_counter() - start, time.process_time() - cpu_start, self._statements)


@contextmanager
def opened(folder: Path) -> Iterator[tuple[Settings, Database, TimedConnection]]:
    settings = Settings(data_dir=folder, clickhouse_url=None, budgets=[{"usd": 10**6}, {"usd": 10**5, "per": "team"}])
    with open_database(settings) as database:
        timed = TimedConnection(database.connection)
        yield settings, Database(timed, folder / "database"), timed


def store_calls(database: Database, calls: int, days: int = 30) -> None:
    scope = {"project": PROJECT, "first_day": Period.last(days, LAST_DAY).since, "days": days, "total": calls}
    (statement,) = _statements("spend_calls.sql")
    for first in range(0, calls, CALLS_PER_INSERT):
        database.command(statement, scope | {"first": first, "count": min(CALLS_PER_INSERT, calls - first)})
    for statement in _statements("spend_detections.sql"):
        database.command(statement, scope)
    settle_waste(database.connection, None)
    wait_for_merges(database)


def wait_for_merges(database: Database) -> None:
    while database.query("SELECT 1 FROM system.merges"):
        time.sleep(0.5)


def _statements(file: str) -> list[str]:
    return split_statements(Path(__file__).with_name(file).read_text())


def questions(settings: Settings, database: Database) -> dict[str, Callable[[], object]]:
    def report() -> Report:
        return build_report(fresh_sums(database, settings, [PROJECT], Period.last(30, LAST_DAY)), settings)

    def page(view: Callable[[PageContext], object], **query: str) -> Callable[[], object]:
        return lambda: view(PageContext(settings, database, PROJECT, {"days": "30", **query}))

    first = report()
    if first.cost_usd != sum(row["cost"] for row in database.query(BARE)) or not (first.wasted_usd and first.savings):
        sys.exit("the report disagrees with the bare query on the cost, or found nothing to save")
    return {
        "report": report,
        "overview": page(overview),
        "overview of one tag": page(overview, tag=TAG),
        "savings": page(savings_page),
        "all projects": lambda: projects(AllProjects(settings, database, [PROJECT], {})),
        "problems": page(problems),
        "one problem": page(problem, problem="cache_miss:expired"),
        "one signal": page(problem, problem="shared_prefix"),
        "executions": page(executions),
        "one execution": page(execution, id=first.executions[0].execution_id),
        "budgets": page(budgets),
    }


def measure(folder: Path, calls: int, repeats: int) -> dict[str, Timing]:
    """The best time of each question, and of the bare query."""
    is_new = not folder.exists()
    with opened(folder) as (settings, database, timed):
        if is_new:
            store_calls(database, calls)
            print(f"{calls:,} calls: adding up all 30 days takes {timed.time(partial(refresh, database, settings))}")
        with marking(database, [(PROJECT, LAST_DAY)]):
            pass
        print(f"{calls:,} calls: adding up one day again takes {timed.time(partial(refresh, database, settings))}")
        wait_for_merges(database)
        work = {"bare": partial(database.query, BARE), **questions(settings, database)}
        rounds = [{name: timed.time(each) for name, each in work.items()} for _ in range(repeats)]
    return {name: min((each[name] for each in rounds), key=lambda timing: timing.seconds) for name in work}


def compare_sizes(folder: Path, sizes: list[int], repeats: int, profile: bool) -> bool:
    """Whether the targets are met."""
    met, first = True, None
    for calls in sizes:
        best = measure(folder / str(calls), calls, repeats)
        print(f"  bare GROUP BY: {(bare := best.pop('bare'))}")
        for name, timing in best.items():
            baseline, most = (first[name], MAX_GROWTH) if first else (bare, MAX_OF_BARE)
            met &= (ratio := timing.seconds / baseline.seconds) <= most
            against = f"its time on {sizes[0]:,}" if first else "the bare query"
            print(f"  {name}: {timing}; {ratio:.2f} of {against} (target: at most {most})", flush=True)
            for statement, spent in timing.statements.most_common(6 * profile):
                print(f"    {spent:6.3f} s  {statement}")
        first = first or best
    return met


def compare_releases(folder: Path, calls: int, repeats: int) -> bool:
    """Whether the target is met."""
    (code := folder / "release").mkdir(parents=True)
    environment = releases.unpack(code, releases.LAST) or sys.exit(f"this {releases.NEEDS}")

    def last_release(argument: object) -> list[str]:
        command = [sys.executable, "-c", LAST_RELEASE, str(folder / "before"), str(argument)]
        return subprocess.check_output(command, env=os.environ | environment, text=True).split()

    last_release(calls)
    shutil.copytree(folder / "before", folder / "after", symlinks=True)
    met, start = True, time.perf_counter()
    with opened(folder / "after") as (settings, database, timed):
        refresh(database, settings)
        print(f"{calls:,} calls of {releases.LAST}: upgrading and adding up takes {time.perf_counter() - start:.1f} s")
        wait_for_merges(database)
        for tag in "", TAG:
            seconds, *amounts = last_release(tag)

            def ask(tag: str = tag, amounts: list[str] = amounts) -> None:
                report = overview(PageContext(settings, database, PROJECT, {"days": "30", "tag": tag}))[1]["report"]
                if [report.cost_usd, report.wasted_usd] != list(map(type(report.cost_usd), amounts)):
                    sys.exit("the two releases disagree on the cost or the waste")

            best = min(timed.time(ask).seconds for _ in range(repeats))
            met &= (gain := float(seconds) / best) >= LEAST_GAIN
            print(
                f"  overview of {tag or 'all'}: {best:.2f} s, against {float(seconds):.1f} s; "
                f"{gain:.1f} times as fast (target: at least {LEAST_GAIN})"
            )
    return met


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--calls", type=int, nargs="*", default=[10_000_000, 30_000_000])
    parser.add_argument("--upgraded", type=int, default=3_000_000, metavar="N", help="0 leaves this out")
    parser.add_argument("--repeats", type=int, default=5)
    parser.add_argument("--profile", action="store_true", help="list the slowest statements")
    parser.add_argument("--folder", type=Path, help="keeps the databases of --calls here, and uses those that it finds")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary:
        met = compare_sizes(arguments.folder or Path(temporary), arguments.calls, arguments.repeats, arguments.profile)
        if arguments.upgraded:
            met &= compare_releases(Path(temporary, "upgraded"), arguments.upgraded, arguments.repeats)
    sys.exit(not met)


if __name__ == "__main__":
    main()
