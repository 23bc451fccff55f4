"""Watching the worker's and the sink's memory and descriptors, and the changelog's size, through a long run."""

import time
from collections import defaultdict
from contextlib import contextmanager, suppress
from pathlib import Path
from statistics import median
from typing import NamedTuple

from tests.support.processes import in_background

SAMPLE_SECONDS = 2
MOST_MEMORY_GROWTH = 0.2
MOST_NEW_DESCRIPTORS = 10
LEAST_SHARE_OF_RUN = 0.25


class Sample(NamedTuple):
    at: float
    megabytes: float
    descriptors: int


class Growth(NamedTuple):
    """Of the longest life of one process. The first quarter is for warming up, so the second is what counts."""

    name: str
    samples: list
    run_seconds: float

    @property
    def problems(self):
        memory, descriptors = self._medians("megabytes"), self._medians("descriptors")
        found = {
            "it lived too briefly to tell": self._seconds < LEAST_SHARE_OF_RUN * self.run_seconds,
            "its memory grows": memory[3] > memory[1] * (1 + MOST_MEMORY_GROWTH),
            "its descriptors grow": descriptors[3] > descriptors[1] + MOST_NEW_DESCRIPTORS,
        }
        return [words for words, holds in found.items() if holds]

    @property
    def subject(self):
        return f"growth of the {self.name}"

    def __str__(self):
        memory, descriptors = (
            ", ".join(f"{value:.0f}" for value in self._medians(field)) for field in ("megabytes", "descriptors")
        )
        return (
            f"{'FAIL' if self.problems else 'ok':4}  The {self.name}'s longest life, {self._seconds:.0f} s, by "
            f"quarters: {memory} MB resident; {descriptors} descriptors"
        ) + "".join(f"\n{'':16}{problem}" for problem in self.problems)

    @property
    def _seconds(self):
        return self.samples[-1].at - self.samples[0].at

    def _medians(self, field):
        return [median(getattr(sample, field) for sample in part) for part in parts(self.samples, 4)]


def parts(samples, count):
    bounds = [len(samples) * number // count for number in range(count + 1)]
    return [samples[bounds[number] : bounds[number + 1]] or samples for number in range(count)]


def sample(pid):
    """Raises OSError if the process has ended."""
    lines = Path(f"/proc/{pid}/status").read_text().splitlines()
    if not (resident := [line for line in lines if line.startswith("VmRSS")]):
        raise ProcessLookupError(pid)
    return Sample(time.monotonic(), int(resident[0].split()[1]) / 1024, len(list(Path(f"/proc/{pid}/fd").iterdir())))


class GrowthWatch:
    def __init__(self, processes, changelog_bytes):
        self._processes, self._changelog_bytes = processes, changelog_bytes
        self._lives = {process.name: defaultdict(list) for process in processes}
        self._sizes, self._seconds = [], 0

    @contextmanager
    def watching(self):
        started = time.monotonic()

        def watch(stop):
            while not stop.wait(SAMPLE_SECONDS):
                for process in self._processes:
                    if pid := process.pid:
                        with suppress(OSError):
                            self._lives[process.name][pid].append(sample(pid))
                with suppress(FileNotFoundError):
                    self._sizes.append(self._changelog_bytes())

        try:
            with in_background(watch):
                yield
        finally:
            self._seconds = time.monotonic() - started

    def growths(self):
        return [Growth(name, max(lives.values(), key=len), self._seconds) for name, lives in self._lives.items()]

    def changelog(self):
        ends = ", ".join(f"{part[-1] / 1e6:.1f}" for part in parts(self._sizes, 10))
        return f"The changelog on disk after each tenth of the run: {ends} MB, and at most {max(self._sizes) / 1e6:.1f}"
