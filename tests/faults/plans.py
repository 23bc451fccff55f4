"""Which faults a run has, and the order that its seed gives them.

A plan is a list of stages. A stage has a list of faults for the worker and one for the sink, which run side by side.
"""

import itertools
import signal
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from tests.faults import faults
from tests.faults.traps import (
    NOTIFIER_STEPS,
    RECOVERING,
    REFRESH_STEPS,
    REPLACING,
    ROUND_STEPS,
    SINK_STEPS,
    WORKER_STEPS,
)

_SIGNALS = {"leaves": signal.SIGTERM, "is killed": signal.SIGKILL}


class Fault(NamedTuple):
    words: str
    cause: Callable


class Planner:
    def __init__(self, rng, pipeline, kafka, database, receiver):
        self._rng, self._pipeline, self._kafka = rng, pipeline, kafka
        self._database, self._receiver = database, receiver
        self._worker, self._sink = pipeline.worker, pipeline.sink

    def short(self):
        sample = self._rng.sample
        worker = [*_traps(self._worker, sample(WORKER_STEPS, 2)), self._frozen(self._rng.choice(WORKER_STEPS[1:5]))]
        steps = [*sample(SINK_STEPS, 2), self._rng.choice(NOTIFIER_STEPS), self._rng.choice(REFRESH_STEPS)]
        return [self._stage(worker, [*_traps(self._sink, steps), self._refusal(5), self._broker()])]

    def full(self):
        worker = [*self._worker_deaths(), *self._worker_upsets(), self._frozen(self._rng.choice(WORKER_STEPS[1:5]))]
        sink = [*self._sink_deaths(), *self._sink_upsets(60), self._broker(), self._broker()]
        return [self._stage([*worker, self._frozen()], sink)]

    def long(self, count):
        """The worker lives through the first half and the sink through the second, so that growth can show."""
        frozen = [self._frozen(step) for step in self._rng.sample(WORKER_STEPS[1:5], 1)]
        halves = [
            (self._worker_upsets() * 3 + frozen, self._sink_deaths()),
            (self._worker_deaths(), self._sink_upsets(3) * 4 + [self._broker()]),
        ]
        each = -(-count // 4)
        return [{"worker": self._drawn(worker, each), "sink": self._drawn(sink, each)} for worker, sink in halves]

    def leader_losses(self):
        topics, lose = self._pipeline.settings.topics, partial(faults.lose_leader, self._kafka, self._pipeline)
        names = {
            "calls": topics.calls,
            "the changelog": topics.state,
            "detections": topics.detections,
            "the notifier's journal": f"{topics.prefix}.notifications",
            "the groups' offsets": "__consumer_offsets",
        }
        losses = [
            Fault(f"kill -9 of the broker that leads {what}", partial(lose, name)) for what, name in names.items()
        ]
        return [self._stage(_traps(self._worker, WORKER_STEPS), losses)]

    def broken_order(self, services):
        """Has the services commit first, and kills them before the work that the commit vouches for."""
        stage = {}
        for service, step in (("worker", WORKER_STEPS[2]), ("sink", SINK_STEPS[0])):
            if service in services:
                process = getattr(self._pipeline, service)
                process.break_commit_order()
                stage[service] = _traps(process, [step])
        return [stage]

    def _worker_deaths(self):
        successors = [
            Fault(
                f"kill -9 of the worker, and of the next one {step}", partial(faults.kill_successor, self._worker, step)
            )
            for step in (RECOVERING, REPLACING)
        ]
        return [*_traps(self._worker, WORKER_STEPS), *_restarts(self._worker), *successors]

    def _sink_deaths(self):
        return [*_traps(self._sink, SINK_STEPS + NOTIFIER_STEPS + ROUND_STEPS + REFRESH_STEPS), *_restarts(self._sink)]

    def _worker_upsets(self):
        """Faults that the process outlives."""
        return [*self._visits("worker"), _pause(self._worker)]

    def _sink_upsets(self, refusal_seconds):
        away = Fault("the receivers answer 503 for 3 s", partial(faults.refuse_notifications, self._receiver, 3))
        return [*self._visits("sink"), _pause(self._sink), self._refusal(refusal_seconds), away]

    def _visits(self, service):
        return [
            Fault(
                f"a second {service} joins and {end}", partial(faults.join_and_leave, self._pipeline, service, number)
            )
            for end, number in _SIGNALS.items()
        ]

    def _frozen(self, step=None):
        words = f"worker frozen{f' {step},' if step else ''} past its group timeout"
        return Fault(words, partial(faults.freeze, self._pipeline, step))

    def _broker(self):
        return Fault("kill -9 of the broker, and a restart", partial(faults.restart, self._kafka))

    def _refusal(self, seconds):
        refuse = partial(faults.refuse_inserts, self._pipeline, self._database, seconds)
        return Fault(f"ClickHouse refuses inserts for {seconds} s", refuse)

    def _stage(self, worker, sink):
        return {"worker": self._drawn(worker, len(worker)), "sink": self._drawn(sink, len(sink))}

    def _drawn(self, listed, count):
        """All of them in some order, and then again in another."""
        rounds = (self._rng.sample(listed, len(listed)) for _ in itertools.count())
        return list(itertools.islice(itertools.chain.from_iterable(rounds), count))


def _traps(process, steps):
    return [Fault(f"kill -9 of the {process.name} {step}", partial(process.spring, step)) for step in steps]


def _restarts(process):
    return [
        Fault(f"kill -9 of the {process.name}", partial(faults.kill, process)),
        Fault(f"SIGTERM to the {process.name}, and a restart", partial(faults.kill, process, signal.SIGTERM)),
    ]


def _pause(process):
    return Fault(f"{process.name} frozen for 2 s", partial(faults.pause, process, 2))
