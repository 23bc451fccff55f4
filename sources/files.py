"""Reading a file of calls, whichever form it has."""

import gzip
import io
import re
from collections.abc import Iterator
from functools import partial
from typing import IO, Any, cast

from wastewatch.schemas.errors import InvalidEventError
from wastewatch.schemas.event import Event
from wastewatch.sources.call_log import Rejected, numbered_lines, read_record
from wastewatch.sources.history import parse_line
from wastewatch.sources.json_documents import Numbered, documents
from wastewatch.sources.json_text import canonical
from wastewatch.sources.loose import Json, obj
from wastewatch.sources.notices import Notice, Notify
from wastewatch.sources.otlp.jaeger import from_jaeger, is_jaeger
from wastewatch.sources.otlp.model_spans import Wrappers
from wastewatch.sources.otlp.spans import Span, from_json, is_otlp
from wastewatch.sources.otlp.totals import span_key
from wastewatch.sources.otlp.traces import not_counted, read_spans
from wastewatch.sources.settings import CaptureSettings

__all__ = ["Numbered", "read_file"]

_BUFFER_BYTES = 2**18
_OTHER_SIGNALS = {
    "resourceLogs": "logs",
    "resource_logs": "logs",
    "resourceMetrics": "metrics",
    "resource_metrics": "metrics",
}
_USAGE = re.compile(rb"gen_ai\.usage|token[._](?:usage|count)|(?:in|out)put_tokens")
_OTHER_FORMATS = {
    "a Zipkin span": {"traceId", "id", "localEndpoint"},
    "a span from OpenTelemetry's console exporter": {"context", "attributes", "start_time"},
}


def read_file(
    stream: IO[bytes], name: str, settings: CaptureSettings, notify: Notify | None = None
) -> Iterator[Event | Rejected]:
    """A call log, OTLP JSON or Jaeger's JSON, gzipped or not: objects on one line or several, or arrays of them.

    It holds one object or array in memory at a time and never seeks, so standard input works. After the last one,
    `notify` hears of usage that is not counted.
    """
    reader = _DocumentReader(name, settings)
    for item in documents(numbered_lines(_unpacked(stream), name), name):
        if isinstance(item, Rejected):
            yield item
            continue
        try:
            document = parse_line(item[1])
        except InvalidEventError as error:
            yield Rejected(name, item[0], str(error))
            continue
        if isinstance(document, list) and any(isinstance(each, dict) for each in document[:1] or [{}]):
            for position, each in enumerate(document, 1):
                yield from reader.read(each, item[0], f"item {position} of the array: ")
        else:
            yield from reader.read(document, item[0])
    if notify:
        for notice in reader.notices():
            notify(notice)


class _DocumentReader:
    def __init__(self, name: str, settings: CaptureSettings) -> None:
        self._name = name
        self._settings = settings
        self._wrappers = Wrappers()
        self._uncounted: dict[int, Notice] = {}
        self._signals: dict[str, Notice] = {}

    def read(self, document: Any, line: int, place: str = "") -> Iterator[Event | Rejected]:
        fields = obj(document)
        try:
            if "execution_id" in fields or "event" in fields:
                yield read_record(fields, self._settings)
            elif is_otlp(fields) or is_jaeger(fields):
                spans = from_json(fields) if is_otlp(fields) else from_jaeger(fields)
                note = partial(self._note_span, line)
                yield from read_spans(spans, self._wrappers, self._settings, None, (self._name, line), note)
            elif not fields.keys().isdisjoint(_OTHER_SIGNALS):
                self._note_signal(line, fields)
            else:
                _refuse_other_formats(fields)
                yield read_record(document, self._settings)
        except InvalidEventError as error:
            yield Rejected(self._name, line, f"{place}{error}")

    def notices(self) -> list[Notice]:
        """A span's children may come after it in a file, so this is known only at the end."""
        spans = [notice for key, notice in self._uncounted.items() if not self._wrappers.repeats_others(key)]
        return [*self._signals.values(), *spans]

    def _note_span(self, line: int, span: Span) -> None:
        self._uncounted[span_key(span, None)] = Notice(self._name, line, not_counted(span))

    def _note_signal(self, line: int, fields: Json) -> None:
        for key, signal in _OTHER_SIGNALS.items():
            if key in fields and signal not in self._signals and _USAGE.search(canonical(fields[key])):
                text = f"OTLP {signal} with token counts start here. Only spans are counted"
                self._signals[signal] = Notice(self._name, line, text)


def _refuse_other_formats(fields: Json) -> None:
    for name, keys in _OTHER_FORMATS.items():
        if keys <= fields.keys():
            raise InvalidEventError(f"this is {name}; export the traces as OTLP JSON")


def _unpacked(stream: IO[bytes]) -> IO[bytes]:
    buffered = io.BufferedReader(_Borrowed(stream), _BUFFER_BYTES)
    if not buffered.peek(1).startswith(b"\x1f"):
        return buffered
    return io.BufferedReader(_Borrowed(cast(IO[bytes], gzip.GzipFile(fileobj=buffered))), _BUFFER_BYTES)


class _Borrowed(io.RawIOBase):
    """Lends a stream to a buffer that must neither close it nor wait for more than has arrived."""

    def __init__(self, stream: IO[bytes]) -> None:
        self._read = getattr(stream, "read1", stream.read)

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        data = self._read(len(buffer))
        buffer[: len(data)] = data
        return len(data)
