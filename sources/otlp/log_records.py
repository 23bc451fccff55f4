"""The log records of an OTLP export request, from protobuf or JSON, as plain values."""

from collections.abc import Iterator
from itertools import islice
from typing import Any

from msgspec import Struct

from wastewatch.schemas.errors import InvalidEventError
from wastewatch.sources.json_values import Json, obj, objects, string
from wastewatch.sources.otlp.spans import checked_resource
from wastewatch.sources.otlp.wire_format import (
    field,
    json_pairs,
    json_value,
    parse_protobuf,
    protobuf_pairs,
    protobuf_value,
    seconds,
)

MAX_RECORDS = 100_000


class LogRecord(Struct, kw_only=True):
    attributes: Json
    resource: Json
    time: float
    """0 if the record has none."""
    observed: float = 0.0
    scope: str = ""
    event_name: str = ""
    body: Any = None


def from_protobuf(body: bytes) -> list[LogRecord]:
    """Raises InvalidEventError."""
    from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceRequest

    return _limited(_protobuf_records(parse_protobuf(body, ExportLogsServiceRequest, "log", "records")))


def from_json(document: Any) -> list[LogRecord]:
    """Raises InvalidEventError."""
    if not isinstance(document, dict) or (document and not isinstance(field(document, "resourceLogs"), list)):
        raise InvalidEventError("not an OTLP log export: it needs a resourceLogs array")
    return _limited(_json_records(document))


def is_otlp_logs(document: Json) -> bool:
    return field(document, "resourceLogs") is not None


def _limited(records: Iterator[LogRecord]) -> list[LogRecord]:
    found = list(islice(records, MAX_RECORDS + 1))
    if len(found) > MAX_RECORDS:
        raise InvalidEventError(f"the export has too many log records; the limit is {MAX_RECORDS:,}")
    return found


def _protobuf_records(request: Any) -> Iterator[LogRecord]:
    for group in request.resource_logs:
        resource = checked_resource(protobuf_pairs(group.resource.attributes))
        for scope in group.scope_logs:
            name = scope.scope.name
            for record in scope.log_records:
                yield LogRecord(
                    attributes=protobuf_pairs(record.attributes),
                    resource=resource,
                    time=seconds(record.time_unix_nano),
                    observed=seconds(record.observed_time_unix_nano),
                    scope=name,
                    event_name=record.event_name,
                    body=protobuf_value(record.body),
                )


def _json_records(document: Json) -> Iterator[LogRecord]:
    for group in objects(field(document, "resourceLogs")):
        resource = checked_resource(json_pairs(obj(group.get("resource")).get("attributes")))
        for scope in objects(field(group, "scopeLogs")):
            for record in objects(field(scope, "logRecords")):
                yield LogRecord(
                    attributes=json_pairs(record.get("attributes")),
                    resource=resource,
                    time=seconds(field(record, "timeUnixNano")),
                    observed=seconds(field(record, "observedTimeUnixNano")),
                    scope=string(obj(scope.get("scope")).get("name")),
                    event_name=string(field(record, "eventName")),
                    body=json_value(record.get("body")),
                )
