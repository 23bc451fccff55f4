"""Spans in forms that are not read. The rejection says what to export instead."""

from collections.abc import Iterable
from typing import Any

from wastewatch.schemas.errors import InvalidEventError
from wastewatch.schemas.event import Event
from wastewatch.sources.files.file_format import Format, Reader, Scope
from wastewatch.sources.json_values import Json

_KEYS = {
    "a Zipkin span": {"traceId", "id", "localEndpoint"},
    "a span from OpenTelemetry's console exporter": {"context", "attributes", "start_time"},
}


def _kind(fields: Json) -> str:
    return next((name for name, keys in _KEYS.items() if keys <= fields.keys()), "")


class _UnsupportedSpans(Reader):
    def read(self, document: Any, line: int) -> Iterable[Event]:
        raise InvalidEventError(f"this is {_kind(document)}; export the traces as OTLP JSON")


FORMAT = Format(lambda fields: bool(_kind(fields)), _UnsupportedSpans, has_calls=False, scope=Scope.DOCUMENT)
