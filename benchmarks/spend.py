"""How `report` compares with one bare GROUP BY, and how much memory a large import takes.

    python benchmarks/spend.py [--calls N] [--export-rows N] [--repeats N]

Everything is generated, and stored in chDB in a temporary folder. A size of 0 skips that part.
The exit status is 1 if a target is missed.
"""

import argparse
import json
import os
import random
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from pathlib import Path

from wastewatch.analysis.spend.report import build_report
from wastewatch.settings import Settings
from wastewatch.sinks.clickhouse.database import Database, open_database

MAX_RATIO = 5
MAX_IMPORT_BYTES = 10**9
CALLS_PER_INSERT = 100_000
BARE = """
SELECT toDate(timestamp) AS day, model, count(), sum(input_tokens), sum(output_tokens), sum(cost_usd) AS cost
FROM stored_events FINAL GROUP BY day, model
"""
MODELS = ("anthropic/claude-opus-5", "openai/gpt-5.4", "openai/gpt-5-nano", "google/gemini-2.5-flash")


def store_calls(database: Database, calls: int) -> None:
    statement = Path(__file__).with_name("spend_calls.sql").read_text()
    for first in range(0, calls, CALLS_PER_INSERT):
        database.command(statement, {"first": first, "count": min(CALLS_PER_INSERT, calls - first), "total": calls})
    while database.query("SELECT 1 FROM system.merges"):
        time.sleep(0.5)


def seconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def compare_report(database: Database, settings: Settings, repeats: int) -> float:
    """The best time of each, taken in turns. Both run in this process, so neither includes start-up."""
    report = build_report(database, settings, "default")
    if report.cost_usd != sum(row["cost"] for row in database.query(BARE)):
        sys.exit("the report and the bare query disagree on the cost")
    times = [
        (seconds(lambda: database.query(BARE)), seconds(lambda: build_report(database, settings, "default")))
        for _ in range(repeats)
    ]
    bare, whole = map(min, zip(*times, strict=True))
    parts = database.query("SELECT count() AS n FROM system.parts WHERE active AND table = 'stored_events'")[0]["n"]
    print(
        f"{report.calls:,} calls in {parts} parts: bare GROUP BY {bare:.2f} s, report {whole:.2f} s, "
        f"ratio {whole / bare:.1f} (target: at most {MAX_RATIO})"
    )
    return whole / bare


def write_export(path: Path, rows: int) -> None:
    dice, start = random.Random(1), datetime(2026, 9, 1, tzinfo=UTC)
    with path.open("w") as file:
        file.write("generation_id,created_at,cost_total,tokens_prompt,tokens_completion,tokens_cached,")
        file.write("model_permaslug,variant,app_name,api_key_name\n")
        for number in range(rows):
            at, tokens = start + timedelta(days=30 * number / rows), dice.randrange(100, 50_000)
            file.write(
                f"gen-{at.timestamp():.0f}-{dice.getrandbits(80):020x},{at:%Y-%m-%d %H:%M:%S.%f},{tokens / 4e5:.6f},"
                f"{tokens},{dice.randrange(2000)},{dice.randrange(tokens)},{dice.choice(MODELS)},standard,"
                f"app-{dice.randrange(5)},key-{dice.randrange(40)}\n"
            )


def measure_import(folder: Path, path: Path, label: str) -> int:
    """The peak resident memory of the command, ClickHouse included."""
    command = [sys.executable, "-m", "wastewatch", "import", "--json", str(path)]
    environment = {name: value for name, value in os.environ.items() if not name.startswith("WASTEWATCH_")}
    start = time.perf_counter()
    with tempfile.TemporaryFile() as output:
        environment["WASTEWATCH_DATA_DIR"] = str(folder / "imports")
        process = subprocess.Popen(command, stdout=output, env=environment, cwd=folder)
        _, status, usage = os.wait4(process.pid, 0)
        if status:
            sys.exit("the import failed")
        output.seek(0)
        result = json.load(output)["imported"][0]
    peak = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    print(
        f"{label} of {result['rows']:,} rows ({result['added']:,} added): {time.perf_counter() - start:.0f} s, "
        f"peak memory {peak / 1e6:.0f} MB (target: under {MAX_IMPORT_BYTES / 1e6:.0f})"
    )
    return peak


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--calls", type=int, default=10_000_000)
    parser.add_argument("--export-rows", type=int, default=1_000_000)
    parser.add_argument("--repeats", type=int, default=3)
    arguments = parser.parse_args()
    missed = False
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        # First, because a child's peak memory starts at its parent's.
        if arguments.export_rows:
            write_export(folder / "export.csv", arguments.export_rows)
            for label in "import", "second import":
                missed |= measure_import(folder, folder / "export.csv", label) >= MAX_IMPORT_BYTES
        if arguments.calls:
            settings = Settings(data_dir=folder / "calls")
            with open_database(settings) as database:
                store_calls(database, arguments.calls)
                missed |= compare_report(database, settings, arguments.repeats) > MAX_RATIO
    sys.exit(missed)


if __name__ == "__main__":
    main()
