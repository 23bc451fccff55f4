"""Running a process, and reading its CPU time and memory from /proc."""

import os
import resource
import subprocess
import sys
import time
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import NamedTuple

from confluent_kafka import Producer

from wastewatch.runtime.kafka.offsets import GroupOffsets
from wastewatch.schemas.codec import encode_event
from wastewatch.schemas.event import Event
from wastewatch.schemas.topics import execution_key
from wastewatch.settings import Settings

WORKER = ("wastewatch", "worker", "--quiet")
Encoded = tuple[bytes, bytes]


class Finished(NamedTuple):
    output: bytes
    seconds: float
    cpu_seconds: float
    peak_bytes: int
    """Of all its processes together, with the pages that they share counted once."""


def _command(words: Iterable[object]) -> list[str]:
    return [sys.executable, "-m", *map(str, words)]


def _memory(pid: int, field: str) -> int:
    lines = Path(f"/proc/{pid}/status").read_text().splitlines()
    return next((int(line.split()[1]) * 1024 for line in lines if line.startswith(field)), 0)


def _memory_of_tree(pid: int) -> int:
    """The summed proportional set size of the process and its descendants."""
    try:
        lines = Path(f"/proc/{pid}/smaps_rollup").read_text().splitlines()
        children = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
    except (FileNotFoundError, ProcessLookupError):
        return 0
    own = sum(int(line.split()[1]) * 1024 for line in lines if line.startswith("Pss:"))
    return own + sum(map(_memory_of_tree, map(int, children)))


def _children_cpu_seconds() -> float:
    used = resource.getrusage(resource.RUSAGE_CHILDREN)
    return used.ru_utime + used.ru_stime


def run(*words: object, release: dict[str, str] | None = None, quiet: bool = False) -> Finished:
    """Runs `python -m` with the words. `release` holds the environment variables of another release's code.

    Its CPU time includes that of the processes which it has waited for.
    """
    # An installed package has its bytecode, so no side is charged for compiling after its first run.
    environment = os.environ | {"PYTHONDONTWRITEBYTECODE": ""} | (release or {})
    started, cpu_before, peak = time.perf_counter(), _children_cpu_seconds(), 0
    errors = subprocess.DEVNULL if quiet else None
    with subprocess.Popen(_command(words), stdout=subprocess.PIPE, stderr=errors, env=environment) as process:
        while process.returncode is None:
            peak = max(peak, _memory_of_tree(process.pid))
            try:
                output = process.communicate(timeout=0.1)[0]
            except subprocess.TimeoutExpired:
                continue
    if process.returncode:
        raise SystemExit(f"{' '.join(_command(words))} ended with status {process.returncode}")
    return Finished(output, time.perf_counter() - started, _children_cpu_seconds() - cpu_before, peak)


def encoded(events: Iterable[Event]) -> Iterator[Encoded]:
    return ((execution_key(event.project, event.execution_id), encode_event(event)) for event in events)


class Consuming:
    """A running service that reads the calls topic."""

    def __init__(self, process: "subprocess.Popen[bytes]", settings: Settings, offsets: GroupOffsets) -> None:
        self._process, self._topic, self._offsets = process, settings.topics.calls, offsets
        self._producer = Producer(settings.producer_config())

    def feed(self, messages: Iterable[Encoded]) -> float:
        """Sends them, waits until they are committed, and returns the CPU seconds that the service used meanwhile."""
        before = self._cpu_seconds()
        for count, (key, value) in enumerate(messages, 1):
            self._producer.produce(self._topic, value, key)
            if count % 20_000 == 0:
                self._producer.flush()
        self._producer.flush()
        while self._offsets.lag(self._topic):
            if self._process.poll() is not None:
                raise SystemExit(f"the service ended with status {self._process.returncode}")
            time.sleep(0.2)
        return self._cpu_seconds() - before

    def memory(self, *, peak: bool = False) -> int:
        return _memory(self._process.pid, "VmHWM" if peak else "VmRSS")

    def _cpu_seconds(self) -> float:
        fields = Path(f"/proc/{self._process.pid}/stat").read_text().rpartition(")")[2].split()
        return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


@contextmanager
def consuming(
    settings: Settings, group: str, *words: str, release: dict[str, str] | None = None
) -> Iterator[Consuming]:
    """`release` holds the environment variables of another release's code."""
    environment = {key: value for key, value in os.environ.items() if not key.startswith("WASTEWATCH_")}
    environment |= release or {}
    environment |= {f"WASTEWATCH_{k.upper()}": str(getattr(settings, k)) for k in ("kafka", "topic_prefix", "data_dir")}
    with (
        subprocess.Popen(_command(words), env=environment, stderr=subprocess.DEVNULL) as process,
        closing(GroupOffsets(settings, group)) as offsets,
    ):
        try:
            yield Consuming(process, settings, offsets)
        finally:
            process.kill()
