"""Reading files and judging their executions, on all cores where there is enough to do. The outcome is the same."""

import gc
import importlib
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future
from contextlib import ExitStack, closing
from functools import partial
from itertools import islice
from pathlib import Path
from typing import TypeVar

from wastewatch.pricing.pricer import Pricer
from wastewatch.schemas.event import Event
from wastewatch.services.file_reading import FileReading, Progress
from wastewatch.services.judging import Judged, judge
from wastewatch.services.process_pool import Output, ProcessPool, usable_cores
from wastewatch.settings import Settings
from wastewatch.sources.files.collation import Collation
from wastewatch.sources.files.event_order import unspooled
from wastewatch.sources.files.parts import size_of
from wastewatch.sources.files.spool import Spool
from wastewatch.sources.notices import Notice, Rejected
from wastewatch.sources.settings import CaptureSettings, CaptureWithoutResults
from wastewatch.streams.engine.engine import Engine

T = TypeVar("T")

BYTES_PER_PROCESS = 8 * 2**20
_MOST_PROCESSES = 16
_PACKED_SUFFIXES, _PACKING = (".gz", ".zst"), 8
_OBJECTS_PER_COLLECTION = 50_000
_SORTED_EXECUTIONS = 2000
_BATCH_EVENTS = 1500
_WAITING_BATCHES = 4

Summarize = Callable[[Iterable[Judged], Pricer], Iterable[T]]
"""A function at the top of a module, which may run in another process. Each call gets whole executions."""
_Batch = list[Sequence[int]]
_Items = Iterator[Event | Rejected]


class _Judge:
    """What each process has."""

    def __init__(self, settings: Settings, spool: Spool) -> None:
        self._settings, self.spool, self.engine = settings, spool, Engine(settings)
        # Reading and judging make almost no cycles, so the collector would search the same objects in vain.
        gc.freeze()
        gc.set_threshold(_OBJECTS_PER_COLLECTION)

    def __reduce__(self) -> tuple[object, ...]:
        return _Judge, (self._settings, self.spool)

    def run(self, summarize: Summarize[T], batch: _Batch, advance: Callable[[int], object]) -> Iterable[T]:
        def counted(judged: Judged) -> Judged:
            advance(len(judged.events))
            return judged

        load = partial(unspooled, spool=self.spool)
        return summarize(map(counted, judge((map(load, places) for places in batch), self.engine)), self.engine.pricer)


class FileRun:
    """Make it while this process has no other thread, and close it. Methods raise WastewatchError."""

    def __init__(
        self, files: Sequence[Path], settings: Settings, progress: Progress, watch: Callable[[_Items], _Items]
    ) -> None:
        """Other processes start to read at once. The rejections pass through `watch` as they come."""
        self.rejected: list[Rejected] = []
        self.notices: list[Notice] = []
        self.progress, self._watch = progress, watch
        count = _processes_for(files)
        with ExitStack() as stack:
            spool = stack.enter_context(closing(Spool(count)))
            self._judge, self._pool = _Judge(settings, spool), None
            self.pricer = self._judge.engine.pricer
            if count:
                # The rules would import it in each process.
                importlib.import_module("numpy")
                self._pool = stack.enter_context(closing(ProcessPool(count, spool, self._judge, progress.advance)))
            self._collation = stack.enter_context(closing(Collation(spool=spool)))
            capture = _capture(settings)
            self._reading = FileReading(files, capture, self._collation, self.notices.append, progress, self._pool)
            self.close = stack.pop_all().close

    def judge(self, summarize: Summarize[T]) -> Iterator[T]:
        """Reads to the end, and gives what `summarize` makes of the executions. Call it once."""
        self.rejected += [item for item in self._watch(self._reading.read()) if isinstance(item, Rejected)]
        self.progress.begin("Judging", self._collation.size)
        waiting = deque[Future[Iterator[T]]]()
        for batch in _batches(self._reading.executions()):
            if not self._pool:
                yield from self._judge.run(summarize, batch, self.progress.advance)
                continue
            waiting.append(self._pool.submit(partial(_judge_batch, summarize, batch)))
            if len(waiting) > _WAITING_BATCHES * self._pool.count:
                yield from waiting.popleft().result()
        while waiting:
            yield from waiting.popleft().result()


def _judge_batch(summarize: Summarize[T], batch: _Batch, context: _Judge, output: Output[T]) -> None:
    for item in context.run(summarize, batch, output.advance):
        output.give(item)


def _processes_for(files: Sequence[Path]) -> int:
    """0 leaves it all to this one."""
    size = sum((size_of(path) or 0) * (_PACKING if path.suffix in _PACKED_SUFFIXES else 1) for path in files)
    count = min(usable_cores(), size // BYTES_PER_PROCESS, _MOST_PROCESSES)
    return count if count > 1 else 0


def _capture(settings: Settings) -> CaptureSettings:
    keeps = any(settings.rules_for(project).excerpts.keep for project in ("", *settings.special_projects))
    values = {name: getattr(settings, name) for name in CaptureSettings.model_fields}
    return (CaptureSettings if keeps else CaptureWithoutResults)(**values)


def _batches(executions: Iterator[Sequence[int]]) -> Iterator[_Batch]:
    """The longest come first, so that processes finish together, and those of a batch can take turns to the end."""
    while longest_last := sorted(islice(executions, _SORTED_EXECUTIONS), key=len):
        while longest_last:
            batch, events = [], 0
            while longest_last and events < _BATCH_EVENTS:
                batch.append(longest_last.pop())
                events += len(batch[-1])
            yield batch
