"""The first `report` on a folder of coding agents' logs, from start to exit, against the last release's."""

from collections.abc import Iterator
from statistics import median

from benchmarks.bench import Bench, Figure
from benchmarks.processes import run
from benchmarks.traffic import write_agent_logs
from benchmarks.turns import LAST_RELEASE, OURS, in_turns, median_ratio

_ROUNDS = 3
_WANTED = 2.5
_MOST_BYTES = 600e6


def measure(bench: Bench) -> Iterator[Figure]:
    releases = {OURS: None, LAST_RELEASE: bench.last_release}
    # A first run compiles the bytecode.
    small = write_agent_logs(bench.folder / "warm-up", 4)
    for release in releases.values():
        run("wastewatch", "report", "--json", small, release=release, quiet=True)
    report = ("wastewatch", "report", "--json", bench.agents)
    sides = {side: lambda _, code=code: run(*report, release=code, quiet=True) for side, code in releases.items()}
    runs = in_turns(sides, _ROUNDS)

    for name, field, wanted in (("wall time", "seconds", _WANTED), ("CPU time", "cpu_seconds", None)):
        ours, last = ([getattr(each, field) for each in runs[side]] for side in (OURS, LAST_RELEASE))
        ratio = median_ratio(last, ours)
        text = f"{median(ours):.1f} s; {LAST_RELEASE} {median(last):.1f} s, {ratio:.2f} times as long"
        yield Figure(f"report's {name}", f"{text} ({wanted} wanted)" if wanted else text, wanted and ratio >= wanted)

    peak, last_peak = (max(each.peak_bytes for each in runs[side]) for side in (OURS, LAST_RELEASE))
    size = sum(path.stat().st_size for path in bench.agents.rglob("*.jsonl"))
    text = f"{peak / 1e6:.0f} MB for {size / 1e6:.0f} MB of logs; {LAST_RELEASE} {last_peak / 1e6:.0f} MB"
    yield Figure("report's peak memory", f"{text} (under {_MOST_BYTES / 1e6:.0f} wanted)", peak < _MOST_BYTES)
