"""The spans of a trace as Jaeger's UI and query API save it."""

from collections.abc import Iterator
from typing import Any

from wastewatch.sources.json_values import Json, amount, obj, objects, string
from wastewatch.sources.otlp.spans import Span, checked_resource, limited

_MAX_MICROSECONDS = 2**54


def is_jaeger(document: Json) -> bool:
    return any("traceID" in trace and "spans" in trace for trace in _traces(document))


def from_jaeger(document: Json) -> list[Span]:
    """Raises InvalidEventError."""
    return limited(span for trace in _traces(document) for span in _spans(trace))


def _traces(document: Json) -> list[Json]:
    return objects(document.get("data")) or [document]


def _spans(trace: Json) -> Iterator[Span]:
    resources = {name: _resource(obj(process)) for name, process in obj(trace.get("processes")).items()}
    for span in objects(trace.get("spans")):
        tags, start = _pairs(span.get("tags")), _seconds(span.get("startTime"))
        parent = next((link for link in objects(span.get("references")) if link.get("refType") == "CHILD_OF"), {})
        logs = [_pairs(log.get("fields")) for log in objects(span.get("logs"))]
        yield Span(
            trace_id=_id(span.get("traceID"), 32),
            span_id=_id(span.get("spanID"), 16),
            parent_id=_id(parent.get("spanID"), 16),
            name=string(span.get("operationName")),
            start=start,
            end=start + _seconds(span.get("duration")),
            failed=tags.get("error") in (True, "true") or tags.get("otel.status_code") == "ERROR",
            attributes=tags,
            truncated=bool(amount(tags.get("otel.dropped_attributes_count"))),
            resource=resources.get(string(span.get("processID")), {}),
            events=[(string(fields.pop("event", "")), fields) for fields in logs],
        )


def _resource(process: Json) -> Json:
    return checked_resource({"service.name": process.get("serviceName")} | _pairs(process.get("tags")))


def _pairs(pairs: Any) -> Json:
    return {string(pair.get("key")): pair.get("value") for pair in objects(pairs)}


def _id(value: Any, digits: int) -> str:
    """Jaeger leaves out leading zeros. With them, a span has the same id as in OTLP."""
    return string(value) and string(value).lower().zfill(digits)


def _seconds(microseconds: Any) -> float:
    return (amount(microseconds, _MAX_MICROSECONDS) or 0) / 1e6
