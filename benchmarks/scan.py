"""The whole `scan` process, against TokenSentinel and the last release on the same log."""

from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from statistics import median

from benchmarks.bench import Bench, Figure
from benchmarks.processes import Finished, run
from benchmarks.turns import LAST_RELEASE, OURS, PEER, in_turns, median_ratio

_ROUNDS = 3
_WANTED = 3.4
_STEADY = 1.25


def measure(bench: Bench) -> Iterator[Figure]:
    # A first run compiles the bytecode.
    _runs(bench, _first_lines(bench, 10), rounds=1)
    runs = _runs(bench, bench.log, _ROUNDS)
    wall = {side: [each.seconds for each in found] for side, found in runs.items()}
    cpu = {side: [each.cpu_seconds for each in found] for side, found in runs.items()}
    is_met = median_ratio(cpu[PEER], cpu[OURS]) >= _WANTED
    yield Figure("scan's CPU time, in all its processes", f"{_compared(cpu)} ({_WANTED} wanted)", is_met)
    yield Figure("scan's wall time", _compared(wall))

    peaks = {side: max(each.peak_bytes for each in found) for side, found in runs.items()}
    smaller = run("wastewatch", "scan", "--json", _first_lines(bench, len(bench.events) // 2))
    text = (
        f"{peaks[OURS] / 1e6:.0f} MB for {bench.log.stat().st_size / 1e6:.0f} MB of log, "
        f"{smaller.peak_bytes / 1e6:.0f} MB for half the calls; "
        f"{LAST_RELEASE} {peaks[LAST_RELEASE] / 1e6:.0f} MB; {PEER} {peaks[PEER] / 1e6:.0f} MB"
    )
    yield Figure("scan's peak memory", text, peaks[OURS] <= _STEADY * smaller.peak_bytes)


def _runs(bench: Bench, log: Path, rounds: int) -> dict[str, list[Finished]]:
    scan, last_release = ("wastewatch", "scan", "--json", log), bench.last_release
    sides = {
        OURS: lambda _: run(*scan),
        LAST_RELEASE: lambda _: run(*scan, release=last_release),
        PEER: lambda _: run("benchmarks.peer", log),
    }
    return in_turns(sides, rounds)


def _compared(seconds: dict[str, list[float]]) -> str:
    last, peer = (median_ratio(seconds[side], seconds[OURS]) for side in (LAST_RELEASE, PEER))
    return (
        f"{median(seconds[OURS]):.1f} s; {LAST_RELEASE} {median(seconds[LAST_RELEASE]):.1f} s, {last:.2f} times "
        f"as long; {PEER} {median(seconds[PEER]):.1f} s, {peer:.2f} times as long"
    )


def _first_lines(bench: Bench, count: int) -> Path:
    path = bench.folder / f"first-{count}.jsonl"
    with bench.log.open("rb") as log, path.open("wb") as file:
        file.writelines(islice(log, count))
    return path
