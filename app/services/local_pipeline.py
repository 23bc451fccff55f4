"""The worker and the sink of `up` and `demo`, and the order in which they stop."""

import threading
import time
from collections.abc import Callable, Sequence
from contextlib import closing
from pathlib import Path

from wastewatch.runtime.kafka.offsets import GroupOffsets
from wastewatch.services.supervisor import ThreadGroup, worker_process
from wastewatch.settings import Settings

STALL_SECONDS = 60
"""Long enough for a worker that has just failed to be started again."""


class LocalPipeline:
    """Leaving its block stops both, and raises the error of one that failed. `ended` is set when either ends."""

    def __init__(
        self, settings: Settings, config: Path | None, ended: threading.Event | None = None, *, quiet: bool = False
    ) -> None:
        self._settings, self._process = settings, worker_process(settings, config, quiet=quiet)
        self._worker, self._sink = ThreadGroup(ended=ended), ThreadGroup(ended=ended)

    def __enter__(self) -> "LocalPipeline":
        return self

    def __exit__(self, *_: object) -> None:
        with self._sink:
            self._worker.finish()

    def start(self, sink: Callable[[threading.Event], None]) -> None:
        self._worker.start(self._process.keep_running)
        self._sink.start(sink)

    def finish(self, give_up: threading.Event | None = None) -> bool:
        """Lets the worker judge the calls so far, stops it, and lets the sink store all that. False if it gave up.

        It does when `give_up` is set, a service has ended, or nothing moves. The rest then waits for the next start.
        """
        topics, stops = self._settings.topics, [self._sink.stop, *filter(None, [give_up])]
        # Twice, for the events that it forwards. It publishes its last changes as it stops.
        judged = all(catch_up(self._settings, "worker", topics.calls, [self._worker.stop, *stops]) for _ in range(2))
        self._worker.join()
        return (
            all(catch_up(self._settings, "sink", topic, stops) for topic in (topics.calls, topics.detections))
            and judged
        )


def catch_up(settings: Settings, service: str, topic: str, stops: Sequence[threading.Event] = ()) -> bool:
    """Waits until the service has committed all that is on the topic now, for producers may go on sending."""
    with closing(GroupOffsets(settings, service)) as offsets:
        ends = {number: at.end for number, at in offsets.positions(topic).items()}
        last, deadline = 0, 0.0
        while left := sum(max(0, ends[n] - at.committed) for n, at in offsets.positions(topic).items()):
            if left != last:
                last, deadline = left, time.monotonic() + STALL_SECONDS
            if any(stop.is_set() for stop in stops) or time.monotonic() > deadline:
                return False
            time.sleep(0.1)
    return True
