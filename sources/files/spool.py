"""Records that wait in temporary files. The files have no names, so nothing is left of them however a process ends."""

import os
import tempfile
from multiprocessing import reduction
from typing import IO, Any

from wastewatch.schemas.errors import WastewatchError

_BYTES_IN_MEMORY = 2**19
_LENGTH_BYTES = 4


class Spool:
    """Each process writes a file of its own, and reads those of all. Methods raise WastewatchError.

    Another process gets it as an argument when it is started, and sets `process` to its number.
    """

    def __init__(self, other_processes: int = 0) -> None:
        self.process = 0
        self._size = 0
        self._files: list[IO[bytes]]
        try:
            if other_processes:
                self._files = [tempfile.TemporaryFile(buffering=0) for _ in range(other_processes + 1)]  # noqa: SIM115
            else:
                self._files = [tempfile.SpooledTemporaryFile(_BYTES_IN_MEMORY, buffering=0)]  # noqa: SIM115
        except OSError as error:
            raise no_room(error) from None

    def put(self, record: bytes) -> int:
        """Returns its place."""
        file, start = self._files[self.process], self._size
        rest = len(record).to_bytes(_LENGTH_BYTES) + record
        try:
            if len(self._files) == 1:
                file.seek(start)
            while rest:
                rest = rest[file.write(rest) :]
        except OSError as error:
            raise no_room(error) from None
        self._size += _LENGTH_BYTES + len(record)
        return start * len(self._files) + self.process

    def get(self, place: int) -> bytes:
        start, process = divmod(place, len(self._files))
        file = self._files[process]
        if len(self._files) == 1:
            file.seek(start)
            return file.read(int.from_bytes(file.read(_LENGTH_BYTES)))
        # Processes share a file's position, so only its writer may move that.
        length = int.from_bytes(os.pread(file.fileno(), _LENGTH_BYTES, start))
        return os.pread(file.fileno(), length, start + _LENGTH_BYTES)

    def close(self) -> None:
        for file in self._files:
            file.close()

    def __getstate__(self) -> list[Any]:
        return [reduction.DupFd(file.fileno()) for file in self._files]

    def __setstate__(self, descriptors: list[Any]) -> None:
        self.process = self._size = 0
        self._files = [os.fdopen(each.detach(), "r+b", buffering=0) for each in descriptors]


def no_room(error: Exception) -> WastewatchError:
    return WastewatchError(f"cannot use a temporary file (check TMPDIR): {error}")
