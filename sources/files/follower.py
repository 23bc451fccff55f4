"""Reading files again and again as they grow, for what is new in them."""

import glob
import os
import re
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import IO, cast

from cachetools import LRUCache

from wastewatch.schemas.event import Event
from wastewatch.schemas.hashes import digest
from wastewatch.sources.files.call_log import numbered_lines
from wastewatch.sources.files.checkpoints import Position
from wastewatch.sources.files.collation import Collation
from wastewatch.sources.files.documents import is_packed, opens_document, unpacked
from wastewatch.sources.files.file_format import LONGEST_REPLY_SECONDS, Source
from wastewatch.sources.files.folders import candidates, is_log
from wastewatch.sources.files.reader import FileReader
from wastewatch.sources.json_values import parse_if_json
from wastewatch.sources.notices import Notice, Notify, Rejected
from wastewatch.sources.settings import CaptureSettings

QUIET_SECONDS = 2
"""Lines that are written together are all there after this long."""
_OPEN_TRANSCRIPTS = 64
_MARK_BYTES = 4096


class Follower:
    """Its place in each file is in the collation's checkpoints, to be committed once a round's events are safe.

    A transcript's reader stays in memory while the file grows. Without it, the file is read from its start, and the
    checkpoints tell which calls are new. After an error, or a round that was not committed, make a new follower.
    """

    def __init__(self, paths: Sequence[Path], settings: CaptureSettings, collation: Collation, notify: Notify) -> None:
        self._paths = paths
        self._settings = settings
        self._collation = collation
        self._notify = notify
        self._transcripts = LRUCache[str, tuple[FileReader, Position]](_OPEN_TRANSCRIPTS)
        self._unreadable: set[Path] = set()

    def round(self) -> Iterator[Event | Rejected]:
        """What is new and can no longer change, in order. Raises WastewatchError."""
        for named in self._paths:
            for path in candidates(named) if named.is_dir() else [*self._rotated(named), named]:
                try:
                    for item in self._look_at(path, is_named=path is named):
                        if isinstance(item, Rejected):
                            yield item
                        else:
                            self._collation.add_event(item)
                except FileNotFoundError:
                    continue  # It is being rotated or archived.
                except OSError as error:
                    if path not in self._unreadable:
                        self._notify(Notice(str(path), None, f"cannot be read for now: {error.strerror}"))
                    self._unreadable.add(path)
        yield from self._collation.drain(self._notify)

    def _rotated(self, path: Path) -> Iterator[Path]:
        """What the file was renamed to, such as `calls.jsonl.1`. Its last lines may have come after the last round."""
        name = re.compile(rf"{re.escape(path.stem)}({re.escape(path.suffix)})?[._-]\d.*")
        for each in sorted(path.parent.glob(f"{glob.escape(path.stem)}*")):
            with suppress(OSError):
                if name.fullmatch(each.name) and self._collation.checkpoints.position(_key(each.stat())).stamp:
                    yield each

    def _look_at(self, path: Path, *, is_named: bool) -> Iterator[Event | Rejected]:
        checkpoints, status = self._collation.checkpoints, path.stat()
        if checkpoints.position(_key(status)).stamp == _stamp(status, time.time() - status.st_mtime):
            return
        with path.open("rb") as file:
            status = os.fstat(file.fileno())
            key, quiet = _key(status), time.time() - status.st_mtime
            new_reader = FileReader(Source(str(path), self._settings, self._collation))
            reader, start = self._transcripts.pop(key, (new_reader, checkpoints.position(key)))
            # What is compressed, or has one document on many lines, cannot be taken up in the middle.
            is_whole = is_packed(first := file.readline(_MARK_BYTES)) or opens_document(first)
            if start.mark != _mark(file, start.offset) or (is_whole and start.offset != status.st_size):
                reader, start = new_reader, Position()
            end = start
            if (start.offset or is_named or is_log(path)) and not (is_whole and quiet < QUIET_SECONDS):
                file.seek(start.offset)
                lines = _EndedLines(file)
                stream = unpacked(file) if is_whole else cast(IO[bytes], lines)
                yield from reader.read(numbered_lines(stream, str(path), start.line + 1))
                offset = file.tell()
                end = Position("", offset, start.line + lines.count, _mark(file, offset))
            if quiet >= LONGEST_REPLY_SECONDS:
                if end.offset:
                    yield from reader.read(numbered_lines(file, str(path), end.line + 1))
                reader.finish(self._notify)
            elif reader.is_transcript:
                self._keep(key, reader, end, is_quiet=quiet >= QUIET_SECONDS)
        checkpoints.move(key, (Position() if reader.is_transcript else end)._replace(stamp=_stamp(status, quiet)))

    def _keep(self, key: str, reader: FileReader, position: Position, *, is_quiet: bool) -> None:
        if is_quiet:
            reader.flush()
        self._transcripts[key] = reader, position


class _EndedLines:
    """A file that ends before a line that is still being written."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file = file
        self.count = 0

    def readline(self, limit: int) -> bytes:
        line = self._file.readline(limit)
        if line.endswith(b"\n"):
            self.count += 1
        elif len(line) < limit and not isinstance(parse_if_json(line.decode("utf-8-sig", "replace")), dict | list):
            self._file.seek(-len(line), os.SEEK_CUR)
            return b""
        return line


def _key(status: os.stat_result) -> str:
    """It stays the same when the file is renamed."""
    return f"{status.st_dev}:{status.st_ino}"


def _stamp(status: os.stat_result, quiet: float) -> str:
    return f"{status.st_size}:{status.st_mtime_ns}:{(quiet >= QUIET_SECONDS) + (quiet >= LONGEST_REPLY_SECONDS)}"


def _mark(file: IO[bytes], offset: int) -> str:
    """Leaves the file at the offset, if it is that long."""
    start = file.seek(max(offset - _MARK_BYTES, 0))
    return digest(file.read(offset - start)) if offset else ""
