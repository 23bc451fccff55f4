"""Events per CPU-second of the real processes, and how that changes with the shape of the traffic."""

from collections.abc import Iterator
from contextlib import ExitStack
from statistics import median
from typing import NamedTuple

from benchmarks.bench import Bench, Figure
from benchmarks.processes import WORKER, Encoded, consuming, encoded
from benchmarks.traffic import reshaped

EVENTS, ROUNDS = 40_000, 3
USUAL_CALLS, USUAL_LIVE = 40, 200
_SINK = ("wastewatch", "sink")


class Load(NamedTuple):
    command: tuple[str, ...] = WORKER
    calls: int = USUAL_CALLS
    live: int = USUAL_LIVE
    last_release: bool = False
    events: int = EVENTS

    def messages(self, bench: Bench, name: str) -> list[Encoded]:
        """Each release gets the events that its own reader makes of the same calls."""
        calls = bench.last_release_events if self.last_release else bench.events
        return list(encoded(reshaped(calls, self.events, self.calls, self.live, name)))


def rates(bench: Bench, *loads: Load) -> list[float]:
    """The median of each. They take turns, because a shared machine's speed drifts. Start-up is left out."""
    with ExitStack() as stack:
        services = []
        for load in loads:
            settings = stack.enter_context(bench.topics())
            group = "sink" if load.command == _SINK else "worker"
            release = bench.last_release if load.last_release else None
            services.append(stack.enter_context(consuming(settings, group, *load.command, release=release)))
            services[-1].feed(load._replace(events=400, calls=10, live=40).messages(bench, "warm-up"))
        rounds = [
            [
                load.events / service.feed(load.messages(bench, f"round-{number}"))
                for load, service in zip(loads, services, strict=True)
            ]
            for number in range(ROUNDS)
        ]
    return [median(own) for own in zip(*rounds, strict=True)]


def measure(bench: Bench) -> Iterator[Figure]:
    idle = Load(("benchmarks.empty_agent", *WORKER[1:]))
    last, worker, empty = rates(bench, Load(last_release=True), Load(), idle)
    yield Figure("Worker, events per CPU-second", f"{worker:,.0f}; {_beside(worker, last)}", worker >= last)
    yield Figure("The same, with nothing done to an event", f"{empty:,.0f}; {worker / empty:.0%} of the worker's CPU")


def measure_sink(bench: Bench) -> Iterator[Figure]:
    last, sink = rates(bench, Load(_SINK, last_release=True), Load(_SINK))
    text = f"{sink:,.0f}, ClickHouse's own work included; {_beside(sink, last)}"
    yield Figure("Sink, events per CPU-second", text, sink >= last)


def _beside(rate: float, last: float) -> str:
    return f"the last release {last:,.0f}; {rate / last:.2f} times (no slower wanted)"


def measure_scaling(bench: Bench) -> Iterator[Figure]:
    # Enough events for every shape to reach its last call.
    usual = Load(events=10 * USUAL_CALLS * USUAL_LIVE)
    shapes = {
        "calls per execution": usual._replace(calls=10 * USUAL_CALLS),
        "live executions": usual._replace(live=10 * USUAL_LIVE),
    }
    base, *others = rates(bench, usual, *shapes.values())
    for (name, load), larger in zip(shapes.items(), others, strict=True):
        text = (
            f"{1e6 / larger:.0f} µs with {load.live:,} live of {load.calls} calls; {1e6 / base:.0f} µs with "
            f"{USUAL_LIVE} of {USUAL_CALLS}; {base / larger:.2f} times (1.5 allowed)"
        )
        yield Figure(f"Worker CPU per event at 10 times the {name}", text, base <= 1.5 * larger)
