"""How long a what-if takes on many stored calls, and how well the replay's assumptions fit coding agents' logs.

    python -m benchmarks.replay [--calls N] [--agents FOLDER]

The calls are generated: threads of 250 that grow to 400,000 tokens, so that every change replays all of them. The exit
status is 1 if a million take over ten seconds, pro rata.
"""

import argparse
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.spend import BARE, CALLS_PER_INSERT, PROJECT, opened, wait_for_merges
from wastewatch.analysis.refresh.rounds import refresh
from wastewatch.analysis.replay.blocks import read_blocks
from wastewatch.analysis.replay.what_if import what_if
from wastewatch.cli.subject import open_subject
from wastewatch.pricing.replay.calls import COMPACTED_SHARE, Calls, Flags, Floats, before, latest
from wastewatch.pricing.replay.changes import parse_changes
from wastewatch.pricing.replay.changes.compact_at import KEPT_TOKENS, LEAST_KEPT, MOST_KEPT
from wastewatch.settings import Settings
from wastewatch.sinks.clickhouse.period import Period

SECONDS_PER_MILLION = 10
ALL_FOUR = {
    "compact_at": "200k",
    "cap_results": "5000",
    "cache_lifetime": "1h",
    "model": "claude-opus-4-6=claude-sonnet-4-6",
}
CLOSE = 0.05


def measure_speed(calls: int) -> bool:
    met, statement = True, Path(__file__).with_name("replay_calls.sql").read_text()
    with tempfile.TemporaryDirectory() as folder, opened(Path(folder)) as (settings, database, timed):
        for first in range(0, calls, CALLS_PER_INSERT):
            database.command(
                statement, {"project": PROJECT, "first": first, "count": min(CALLS_PER_INSERT, calls - first)}
            )
        wait_for_merges(database)
        bare = min(timed.time(partial(database.query, BARE)).seconds for _ in range(3))
        print(f"{calls:,} calls: a bare GROUP BY takes {bare:.2f} s")
        for asked in {"compact_at": "200k"}, ALL_FOUR:
            work = partial(what_if, database, settings, [PROJECT], Period(), None, parse_changes(asked.items()))
            best = min((timed.time(work) for _ in range(3)), key=lambda timing: timing.seconds)
            met &= best.seconds <= SECONDS_PER_MILLION * calls / 1e6
            print(f"  what-if with {', '.join(asked)}: {best}; {best.seconds / bare:.0f} times that", flush=True)
        print(f"  adding up all days: {timed.time(partial(refresh, database, settings))}")
    return met


def predicted_reads(calls: Calls) -> Floats:
    """A call reads what the one before it sent, unless the pause was too long or the history is new."""
    is_warm = (calls.pause <= calls.lifetime) & (calls.size >= COMPACTED_SHARE * before(calls.size))
    start = calls.start * (calls.start_pause <= calls.lifetime) * (calls.start >= calls.minimum)
    return np.where(is_warm, np.minimum(before(calls.size), calls.size), start)


def reads_error(calls: Calls, counts: Flags) -> list[float]:
    """The calls, those predicted closely, the real and predicted reads, and the real and predicted cost."""
    judged, read = counts & calls.continues & calls.has_cache, predicted_reads(calls)
    written = (calls.size - read) * (calls.written > 0)
    is_close = np.abs(read - calls.read) <= np.maximum(CLOSE * calls.size, calls.slack)
    columns = 1, is_close, calls.read, read, calls.usd, replace(calls, read=read, written=written).cost()
    return [(judged * column).sum() for column in columns]


def after_compactions(calls: Calls, counts: Flags) -> Iterator[list[float]]:
    """For the calls from each real compaction to the next: their cost, and its predicted middle, low and high."""
    is_first = calls.continues & (2 * calls.size < before(calls.size))
    first, costs = latest(is_first | ~calls.continues), [calls.usd]
    for kept in KEPT_TOKENS, LEAST_KEPT, MOST_KEPT:
        after = calls.shortened(((calls.size - calls.start - kept) * is_first)[first])
        read = np.where(is_first, calls.start, after.read)
        written = np.where(is_first, (after.size - read) * (calls.written > 0), after.written)
        costs.append(replace(after, read=read, written=written).cost())
    for place in np.flatnonzero(is_first & counts):
        yield [cost[first == place].sum() for cost in costs]


def measure_errors(folder: Path) -> None:
    settings, reads, compactions = Settings(), dict[str, Floats](), dict[str, list[list[float]]]()
    with open_subject([folder], settings, None, None) as subject:
        for block in read_blocks(subject.database, settings, subject.pooled or [subject.project], Period()):
            names, program = block.names("program")
            for place, name in enumerate(names):
                own = block.column("counts") & (program == place)
                reads[name] = reads.get(name, 0) + np.array(reads_error(block.calls, own))
                compactions.setdefault(name, []).extend(after_compactions(block.calls, own))
    for name, (count, close, read, predicted, usd, predicted_usd) in reads.items():
        print(f"{name}: {count:,.0f} calls follow another, and the reads of {close / count:.1%} are predicted closely")
        print(f"  their reads are off by {predicted / read - 1:+.1%}, and their cost by {predicted_usd / usd - 1:+.1%}")
        if compactions[name]:
            real, middle, low, high = np.array(compactions[name]).T
            print(
                f"  after {len(real)} compactions, the cost is off by {middle.sum() / real.sum() - 1:+.1%} in all, and "
                f"by {np.median(np.abs(middle / real - 1)):.1%} at the median; "
                f"{((low <= real) & (real <= high)).sum()} are within the range"
            )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--calls", type=int, default=1_000_000, help="0 leaves the speed out")
    parser.add_argument("--agents", type=Path, help="a folder of coding agents' logs, for the errors")
    arguments = parser.parse_args()
    if arguments.agents:
        measure_errors(arguments.agents)
    sys.exit(bool(arguments.calls) and not measure_speed(arguments.calls))


if __name__ == "__main__":
    main()
