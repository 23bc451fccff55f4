"""The CPU from a parsed call to its detections, against TokenSentinel's and the last release's."""

import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import ExitStack
from functools import partial
from statistics import median
from typing import Any
from unittest.mock import patch

from benchmarks.bench import Bench, Figure, percentile
from benchmarks.processes import run
from benchmarks.turns import LAST_RELEASE, OURS, PEER, in_turns, median_ratio
from tests.support.engine import apply_event
from wastewatch.settings import Settings
from wastewatch.streams.engine.engine import Engine
from wastewatch.streams.engine.registry import RULES
from wastewatch.streams.engine.state import State

_ROUNDS = 5
"""Each takes another part of the log."""
_WANTED = 8


def measure(bench: Bench) -> Iterator[Figure]:
    sides = {
        OURS: partial(_microseconds, bench, "wastewatch", None),
        LAST_RELEASE: partial(_microseconds, bench, "wastewatch", bench.last_release),
        PEER: partial(_microseconds, bench, "peer", None),
    }
    taken = in_turns(sides, _ROUNDS)
    last, peer = (median_ratio(taken[side], taken[OURS]) for side in (LAST_RELEASE, PEER))
    text = (
        f"{median(taken[OURS]):.0f} µs; {LAST_RELEASE} {median(taken[LAST_RELEASE]):.0f} µs, {last:.2f} times as "
        f"much; {PEER} {median(taken[PEER]):.0f} µs, {peer:.1f} times as much ({_WANTED} wanted)"
    )
    yield Figure("CPU from a parsed call to its detections", text, peer >= _WANTED)
    engine = _engine_seconds(bench) / len(bench.events) * 1e6
    yield Figure("CPU of the engine alone", f"{engine:.0f} µs for a ready event, pricing included")

    times: dict[str, list[float]] = defaultdict(list)
    with ExitStack() as stack:
        for name, rule in RULES.items():
            stack.enter_context(patch.object(rule, "check", _timed(rule.check, times[name])))
        _engine_seconds(bench)
    slowest = sorted(((percentile(taken, 0.95) * 1e6, name) for name, taken in times.items() if taken), reverse=True)
    text = ", ".join(f"{name} {p95:.0f} µs" for p95, name in slowest[:3])
    yield Figure(
        f"Slowest p95 of the {len(slowest)} rules that ran", f"{text} (under 1,000 wanted)", slowest[0][0] < 1000
    )


def _microseconds(bench: Bench, side: str, release: dict[str, str] | None, part: int) -> float:
    start, stop = (len(bench.events) * each // _ROUNDS for each in (part, part + 1))
    return float(run("benchmarks.judging", side, bench.log, start, stop, release=release).output) * 1e6


def _engine_seconds(bench: Bench) -> float:
    engine, events = Engine(Settings()), bench.events
    states: dict[tuple[str, str], State] = defaultdict(State)
    # Loading the price registry and NumPy is start-up, which `scan` is charged for.
    for event in events[:20]:
        apply_event(engine, states["", ""], event)
    before = time.process_time()
    for event in events:
        apply_event(engine, states[event.project, event.execution_id], event)
    return time.process_time() - before


def _timed(check: Any, times: list[float]) -> Any:
    def timed_check(*arguments: Any) -> list[Any]:
        before = time.thread_time()
        findings = list(check(*arguments))
        times.append(time.thread_time() - before)
        return findings

    return timed_check
