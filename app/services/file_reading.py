"""Reading many files into one collation, alone or with a pool of processes. The outcome is the same either way."""

import sys
from collections import deque
from collections.abc import Generator, Iterator, Sequence
from concurrent.futures import Future
from contextlib import nullcontext
from functools import partial
from pathlib import Path
from typing import IO, Any, Protocol

from wastewatch.schemas.event import Event
from wastewatch.services.process_pool import Output, ProcessPool
from wastewatch.sources.files.collation import Collation, Unfetched
from wastewatch.sources.files.event_order import unspooled
from wastewatch.sources.files.file_format import ScopeError, Source
from wastewatch.sources.files.folders import unreadable
from wastewatch.sources.files.parts import Chunk, Part, parts_of, read_part, read_rest, size_of
from wastewatch.sources.files.pipes import is_pipe, read_pipe
from wastewatch.sources.files.spool import Spool
from wastewatch.sources.notices import Notify, Rejected
from wastewatch.sources.settings import CaptureSettings

_Started = list[tuple[Part, Future[Iterator[Chunk]]]]


class Progress(Protocol):
    def begin(self, stage: str, total: int | None) -> None: ...

    def advance(self, amount: int) -> None: ...


class HasSpool(Protocol):
    @property
    def spool(self) -> Spool: ...


class FileReading:
    """`-` is standard input. Methods raise WastewatchError."""

    def __init__(
        self,
        files: Sequence[Path],
        settings: CaptureSettings,
        collation: Collation,
        notify: Notify,
        progress: Progress,
        pool: ProcessPool[Any] | None = None,
    ) -> None:
        """The pool starts to read at once. Its context has the collation's spool."""
        self._settings, self._collation, self._notify, self._progress = settings, collation, notify, progress
        self._unfetched = Unfetched()
        sizes = list(map(size_of, files))
        progress.begin("Reading", None if None in sizes else sum(filter(None, sizes)))
        self._files = deque[tuple[Path, _Started]]()
        for path, size in zip(files, sizes, strict=True):
            parts = parts_of(path, pool.count) if pool and size else []
            self._files.append((path, [(each, pool.submit(partial(_read, each, settings))) for each in parts if pool]))

    def items(self) -> Iterator[Event | Rejected]:
        """The rejections, and then each event once. A slow pipe's events come as `read_pipe` pauses."""
        yield from self.read()
        yield from self._drain("")
        self._finish()

    def read(self) -> Iterator[Event | Rejected]:
        """The first half of `items`. It gives events only where checkpoints last."""
        while self._files:
            path, started = self._files.popleft()
            if rest := (yield from self._take_parts(started)):
                yield from self._read_here(path, *rest)

    def executions(self) -> Iterator[Sequence[int]]:
        """The second half of `items`, as the places of each execution's events in the spool."""
        for places in self._collation.drain_places(self._notify):
            for place in places if self._unfetched else ():
                if (event := unspooled(place, self._collation.spool)).is_call:
                    self._unfetched.see("", event)
            yield places
        self._finish()

    def _take_parts(self, started: _Started) -> Generator[Rejected, None, tuple[int, int] | None]:
        """Returns the byte and the line from which the file is left to this process, if any of it is."""
        line = 1
        for part, reading in started:
            try:
                chunks = reading.result()
            except ScopeError:
                for _, later in started:
                    later.cancel()
                return part.start, line
            for chunk in chunks:
                self._take(chunk)
                for rejected in chunk.rejected:
                    rejected.line += line - 1
                    yield rejected
                line += chunk.lines
        return None if started else (0, line)

    def _take(self, chunk: Chunk) -> None:
        self._collation.add_spooled(chunk.events, chunk.copies)
        for place, *_ in chunk.events if self._unfetched else ():
            self._unfetched.see("", unspooled(place, self._collation.spool))
        for notice in chunk.notices:
            self._notify(notice)

    def _read_here(self, path: Path, start: int, line: int) -> Iterator[Event | Rejected]:
        name = str(path)
        try:
            opened = nullcontext(sys.stdin.buffer) if name == "-" else path.open("rb")
        except OSError as error:
            raise unreadable(path, error) from None
        with opened as file:
            for item in self._items_of(file, name, start, line):
                if item is None:
                    yield from self._drain(name)
                elif isinstance(item, Rejected):
                    yield item
                else:
                    self._unfetched.see(name, item)
                    self._collation.add_event(item)

    def _items_of(self, file: IO[bytes], name: str, start: int, line: int) -> Iterator[Event | Rejected | None]:
        source = Source(name, self._settings, self._collation, is_read_again=self._collation.checkpoints.lasts)
        if source.is_read_again and is_pipe(file):
            return read_pipe(file, source, self._notify)
        return read_rest(file, source, self._notify, self._progress.advance, start, line)

    def _drain(self, name: str) -> Iterator[Event]:
        for event in self._collation.drain(self._notify):
            if event.is_call:
                self._unfetched.see(name, event)
            yield event

    def _finish(self) -> None:
        for notice in self._unfetched.notices():
            self._notify(notice)


def _read(part: Part, settings: CaptureSettings, context: HasSpool, output: Output[Chunk]) -> None:
    read_part(part, settings, context.spool, output.give, output.advance)
