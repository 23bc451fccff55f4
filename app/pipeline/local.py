"""The worker and the sink of `up` and `demo`, and the order in which they stop."""

import logging
import threading
from collections.abc import Callable
from pathlib import Path

from wastewatch.pipeline.changelog_mirror import ChangelogMirror
from wastewatch.pipeline.draining import Drain, expired, unread
from wastewatch.pipeline.supervisor import ThreadGroup, run_worker_process
from wastewatch.runtime.kafka.admin import ensure_topics
from wastewatch.runtime.kafka.dead_letters import read_dead_letters
from wastewatch.schemas.errors import WastewatchError
from wastewatch.settings import Settings
from wastewatch.sinks.notify.service import Backlog

log = logging.getLogger(__name__)

STALL_SECONDS = 60
"""Long enough for a worker that has just failed to be started again."""
_RECEIVER_STALL_SECONDS = 15


class LocalPipeline:
    """`start` it, and `finish` or `drain` it once nothing sends any more. It can then start again. Close it."""

    def __init__(self, settings: Settings, config: Path | None, *, quiet: bool = False) -> None:
        self._settings, self._config, self._quiet = settings, config, quiet
        self._in_memory = ensure_topics(settings).in_memory
        self._mirror = ChangelogMirror(settings) if self._in_memory else None
        self._worker, self._sink = ThreadGroup(), ThreadGroup()
        self._backlog: Backlog | None = None
        self._running = False

    def start(
        self, sink: Callable[[threading.Event], None], ended: threading.Event, backlog: Backlog | None = None
    ) -> None:
        """`ended` is set when either service ends. Give the `backlog` of the notifier if `sink` runs one."""

        def worker(stop: threading.Event) -> None:
            run_worker_process(self._settings, self._config, stop, quiet=self._quiet, mirror=self._mirror)

        self._worker, self._sink = ThreadGroup(ended=ended), ThreadGroup(ended=ended)
        self._backlog, self._running = backlog, True
        self._worker.start(worker)
        self._sink.start(sink)

    def finish(self, give_up: threading.Event) -> None:
        """Stops the services, and drains them first if Kafka will not outlast them. Raises as `drain` does."""
        if self._running and self._in_memory:
            try:
                self.drain(give_up)
            finally:
                if letters := sum(letter.state != "resent" for letter in read_dead_letters(self._settings)):
                    log.warning("Dead letters that are forgotten with the in-memory cluster: %s", f"{letters:,}")
        self._stop()
        self._check()

    def drain(self, give_up: threading.Event | None = None, stall_seconds: float = STALL_SECONDS) -> None:
        """Lets each service finish, and stops it. Raises a service's error, or WastewatchError with what was lost."""
        drain, topics = Drain(self._settings, give_up), self._settings.topics
        # 1. The worker, and once more for the events that it has forwarded. It publishes its last changes as it stops.
        if drain.catch_up("worker", [topics.calls], self._worker.stop, stall_seconds):
            drain.catch_up("worker", [topics.calls], self._worker.stop, stall_seconds)
        self._worker.join()
        # 2. The sink and the notifier, which read those.
        drain.catch_up("sink", [topics.calls, topics.detections], self._sink.stop, stall_seconds)
        if backlog := self._backlog:
            drain.catch_up("notify", [topics.detections], self._sink.stop, stall_seconds)
            backlog.flush.set()
            drain.wait("notifications to be sent", lambda: backlog.unsent, self._sink.stop, _RECEIVER_STALL_SECONDS)
        self._stop()
        # 3. What is left.
        losses = "; ".join(f"{what}: {count:,}" for what, count in self._losses().items() if count)
        try:
            self._check()
        except Exception:
            if losses:
                log.error("DATA LOST. %s", losses)
            raise
        if losses:
            raise WastewatchError(f"DATA LOST. {losses}")

    def close(self) -> None:
        self._stop()
        if self._mirror:
            self._mirror.close()

    def _stop(self) -> None:
        self._running = False
        self._worker.join()
        self._sink.join()

    def _check(self) -> None:
        self._worker.check()
        self._sink.check()

    def _losses(self) -> dict[str, int]:
        settings, topics, gone = self._settings, self._settings.topics, expired(self._settings)
        losses = {
            "Events not stored": unread(settings, "sink", topics.calls) + gone["sink"],
            "Events that the rules did not see": unread(settings, "worker", topics.calls) + gone["worker"],
            "Detection messages not stored": unread(settings, "sink", topics.detections),
            "Executions whose state was lost when the worker restarted": self._mirror.lost if self._mirror else 0,
        }
        if self._backlog:
            losses["Detection messages that the notifier did not read"] = unread(settings, "notify", topics.detections)
            losses["Notifications not sent"] = self._backlog.unsent
        return losses
