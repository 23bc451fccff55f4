"""Running the parts of the pipeline together: the worker as a child process, the others as threads."""

import logging
import os
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from wastewatch.pipeline.changelog_mirror import ChangelogMirror
from wastewatch.pipeline.memory_cluster import NOTICE, memory_cluster
from wastewatch.runtime.settings import FILE_VARIABLE
from wastewatch.schemas.errors import WastewatchError
from wastewatch.settings import Settings

_STOP_SECONDS = 25
_STEADY_SECONDS = 30
_QUICK_FAILURES = 5
log = logging.getLogger(__name__)


@contextmanager
def with_kafka(settings: Settings) -> Iterator[Settings]:
    """The settings, with an in-memory cluster of their own if they name no Kafka."""
    if settings.kafka:
        yield settings
        return
    with memory_cluster(settings) as address:
        log.warning(NOTICE)
        # A worker that comes back waits out its group's timeout there.
        changes = {"kafka": address, "kafka_session_seconds": 6, "kafka_security_protocol": "PLAINTEXT"}
        yield settings.model_copy(update=changes)


def run_worker_process(
    settings: Settings,
    config: Path | None,
    stop: threading.Event,
    *,
    quiet: bool = False,
    mirror: ChangelogMirror | None = None,
) -> None:
    """Keeps a worker running until `stop` is set. Raises WastewatchError if it fails again and again."""
    shared = ("kafka", "kafka_session_seconds", "kafka_security_protocol", "topic_prefix", "data_dir")
    environment = os.environ | {f"WASTEWATCH_{key.upper()}": str(getattr(settings, key)) for key in shared}
    if config:
        environment[FILE_VARIABLE] = str(config)
    command = [sys.executable, "-P", "-m", "wastewatch", "worker", "--supervised", *["--quiet"] * quiet]
    failures = 0
    while not stop.is_set():
        if mirror:
            mirror.restore()
        started = time.monotonic()
        # A session of its own keeps Ctrl-C from reaching it before this process has decided to stop.
        child = subprocess.Popen(
            command, env=environment, stdin=subprocess.PIPE, stdout=sys.stderr, start_new_session=True
        )
        try:
            while child.poll() is None and not stop.wait(0.1):
                if mirror:
                    mirror.follow()
        finally:
            status = _end(child)
        if stop.is_set():
            if status:
                raise WastewatchError(f"the worker ended with status {status}")
            return
        failures = failures + 1 if time.monotonic() - started < _STEADY_SECONDS else 1
        if failures >= _QUICK_FAILURES:
            raise WastewatchError(f"the worker has failed {failures} times in a row")
        log.warning("The worker ended with status %d, and is started again", status)
        stop.wait(failures)


def _end(child: "subprocess.Popen[bytes]") -> int:
    try:
        child.communicate(timeout=_STOP_SECONDS)
    except subprocess.TimeoutExpired:
        child.kill()
    return child.wait()


class ThreadGroup:
    """Threads that stop together. Leaving the block stops them, and raises the first one's error."""

    def __init__(self, stop: threading.Event | None = None, *, ended: threading.Event | None = None) -> None:
        """When a thread ends, it sets both events. Only `stop` stops the others."""
        self._ended = ended or threading.Event()
        self.stop = stop or threading.Event()
        self._threads: list[threading.Thread] = []
        self._errors: list[Exception] = []

    def __enter__(self) -> "ThreadGroup":
        return self

    def __exit__(self, *_: object) -> None:
        self.finish()

    def start(self, part: Callable[[threading.Event], None]) -> None:
        def run() -> None:
            try:
                part(self.stop)
            except Exception as error:
                self._errors.append(error)
            self.stop.set()
            self._ended.set()

        self._threads.append(threading.Thread(target=run))
        self._threads[-1].start()

    def check(self) -> None:
        if self._errors:
            raise self._errors[0]

    def join(self) -> None:
        """Stops the threads, and waits for them."""
        self.stop.set()
        for thread in self._threads:
            thread.join()

    def finish(self) -> None:
        self.join()
        self.check()
