"""Reading a pipe that may never end, such as the output of `tail -f`."""

import io
import os
import select
import stat
import time
from collections.abc import Iterator
from typing import IO, cast

from wastewatch.schemas.event import Event
from wastewatch.sources.files.call_log import numbered_lines
from wastewatch.sources.files.documents import is_packed, unpacked
from wastewatch.sources.files.file_format import Source
from wastewatch.sources.files.reader import FileReader
from wastewatch.sources.notices import Notify, Rejected

PATIENCE_SECONDS = 5.0


def is_pipe(stream: IO[bytes]) -> bool:
    try:
        mode = os.fstat(stream.fileno()).st_mode
    except io.UnsupportedOperation:
        return False
    return os.name == "posix" and not stat.S_ISREG(mode)


def read_pipe(stream: IO[bytes], source: Source, notify: Notify) -> Iterator[Event | Rejected | None]:
    """Like `read_file`, with a None each time that the writer has kept it waiting for `PATIENCE_SECONDS` in all."""
    reader, pipe = FileReader(source), _Pausing(stream)
    content, line = unpacked(cast(IO[bytes], pipe)), 1
    while True:
        yield from reader.read(numbered_lines(content, source.name, line))
        if not pipe.has_paused:
            break
        reader.flush()
        line = pipe.lines + 1
        yield None
    reader.finish(notify)


class _Pausing:
    """A pause reads as the end of the stream. It comes only after a line that is a whole JSON object."""

    def __init__(self, stream: IO[bytes]) -> None:
        self._descriptor = stream.fileno()
        self._waited = 0.0
        self._is_packed: bool | None = None
        self._line = b""
        """The first byte and the last bytes of the latest line."""
        self.lines = 0
        self.has_paused = False

    def read(self, size: int) -> bytes:
        is_whole = self._line.startswith(b"{") and self._line.endswith((b"}\n", b"}\r\n"))
        self.has_paused = is_whole and not self._is_packed and not self._wait()
        if self.has_paused:
            self._waited, self._line = 0.0, b""
            return b""
        data = os.read(self._descriptor, size)
        if self._is_packed is None:
            self._is_packed = is_packed(data)
        self.lines += data.count(b"\n")
        text = self._line + data
        line = text[text.rfind(b"\n", 0, -1) + 1 :]
        self._line = line[:1] + line[1:][-3:]
        return data

    def _wait(self) -> bool:
        """Whether more has come in time."""
        start = time.monotonic()
        ready, _, _ = select.select([self._descriptor], [], [], max(PATIENCE_SECONDS - self._waited, 0))
        self._waited += time.monotonic() - start
        return bool(ready)
