import gzip
import json

from google.protobuf.json_format import ParseDict
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import (
    ExportTracePartialSuccess,
    ExportTraceServiceRequest,
    ExportTraceServiceResponse,
)

from tests.app.web.serving import bearer
from tests.sources.span_samples import USAGE, span
from tests.sources.span_samples import export as export_of

JSON, PROTOBUF = {"Content-Type": "application/json"}, {"Content-Type": "application/x-protobuf"}
WRITE = bearer("support-write")


def export(*starts):
    values = {"gen_ai.operation.name": "chat", "gen_ai.request.model": "gpt-4o", "wastewatch.project": "billing"}
    attributes = [{"key": key, "value": {"stringValue": value}} for key, value in values.items()]
    spans = [
        {"traceId": "ab" * 16, "spanId": f"{n:016}", "startTimeUnixNano": start * 10**9, "attributes": attributes}
        for n, start in enumerate(starts, 1)
    ]
    return {"resourceSpans": [{"scopeSpans": [{"spans": spans}]}]}


def test_both_encodings_are_taken_for_the_tokens_project_and_bad_spans_are_a_partial_success(site):
    as_json = site.guarded.post("/v1/traces", json.dumps(export(1_760_000_001)), JSON | WRITE)
    body = gzip.compress(ParseDict(export(1_760_000_002, 0), ExportTraceServiceRequest()).SerializeToString())
    as_protobuf = site.guarded.post("/v1/traces", body, PROTOBUF | WRITE | {"Content-Encoding": "gzip"})

    assert (as_json.status, as_json.json, as_protobuf.status) == (200, {}, 200)
    partial = ExportTraceServiceResponse.FromString(as_protobuf.body).partial_success
    assert (partial.rejected_spans, "startTimeUnixNano" in partial.error_message) == (1, True)
    published = [(event.project, event.timestamp) for event in site.guarded.published()]
    assert published == [("support", 1_760_000_001), ("support", 1_760_000_002)]


def test_a_refusal_is_in_the_encoding_of_the_request_and_names_the_limit(site):
    many = json.dumps({"resourceSpans": [{"scopeSpans": [{"spans": [{}] * 100_001}]}]})
    for body, headers, status, reason in [
        (b"{}", JSON, 401, "Bearer"),
        (b"{}", WRITE | {"Content-Type": "text/plain"}, 415, "application/x-protobuf"),
        (b"[" * 1000 + b"]" * 1000, JSON | WRITE, 400, "200 levels"),
        (many, JSON | WRITE, 400, "100,000"),
        (b"\xff", PROTOBUF | WRITE, 400, "not an OTLP trace export"),
        (gzip.compress(bytes(2**20)) * 33, PROTOBUF | WRITE | {"Content-Encoding": "gzip"}, 413, "32 MB"),
    ]:
        reply = site.guarded.post("/v1/traces", body, headers)
        protobuf = headers.items() >= PROTOBUF.items()
        message = ExportTracePartialSuccess.FromString(reply.body).error_message if protobuf else reply.json["message"]
        assert (reply.status, reason in message) == (status, True), message


def test_usage_that_is_not_counted_is_a_warning_with_no_rejected_span(site):
    agent = span(USAGE | {"gen_ai.operation.name": "invoke_agent"}, trace="cd" * 16)
    reply = site.guarded.post("/v1/traces", json.dumps(export_of(agent)), JSON | WRITE)
    assert (reply.status, [*reply.json["partialSuccess"]]) == (200, ["errorMessage"])
    assert "has usage that is not counted" in reply.json["partialSuccess"]["errorMessage"]
