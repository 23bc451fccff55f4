"""Running tasks on the other cores.

`ProcessPoolExecutor` will not do: its processes outlive a killed parent, it cannot stop a task, and it waits for ever
if one dies while it sends a result.
"""

import math
import multiprocessing
import os
import pickle
import signal
import sys
import threading
import time
import traceback
from array import array
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from multiprocessing import resource_tracker
from multiprocessing.connection import Connection
from multiprocessing.process import BaseProcess
from pathlib import Path
from queue import SimpleQueue
from typing import Any, Generic, NamedTuple, TypeVar

from wastewatch.schemas.errors import WastewatchError
from wastewatch.sources.files.spool import Spool

C = TypeVar("C")
T = TypeVar("T")

START_METHOD = "fork" if sys.platform == "linux" else "spawn"
_PROGRESS_SECONDS = 0.2
_CGROUPS = Path("/sys/fs/cgroup")
_QUOTA_FILES = (("cpu.max",), ("cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us"))


def usable_cores() -> int:
    """Those that this process may run on, within its container's quota."""
    cores = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1
    for names in _QUOTA_FILES:
        with suppress(OSError, ValueError):
            quota, period = map(int, " ".join((_CGROUPS / name).read_text() for name in names).split())
            if quota > 0:
                cores = min(cores, math.ceil(quota / period))
    return cores


class Output(NamedTuple, Generic[T]):
    """What a task is given to report with."""

    give: Callable[[T], object]
    advance: Callable[[int], object]


class ProcessPool(Generic[C]):
    """Make it while this process has no other thread. What tasks give waits in the spool, not in memory."""

    def __init__(self, count: int, spool: Spool, context: C, advance: Callable[[int], object]) -> None:
        """Each process gets a copy of the context. `advance` hears from all tasks, on any thread."""
        self.count = count
        self._spool, self._advance = spool, advance
        self._processes: list[tuple[BaseProcess, Connection]] = []
        self._idle = SimpleQueue[tuple[BaseProcess, Connection]]()
        self._threads = ThreadPoolExecutor(count)
        starter: Any = multiprocessing.get_context(START_METHOD)
        if START_METHOD == "spawn":
            resource_tracker.ensure_running()  # Starting it lifts the mask.
        # Ctrl-C reaches the whole group. The new processes inherit the mask, and leave it to this one.
        before = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
        try:
            for number in range(1, count + 1):
                ours, theirs = starter.Pipe()
                process = starter.Process(target=_serve, args=(theirs, number, spool, context), daemon=True)
                process.start()
                theirs.close()
                self._processes.append((process, ours))
                self._idle.put((process, ours))
        except OSError as error:
            self.close()
            raise WastewatchError(f"cannot start a helper process: {error.strerror}") from None
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, before)

    def submit(self, task: Callable[[C, Output[T]], object]) -> Future[Iterator[T]]:
        """Its result is what the task gave. It raises what the task did, or WastewatchError if the process died."""
        return self._threads.submit(self._run, task)

    def close(self) -> None:
        for process, _ in self._processes:
            process.kill()
        self._threads.shutdown(cancel_futures=True)
        while self._processes:
            process, connection = self._processes.pop()
            process.join()
            connection.close()

    def _run(self, task: Callable[[C, Output[T]], object]) -> Iterator[T]:
        process, connection = idle = self._idle.get()
        outcome, advanced = None, 0
        try:
            connection.send(task)
            while outcome is None:
                amount, outcome = connection.recv()
                advanced += amount
                self._advance(amount)
        except (EOFError, OSError):
            process.join()
            code = process.exitcode or 0
            how = f"by signal {-code}, perhaps for lack of memory" if code < 0 else f"with status {code}"
            raise WastewatchError(f"a helper process has ended {how}") from None
        finally:
            self._idle.put(idle)
        if isinstance(outcome, Exception):
            self._advance(-advanced)
            raise outcome
        return map(pickle.loads, map(self._spool.get, outcome))


def _serve(connection: Connection, number: int, spool: Spool, context: Any) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    spool.process = number
    unsent, sent_at = 0, 0.0

    def advance(amount: int) -> None:
        nonlocal unsent, sent_at
        unsent += amount
        if time.monotonic() - sent_at > _PROGRESS_SECONDS:
            connection.send((unsent, None))
            unsent, sent_at = 0, time.monotonic()

    with suppress(EOFError, ConnectionError):
        while True:
            places = array("q")
            output = Output[Any](partial(_give, spool, places), advance)
            failure = _failure_of(partial(connection.recv(), context, output))
            connection.send((unsent, failure or places))
            unsent = 0


def _give(spool: Spool, places: "array[int]", item: object) -> None:
    places.append(spool.put(pickle.dumps(item)))


def _failure_of(task: Callable[[], object]) -> Exception | None:
    try:
        task()
    except Exception as error:
        error.add_note("In a helper process:\n" + "".join(traceback.format_tb(error.__traceback__)))
        return error
    return None


def _exit_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)
