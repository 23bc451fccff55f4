"""The spans of an OTLP export request, from protobuf or JSON, as plain values."""

import base64
import re
from collections.abc import Iterable, Iterator
from functools import cache
from itertools import islice
from typing import Any

from msgspec import Struct

from wastewatch.schemas.errors import InvalidEventError
from wastewatch.sources.loose import Json, amount, obj, objects, string

MAX_SPANS = 100_000
MAX_RESOURCE_ATTRIBUTES = 512

_ERROR = 2
_MAX_NANOSECONDS = 2**64
_HEX = re.compile(r"(?:[0-9a-fA-F]{2})*")


class Span(Struct, kw_only=True):
    trace_id: str
    span_id: str
    parent_id: str
    name: str
    start: float
    end: float
    failed: bool
    attributes: Json
    truncated: bool
    """Whether the SDK dropped attributes or events to stay within its limits."""
    resource: Json
    events: list[tuple[str, Json]]

    def first(self, *keys: str) -> Any:
        """The value of the first attribute that is set."""
        return next((value for key in keys if (value := self.attributes.get(key)) not in (None, "")), None)


def from_protobuf(body: bytes) -> list[Span]:
    """Raises InvalidEventError."""
    from google.protobuf.message import DecodeError
    from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

    from wastewatch.sources.otlp.protobuf_limit import check_messages

    try:
        check_messages(body, ExportTraceServiceRequest.DESCRIPTOR)
        request = ExportTraceServiceRequest.FromString(body)
    except DecodeError:
        raise InvalidEventError("not an OTLP trace export in protobuf") from None
    return limited(_protobuf_spans(request))


def from_json(document: Any) -> list[Span]:
    """Raises InvalidEventError."""
    if not isinstance(document, dict) or (document and not isinstance(_groups(document), list)):
        raise InvalidEventError("not an OTLP trace export: it needs a resourceSpans array")
    return limited(_json_spans(document))


def is_otlp(document: Json) -> bool:
    return _groups(document) is not None


def _groups(document: Json) -> Any:
    """Tempo calls them batches, and its API and Jaeger's put the export inside another object."""
    export = obj(document.get("trace") or document.get("result"))
    places = (_field(document, "resourceSpans"), document.get("batches"), _field(export, "resourceSpans"))
    return next((found for found in places if found is not None), None)


def limited(spans: Iterator[Span]) -> list[Span]:
    found = list(islice(spans, MAX_SPANS + 1))
    if len(found) > MAX_SPANS:
        raise InvalidEventError(f"the export has too many spans; the limit is {MAX_SPANS:,}")
    return found


def checked_resource(attributes: Json) -> Json:
    """Every span reads all of its resource's attributes."""
    if len(attributes) > MAX_RESOURCE_ATTRIBUTES:
        raise InvalidEventError(f"a resource has too many attributes; the limit is {MAX_RESOURCE_ATTRIBUTES}")
    return attributes


def _protobuf_spans(request: Any) -> Iterator[Span]:
    for group in request.resource_spans:
        resource = checked_resource(_protobuf_pairs(group.resource.attributes))
        for span in (span for scope in group.scope_spans for span in scope.spans):
            yield Span(
                trace_id=span.trace_id.hex(),
                span_id=span.span_id.hex(),
                parent_id=span.parent_span_id.hex(),
                name=span.name,
                start=_seconds(span.start_time_unix_nano),
                end=_seconds(span.end_time_unix_nano),
                failed=span.status.code == _ERROR,
                attributes=_protobuf_pairs(span.attributes),
                truncated=bool(span.dropped_attributes_count or span.dropped_events_count),
                resource=resource,
                events=[(event.name, _protobuf_pairs(event.attributes)) for event in span.events],
            )


def _protobuf_pairs(pairs: Iterable[Any]) -> Json:
    return {pair.key: _protobuf_value(pair.value) for pair in pairs if _is_wanted(pair.key)}


def _protobuf_value(value: Any) -> Any:
    match kind := value.WhichOneof("value"):
        case "array_value":
            return [_protobuf_value(item) for item in value.array_value.values]
        case "kvlist_value":
            return _protobuf_pairs(value.kvlist_value.values)
        case "bytes_value":
            return base64.b64encode(value.bytes_value).decode()
    return getattr(value, kind) if kind else None


def _json_spans(document: Json) -> Iterator[Span]:
    for group in objects(_groups(document)):
        resource = checked_resource(_json_pairs(obj(group.get("resource")).get("attributes")))
        scopes = _field(group, "scopeSpans") or _field(group, "instrumentationLibrarySpans")
        for span in (span for scope in objects(scopes) for span in objects(scope.get("spans"))):
            dropped = [amount(_field(span, key)) for key in ("droppedAttributesCount", "droppedEventsCount")]
            yield Span(
                trace_id=_hex(_field(span, "traceId")),
                span_id=_hex(_field(span, "spanId")),
                parent_id=_hex(_field(span, "parentSpanId")),
                name=string(span.get("name")),
                start=_seconds(_field(span, "startTimeUnixNano")),
                end=_seconds(_field(span, "endTimeUnixNano")),
                failed=obj(span.get("status")).get("code") in (_ERROR, "STATUS_CODE_ERROR"),
                attributes=_json_pairs(span.get("attributes")),
                truncated=any(dropped),
                resource=resource,
                events=[(string(e.get("name")), _json_pairs(e.get("attributes"))) for e in objects(span.get("events"))],
            )


def _json_pairs(pairs: Any) -> Json:
    return {
        key: _json_value(pair.get("value")) for pair in objects(pairs) if _is_wanted(key := string(pair.get("key")))
    }


def _json_value(value: Any) -> Any:
    for kind, content in obj(value).items():
        if kind.startswith("array"):
            return [_json_value(item) for item in objects(obj(content).get("values"))]
        if kind.startswith("kvlist"):
            return _json_pairs(obj(content).get("values"))
        if kind.startswith("int") and re.fullmatch(r"-?[0-9]{1,19}", string(content)):
            return int(content)
        if content is not None:
            return content
    return None


def _field(fields: Json, name: str) -> Any:
    """OTLP spells keys in camelCase; protobuf's own JSON writer may keep snake_case."""
    return fields.get(name, fields.get(_snake_case(name)))


@cache
def _snake_case(name: str) -> str:
    return re.sub(r"[A-Z]", r"_\g<0>", name).lower()


def _hex(value: Any) -> str:
    """OTLP writes ids in hex; protobuf's own JSON writer uses base64."""
    text = string(value)
    if _HEX.fullmatch(text):
        return text.lower()
    try:
        return base64.b64decode(text, validate=True).hex()
    except ValueError:
        return text


def _seconds(nanoseconds: Any) -> float:
    return (amount(nanoseconds, _MAX_NANOSECONDS) or 0) / 1e9


def _is_wanted(key: str) -> bool:
    return not key.endswith(".embedding.vector")
