"""How long `wastewatch import` takes for a large export beside the last release, and how much memory.

    python -m benchmarks.imports [--rows N] [--layout openrouter|openai]

Each import is a whole process, from start to exit, with chDB in an empty folder. This release runs before and after the
last one, and its mean time counts. Then it imports the file once more where it is stored, which counts for memory.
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
from collections.abc import Iterator, Mapping
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import NamedTuple

from tests.support import releases

MIN_SPEEDUP = 1
MAX_BYTES = 10**9
START = datetime(2026, 9, 1, tzinfo=UTC)


class Run(NamedTuple):
    seconds: float
    cpu_seconds: float
    peak_bytes: int
    """Resident, ClickHouse included."""
    stored: tuple[int, str]
    """Rows and dollars."""


def openrouter_lines(rows: int, dice: random.Random) -> Iterator[str]:
    """An activity export: a row for each call of 30 days."""
    models = ("anthropic/claude-opus-5", "openai/gpt-5.4", "openai/gpt-5-nano", "google/gemini-2.5-flash")
    yield "generation_id,created_at,cost_total,tokens_prompt,tokens_completion,tokens_cached,"
    yield "model_permaslug,variant,app_name,api_key_name\n"
    for number in range(rows):
        at, tokens = START + timedelta(days=30 * number / rows), dice.randrange(100, 50_000)
        yield (
            f"gen-{at.timestamp():.0f}-{dice.getrandbits(80):020x},{at:%Y-%m-%d %H:%M:%S.%f},{tokens / 4e5:.6f},"
            f"{tokens},{dice.randrange(2000)},{dice.randrange(tokens)},{dice.choice(models)},standard,"
            f"app-{dice.randrange(5)},key-{dice.randrange(40)}\n"
        )


def openai_lines(rows: int, dice: random.Random) -> Iterator[str]:
    """A usage export by minute, with 2 models and 12 keys."""
    yield "start_time,end_time,num_model_requests,api_key_id,model,input_tokens,output_tokens,input_cached_tokens\n"
    for number in range(rows):
        at, tokens = int(START.timestamp()) + number // 24 * 60, dice.randrange(100, 500_000)
        yield (
            f"{at},{at + 60},{dice.randint(1, 20)},key-{number % 12},{('gpt-5.4', 'gpt-5-nano')[number // 12 % 2]},"
            f"{tokens},{dice.randrange(20_000)},{dice.randrange(tokens)}\n"
        )


LAYOUTS = {"openrouter": openrouter_lines, "openai": openai_lines}


def run_import(label: str, path: Path, data: str, release: Mapping[str, str]) -> Run:
    command = [sys.executable, "-m", "wastewatch", "import", "--json", str(path)]
    environment = {name: value for name, value in os.environ.items() if not name.startswith("WASTEWATCH_")}
    environment |= {**release, "WASTEWATCH_DATA_DIR": str(path.with_name(data))}
    start = time.perf_counter()
    with tempfile.TemporaryFile() as output:
        process = subprocess.Popen(command, stdout=output, env=environment, cwd=path.parent)
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - start
        if status:
            sys.exit(f"the import failed: {label}")
        output.seek(0)
        result = json.load(output)["imported"][0]
    peak = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    run = Run(seconds, usage.ru_utime + usage.ru_stime, peak, (result["rows"], f"{float(result['cost_usd']):.6f}"))
    print(f"{label}: {run.seconds:.1f} s, {run.cpu_seconds:.1f} CPU-s, peak memory {peak / 1e6:.0f} MB", flush=True)
    return run


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--layout", choices=LAYOUTS, default="openrouter")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        path = Path(name, "export.csv")
        old = releases.unpack(Path(name, "release"), releases.LAST) or sys.exit(f"the benchmark {releases.NEEDS}")
        with path.open("w") as file:
            file.writelines(LAYOUTS[arguments.layout](arguments.rows, random.Random(1)))
        before = run_import("this release", path, "before", {})
        baseline = run_import(f"commit {releases.LAST}", path, "baseline", old)
        after = run_import("this release", path, "after", {})
        again = run_import("this release, of rows that are stored", path, "after", {})
    if len({run.stored for run in (before, baseline, after, again)}) > 1:
        sys.exit("the imports disagree on the rows or their cost")
    speedup = 2 * baseline.seconds / (before.seconds + after.seconds)
    in_cpu = 2 * baseline.cpu_seconds / (before.cpu_seconds + after.cpu_seconds)
    peak = max(run.peak_bytes for run in (before, after, again))
    print(
        f"import of {before.stored[0]:,} rows: {speedup:.2f} times as fast (target: no slower), "
        f"{in_cpu:.1f} in CPU time; peak memory {peak / 1e6:.0f} MB (target: under {MAX_BYTES / 1e6:.0f})"
    )
    sys.exit(speedup < MIN_SPEEDUP or peak >= MAX_BYTES)


if __name__ == "__main__":
    main()
