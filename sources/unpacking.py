"""The bytes of a file that may be compressed with gzip or Zstandard."""

import gzip
import io
from typing import IO, Any, cast

import zstandard

_BUFFER_BYTES = 2**18
_GZIP, _ZSTANDARD = b"\x1f", zstandard.FRAME_HEADER[:2]


def is_packed(start: bytes) -> bool:
    return start.startswith((_GZIP, _ZSTANDARD))


def unpacked(stream: IO[bytes]) -> IO[bytes]:
    """It never seeks, and never closes the stream. Reading raises OSError, EOFError or zlib.error on damaged data."""
    buffered = io.BufferedReader(_Borrowed(stream), _BUFFER_BYTES)
    start = buffered.peek(2)
    if start.startswith(_GZIP):
        content = cast(IO[bytes], gzip.GzipFile(fileobj=buffered))
    elif start.startswith(_ZSTANDARD):
        content = zstandard.ZstdDecompressor().stream_reader(buffered, read_across_frames=True)
    else:
        return buffered
    return io.BufferedReader(_Borrowed(content), _BUFFER_BYTES)


class _Borrowed(io.RawIOBase):
    """Lends a stream to a buffer that must neither close it nor wait for more than has arrived."""

    def __init__(self, stream: IO[bytes]) -> None:
        self._stream: Any = stream

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        try:
            if hasattr(self._stream, "readinto1"):
                return int(self._stream.readinto1(buffer))
            data = getattr(self._stream, "read1", self._stream.read)(len(buffer))
        except zstandard.ZstdError as error:
            raise OSError(str(error)) from None
        buffer[: len(data)] = data
        return len(data)
