"""What a day's overview and report, and a round of budgets and live signals, cost with ten times the history.

    python -m benchmarks.history [--days N] [--calls-a-day N] [--repeats N]

Two databases have the same days of calls, warnings and exports; one has ten times as many of them. Both are asked about
their last day, in turns. A month's budget reads up to 31 days and a signal up to 22, so a history shorter than that is
cheaper for want of those days. The exit status is 1 if the target is missed.
"""

import argparse
import sys
import tempfile
import time
import uuid
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager
from datetime import UTC, date, datetime, timedelta
from functools import partial
from pathlib import Path

from clickhouse_connect import get_client

from wastewatch.analysis.budgets.alerts import BudgetAlerts
from wastewatch.analysis.refresh.live_signals import LiveSignals
from wastewatch.analysis.refresh.rounds import fresh_sums, refresh
from wastewatch.analysis.report.report import Report, build_report
from wastewatch.runtime.kafka.admin import ensure_topics
from wastewatch.services.embedded_broker import embedded_broker
from wastewatch.settings import Settings
from wastewatch.sinks.clickhouse.connection.clients import SESSION, ClientPool, create_database
from wastewatch.sinks.clickhouse.database import Database
from wastewatch.sinks.clickhouse.imports.manifest import Entry, Manifest, commit
from wastewatch.sinks.clickhouse.ingest.waste import settle_waste
from wastewatch.sinks.clickhouse.migrate import migrate
from wastewatch.sinks.clickhouse.period import Period
from wastewatch.sinks.clickhouse.statements import split_statements
from wastewatch.web.dashboard.overview import overview
from wastewatch.web.dashboard.page_context import PageContext

MAX_RATIO = 1.5
PROJECT = "default"
LAST_DAY = date(2025, 12, 31)
NOW = datetime(2025, 12, 31, 23, 59, 59, tzinfo=UTC)
BUDGETS = [{"usd": 10**6}, {"usd": 10**5, "per": "team"}, {"usd": 10**4, "period": "day", "tags": {"team": "1"}}]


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
    export = Entry(import_id="made-up", rows_id="made-up", imported_at=NOW, file="made-up.csv", layout="made-up")
    commit(database, Manifest(PROJECT), [export])
    refresh(database, Settings())
    while database.query("SELECT 1 FROM system.merges"):
        time.sleep(0.5)


def ask_overview(database: Database) -> Report:
    """All that the page asks."""
    visit = PageContext(Settings(), database, PROJECT, {"since": str(LAST_DAY), "until": str(LAST_DAY)})
    report: Report = overview(visit)[1]["report"]
    return report


def ask_report(database: Database) -> Report:
    return build_report(fresh_sums(database, Settings(), [PROJECT], Period(LAST_DAY, LAST_DAY)), Settings())


def first_round(settings: Settings, database: Database) -> None:
    """As after a start: it asks every signal."""
    BudgetAlerts(settings, database).round(NOW)
    LiveSignals(settings, database).round(NOW)


def later_rounds(settings: Settings, database: Database) -> Callable[[], None]:
    """Each comes after a new call, so it adds up the day again."""
    budgets, signals = BudgetAlerts(settings, database), LiveSignals(settings, database)

    def one_round() -> None:
        call = (PROJECT, "late", uuid.uuid4().hex, NOW, "chat", 200)
        database.insert("stored_events", ("project", "execution_id", "id", "timestamp", "kind", "status"), [call])
        budgets.round(NOW)
        signals.round(NOW)

    one_round()
    return one_round


def compare(name: str, work: Mapping[int, Callable[[], object]], repeats: int) -> bool:
    """Whether the target is met, by the best CPU time for each length of history."""
    best = dict.fromkeys(work, float("inf"))
    for days in [*work] * repeats:
        start = time.process_time()
        work[days]()
        best[days] = min(best[days], time.process_time() - start)
    ratio = best[max(best)] / best[min(best)]
    times = ", ".join(f"{seconds:.2f} CPU-s with {days} days" for days, seconds in best.items())
    print(f"{name}: {times}; ratio {ratio:.2f} (target: at most {MAX_RATIO})", flush=True)
    return ratio <= MAX_RATIO


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--days", type=int, default=31, help="of the shorter history")
    parser.add_argument("--calls-a-day", type=int, default=30_000)
    parser.add_argument("--repeats", type=int, default=2)
    arguments = parser.parse_args()
    lengths = (arguments.days, 10 * arguments.days)
    with tempfile.TemporaryDirectory() as folder, ExitStack() as stack:
        broker = stack.enter_context(embedded_broker(Settings(data_dir=Path(folder, "kafka"))))
        # A round leaves signals for the next once it has taken `live_seconds`.
        settings = Settings(kafka=broker, budgets=BUDGETS, signals={"live_seconds": 600})
        ensure_topics(settings)
        databases = {days: stack.enter_context(history(folder, days, arguments.calls_a_day)) for days in lengths}
        questions = {
            "overview of one day": lambda database: partial(ask_overview, database),
            "report of one day": lambda database: partial(ask_report, database),
            "first round of budgets and signals": lambda database: partial(first_round, settings, database),
            "later round of budgets and signals": partial(later_rounds, settings),
        }
        met = [
            compare(name, {days: prepare(database) for days, database in databases.items()}, arguments.repeats)
            for name, prepare in questions.items()
        ]
    sys.exit(not all(met))


if __name__ == "__main__":
    main()
