"""A call log on disk, for `wastewatch scan`."""

import fcntl
import gzip
import os
from pathlib import Path

from wastewatch.schemas.event import Event
from wastewatch.sources.emitter.destinations.contract import EncodedEvent, SendResult, as_line


class FileDestination:
    """Several processes can append to one file. It is opened for each batch, so it can be rotated."""

    def __init__(self, path: Path) -> None:
        self.name = str(path)
        self._path = path

    def pack(self, event: Event) -> EncodedEvent:
        return as_line(event)

    def send(self, events: list[EncodedEvent]) -> SendResult:
        data = b"".join(encoded.value for encoded in events)
        rest = memoryview(gzip.compress(data, 1) if self._path.suffix == ".gz" else data)
        self._path.parent.mkdir(parents=True, exist_ok=True)
        descriptor = os.open(self._path, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o600)
        try:
            # Unlike flock, this lock does not pass to a child that is forked meanwhile.
            fcntl.lockf(descriptor, fcntl.LOCK_EX)
            size = os.fstat(descriptor).st_size
            try:
                while rest:
                    rest = rest[os.write(descriptor, rest) :]
            except OSError:
                # Half a line, left by a full disk, would spoil the next one too.
                os.ftruncate(descriptor, size)
                raise
        finally:
            os.close(descriptor)
        return SendResult()

    def close(self) -> None:
        pass
