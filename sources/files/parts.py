"""Reading files in parts, which several processes can do at once.

A part is a whole file, or some lines of a large one. Where a part cannot be understood alone, the process that has the
collation reads the rest of that file itself. So the events are those that one process would have read.
"""

import io
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import IO, Any, NamedTuple, cast

import msgspec

from wastewatch.schemas.event import Event
from wastewatch.sources.files.call_log import MAX_LINE_BYTES, numbered_lines
from wastewatch.sources.files.collation import Collation
from wastewatch.sources.files.documents import Numbered, is_packed, opens_document, unpacked
from wastewatch.sources.files.event_order import Facts
from wastewatch.sources.files.file_format import Scope, ScopeError, Source
from wastewatch.sources.files.formats import format_of
from wastewatch.sources.files.reader import FileReader, Parsed, parsed
from wastewatch.sources.files.spool import Spool
from wastewatch.sources.notices import Notice, Notify, Rejected
from wastewatch.sources.providers import background
from wastewatch.sources.settings import CaptureSettings

SMALLEST_PART_BYTES = 4 * 2**20
_BUFFER_BYTES = 2**18
_CHUNK_ITEMS = 256
_SECOND_LINE = 2
"""Only a file's first line can say that it is UTF-16."""

Advance = Callable[[int], object]
"""Hears how many more bytes have been read."""


class Part(NamedTuple):
    path: Path
    start: int = 0
    end: int | None = None
    """None is the end of the file."""


class Chunk(msgspec.Struct):
    """What was read from a stretch of a part. Lines count from the part's start."""

    events: list[Facts] = []
    copies: list[Facts] = []
    rejected: list[Rejected] = []
    notices: list[Notice] = []
    lines: int = 0
    """In the part's last chunk, how many lines the part has."""


def size_of(path: Path) -> int | None:
    """None for what has no size, or is not the same file in another process."""
    is_own = str(path) == "-" or path.absolute().is_relative_to("/dev/fd") or path.absolute() == Path("/dev/stdin")
    return None if is_own or not path.is_file() else path.stat().st_size


def parts_of(path: Path, processes: int) -> list[Part]:
    """They get smaller towards the end, so that the processes finish together."""
    starts, size = [0], size_of(path) or 0
    try:
        if size >= 2 * SMALLEST_PART_BYTES:
            with path.open("rb") as file:
                while (rest := size - starts[-1]) >= 2 * SMALLEST_PART_BYTES and (starts[-1] or _has_lines(file)):
                    file.seek(starts[-1] + max(rest // (2 * processes), SMALLEST_PART_BYTES))
                    if not file.readline(MAX_LINE_BYTES).endswith(b"\n"):
                        break
                    starts.append(file.tell())
    except OSError:
        return [Part(path)]
    return [Part(path, start, end) for start, end in zip(starts, [*starts[1:], None], strict=True)]


def _has_lines(file: IO[bytes]) -> bool:
    """Whether it starts with a line that can be understood alone."""
    line = file.readline(MAX_LINE_BYTES)
    first = None if is_packed(line) else next(parsed([(1, line)], ""), None)
    found = format_of(first.document) if isinstance(first, Parsed) else None
    return found is not None and found.scope is Scope.DOCUMENT


def read_rest(
    file: IO[bytes], source: Source, notify: Notify, advance: Advance, start: int = 0, line: int = 1
) -> Iterator[Event | Rejected]:
    """Like `read_file`, from the start of a part, which has that line number, to the end of the file."""
    reader = FileReader(source, from_start=not start)
    yield from reader.read(numbered_lines(_content(file, start, None, advance), source.name, line))
    reader.finish(notify)


def read_part(
    part: Part, settings: CaptureSettings, spool: Spool, give: Callable[[Chunk], object], advance: Advance
) -> None:
    """Gives what it reads, chunk by chunk. Raises ScopeError, and then none of the chunks counts.

    Call it in a process that reads nothing but parts.
    """
    is_whole, name = part == Part(part.path), str(part.path)
    first_line = _SECOND_LINE if part.start else 1
    chunks = _Chunks(spool, give)
    scope = Scope.FILE if is_whole else Scope.DOCUMENT
    reader = FileReader(Source(name, settings, chunks), scope, from_start=not part.start)

    def lines(file: IO[bytes]) -> Iterator[Numbered]:
        following = yield from numbered_lines(_content(file, part.start, part.end, advance), name, first_line)
        chunks.lines = following - first_line

    background.forget()
    try:
        file = part.path.open("rb")
    except OSError:
        raise ScopeError from None
    with file:
        for item in reader.read(lines(file) if is_whole else map(_whole_document, lines(file))):
            if isinstance(item, Rejected):
                item.line -= first_line - 1
                chunks.reject(item)
            else:
                chunks.add_event(item)
    notices: list[Notice] = []
    reader.finish(notices.append)
    chunks.finish(notices)


def _whole_document(line: Numbered) -> Numbered:
    if isinstance(line, tuple) and opens_document(line[1]):
        raise ScopeError
    return line


class _Chunks(Collation):
    """Stands in for the collation of another process."""

    def __init__(self, spool: Spool, give: Callable[[Chunk], object]) -> None:
        super().__init__(spool=spool)
        self.lines = 0
        self._give, self._chunk = give, Chunk()

    def add_spooled(self, events: Sequence[Facts], copies: Sequence[Facts]) -> None:
        self._chunk.events += events
        self._chunk.copies += copies
        self._give_if_full()

    def reject(self, rejected: Rejected) -> None:
        self._chunk.rejected.append(rejected)
        self._give_if_full()

    def finish(self, notices: list[Notice]) -> None:
        self._chunk.notices, self._chunk.lines = notices, self.lines
        self._give_chunk()

    def _keep_background(self, row: Sequence[object], settings: CaptureSettings) -> None:
        raise ScopeError

    def _give_if_full(self) -> None:
        if len(self._chunk.events) + len(self._chunk.copies) + len(self._chunk.rejected) >= _CHUNK_ITEMS:
            self._give_chunk()

    def _give_chunk(self) -> None:
        # The fetch of a background response is read by the request that started it.
        if background.forget():
            raise ScopeError
        self._give(self._chunk)
        self._chunk = Chunk()


def _content(file: IO[bytes], start: int, end: int | None, advance: Advance) -> IO[bytes]:
    stretch = _Stretch(file, None if end is None else end - start, advance)
    if not start:
        return unpacked(cast(IO[bytes], stretch))
    file.seek(start)
    return io.BufferedReader(stretch, _BUFFER_BYTES)


class _Stretch(io.RawIOBase):
    """The next bytes of a file, or all the rest. It does not wait for more than has arrived."""

    def __init__(self, file: Any, size: int | None, advance: Advance) -> None:
        self._file, self._left, self._advance = file, size, advance

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        count: int = self._file.readinto1(memoryview(buffer)[: self._left])
        self._left = self._left and self._left - count
        self._advance(count)
        return count

    readinto1 = readinto
