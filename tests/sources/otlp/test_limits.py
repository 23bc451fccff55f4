import json

import pytest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from tests.sources.span_samples import DIALECTS, MODEL, USAGE, as_protobuf, export, span
from wastewatch.schemas.errors import InvalidEventError
from wastewatch.sources.otlp import read_traces, spans, wire_format
from wastewatch.sources.settings import CaptureSettings

both = pytest.mark.parametrize("protobuf", [True, False], ids=["protobuf", "json"])


def read(document, protobuf=True):
    body = as_protobuf(document) if protobuf else json.dumps(document).encode()
    return list(read_traces(body, protobuf=protobuf, settings=CaptureSettings()))


def messages_in(message):
    fields = [(field, value) for field, value in message.ListFields() if field.message_type]
    return sum(1 + messages_in(child) for field, value in fields for child in (value if field.is_repeated else [value]))


@both
def test_spans_have_an_exact_limit(protobuf, monkeypatch):
    monkeypatch.setattr(spans, "MAX_SPANS", 3)
    calls = [span(MODEL | USAGE, number) for number in range(1, 5)]
    assert len(read(export(*calls[:3]), protobuf)) == 3
    with pytest.raises(InvalidEventError, match="too many spans; the limit is 3"):
        read(export(*calls), protobuf)


@both
def test_a_resources_attributes_have_an_exact_limit(protobuf):
    resource = {f"key{number}": number for number in range(512)}
    assert len(read(export(span(MODEL), resource=resource), protobuf)) == 1
    with pytest.raises(InvalidEventError, match="too many attributes; the limit is 512"):
        read(export(span(MODEL), resource=resource | {"one more": 1}), protobuf)


@pytest.mark.parametrize("name", DIALECTS)
def test_messages_are_counted_as_the_parser_finds_them(name, monkeypatch):
    document = export(DIALECTS[name], resource={"load": 0.5, "port": 2**40, "up": True})
    count = messages_in(ExportTraceServiceRequest.FromString(as_protobuf(document)))
    monkeypatch.setattr(wire_format, "MAX_CONTAINERS", count)
    assert len(read(document)) == 1
    monkeypatch.setattr(wire_format, "MAX_CONTAINERS", count - 1)
    with pytest.raises(InvalidEventError, match="too many spans, attributes and values"):
        read(document)


@pytest.mark.parametrize(
    "body", [b"\xff" * 99, b"\x0b" * 99, as_protobuf(export(span(MODEL)))[:-1], b"\x08\x01" * 9 + b"\n"]
)
def test_a_broken_body_that_is_large_enough_to_count_is_refused_as_broken(body, monkeypatch):
    monkeypatch.setattr(wire_format, "MAX_CONTAINERS", 9)
    with pytest.raises(InvalidEventError, match="not an OTLP trace export in protobuf"):
        read_traces(body, protobuf=True, settings=CaptureSettings())
