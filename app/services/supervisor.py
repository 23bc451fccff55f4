"""Running the parts of the pipeline together: the worker and the broker as child processes, the others as threads."""

import logging
import os
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from wastewatch.runtime.settings import FILE_VARIABLE
from wastewatch.schemas.errors import WastewatchError
from wastewatch.settings import Settings

PYTHON = [sys.executable, "-P", "-m"]
_STOP_SECONDS = 25
_STEADY_SECONDS = 30
_QUICK_FAILURES = 5
log = logging.getLogger(__name__)


@dataclass
class Child:
    """A Python module run as a process. A byte on its standard input asks it to stop; the end of that input means that
    this process has died.
    """

    name: str
    words: Sequence[str]
    environment: Mapping[str, str] = field(default_factory=dict)
    descriptors: Sequence[int] = ()

    def keep_running(self, stop: threading.Event) -> None:
        """Blocks until `stop` is set. Raises WastewatchError if the child fails again and again."""
        failures = 0
        while not stop.is_set():
            started = time.monotonic()
            status = self._run(stop)
            if stop.is_set():
                if status:
                    raise WastewatchError(f"the {self.name} ended with status {status}")
                return
            failures = failures + 1 if time.monotonic() - started < _STEADY_SECONDS else 1
            if failures >= _QUICK_FAILURES:
                raise WastewatchError(f"the {self.name} has failed {failures} times in a row")
            log.warning("The %s ended with status %d, and is started again", self.name, status)
            stop.wait(failures - 1)

    def _run(self, stop: threading.Event) -> int:
        # A session of its own keeps Ctrl-C from reaching it before this process has decided to stop.
        child = subprocess.Popen(
            [*PYTHON, *self.words],
            env={**os.environ, **self.environment},
            stdin=subprocess.PIPE,
            stdout=sys.__stderr__,
            pass_fds=self.descriptors,
            start_new_session=True,
        )
        while child.poll() is None and not stop.wait(0.1):
            pass
        try:
            child.communicate(b"\n", timeout=_STOP_SECONDS)
        except subprocess.TimeoutExpired:
            child.kill()
        return child.wait()


def worker_process(settings: Settings, config: Path | None, *, quiet: bool = False) -> Child:
    shared = ("kafka", "kafka_security_protocol", "topic_prefix", "data_dir")
    environment = {f"WASTEWATCH_{key.upper()}": str(getattr(settings, key)) for key in shared}
    if config:
        environment[FILE_VARIABLE] = str(config)
    return Child("worker", ["wastewatch", "worker", "--supervised", *(["--quiet"] if quiet else [])], environment)


class ThreadGroup:
    """Threads that stop together. Leaving the block stops them, and raises the first one's error."""

    def __init__(self, *, ended: threading.Event | None) -> None:
        """When a thread ends, it sets both events. Only `stop` stops the others."""
        self._ended = ended or threading.Event()
        self.stop = threading.Event()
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
