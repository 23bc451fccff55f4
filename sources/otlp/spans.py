"""The spans of an OTLP export request, from protobuf or JSON, as plain values."""

from collections.abc import Iterator
from itertools import islice
from typing import Any

from msgspec import Struct

from wastewatch.schemas.errors import InvalidEventError
from wastewatch.sources.json_values import Json, amount, obj, objects, string
from wastewatch.sources.otlp.wire_format import field, hex_id, json_pairs, parse_protobuf, protobuf_pairs, seconds

MAX_SPANS = 100_000
MAX_RESOURCE_ATTRIBUTES = 512

_ERROR = 2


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
    from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

    return limited(_protobuf_spans(parse_protobuf(body, ExportTraceServiceRequest, "trace", "spans")))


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
    places = (field(document, "resourceSpans"), document.get("batches"), field(export, "resourceSpans"))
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
        resource = checked_resource(protobuf_pairs(group.resource.attributes))
        for span in (span for scope in group.scope_spans for span in scope.spans):
            yield Span(
                trace_id=span.trace_id.hex(),
                span_id=span.span_id.hex(),
                parent_id=span.parent_span_id.hex(),
                name=span.name,
                start=seconds(span.start_time_unix_nano),
                end=seconds(span.end_time_unix_nano),
                failed=span.status.code == _ERROR,
                attributes=protobuf_pairs(span.attributes),
                truncated=bool(span.dropped_attributes_count or span.dropped_events_count),
                resource=resource,
                events=[(event.name, protobuf_pairs(event.attributes)) for event in span.events],
            )


def _json_spans(document: Json) -> Iterator[Span]:
    for group in objects(_groups(document)):
        resource = checked_resource(json_pairs(obj(group.get("resource")).get("attributes")))
        scopes = field(group, "scopeSpans") or field(group, "instrumentationLibrarySpans")
        for span in (span for scope in objects(scopes) for span in objects(scope.get("spans"))):
            dropped = [amount(field(span, key)) for key in ("droppedAttributesCount", "droppedEventsCount")]
            yield Span(
                trace_id=hex_id(field(span, "traceId")),
                span_id=hex_id(field(span, "spanId")),
                parent_id=hex_id(field(span, "parentSpanId")),
                name=string(span.get("name")),
                start=seconds(field(span, "startTimeUnixNano")),
                end=seconds(field(span, "endTimeUnixNano")),
                failed=obj(span.get("status")).get("code") in (_ERROR, "STATUS_CODE_ERROR"),
                attributes=json_pairs(span.get("attributes")),
                truncated=any(dropped),
                resource=resource,
                events=[(string(e.get("name")), json_pairs(e.get("attributes"))) for e in objects(span.get("events"))],
            )
