"""The whole way: OpenAI's SDK, an instrumentation, OpenTelemetry's exporter, `serve`, Kafka and the sink."""

import re

import openai
import pytest
from openinference.instrumentation.openai import OpenAIInstrumentor as OpenInference
from opentelemetry.exporter.otlp.proto.http import Compression
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.instrumentation.genai.openai import OpenAIInstrumentor as GenAI
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor

from tests.sources.emitter.calls import chat
from tests.sources.emitter.conftest import only_loopback, provider  # noqa: F401
from tests.sources.emitter.provider import INPUT, OUTPUT
from tests.support.processes import Service, wait_for
from tests.support.storage import database  # noqa: F401
from tests.support.stored import running
from tests.support.topics import read_topic
from wastewatch.sinks.clickhouse.ingest.service import run_sink
from wastewatch.web.tokens import hashed


def trace_one_run(instrumentor, endpoint, provider_url, execution_id, streamed):
    tracing = TracerProvider(
        resource=Resource({"service.name": "helpdesk", "wastewatch.execution_id": execution_id}), shutdown_on_exit=False
    )
    exporter = OTLPSpanExporter(endpoint, headers={"Authorization": "Bearer secret"}, compression=Compression.Gzip)
    tracing.add_span_processor(BatchSpanProcessor(exporter))
    totals = {"gen_ai.operation.name": "invoke_agent", "gen_ai.request.model": "gpt-4o", "gen_ai.usage.input_tokens": 9}
    instrumentor().instrument(tracer_provider=tracing)
    try:
        client = openai.OpenAI(api_key="dummy", base_url=f"{provider_url}/v1")
        with tracing.get_tracer("agent").start_as_current_span("agent", attributes=totals):
            list(client.chat.completions.create(**chat(stream=streamed)))
    finally:
        instrumentor().uninstrument()
        tracing.shutdown()


def test_an_instrumented_call_goes_through_serve_to_a_stored_row(kafka, database, provider, tmp_path):  # noqa: F811
    runs = {
        "gen_ai": (GenAI, False),
        "gen_ai streamed": (GenAI, True),
        "openinference": (OpenInference, False),
        "openinference streamed": (OpenInference, True),
    }
    own = {"WASTEWATCH_TOKENS": f"support:write:{hashed('secret')}", "WASTEWATCH_DATA_DIR": str(tmp_path / "serve")}
    with Service(tmp_path / "serve.log", "serve", "--port", 0, env=own) as server:
        server.wait_for_output("Serving on")
        endpoint = re.search(r"http://[\d.:]+", server.output)[0] + "/v1/traces"
        for name, (instrumentor, streamed) in runs.items():
            trace_one_run(instrumentor, endpoint, provider.url, name, streamed)

    assert len(read_topic(kafka, kafka.topics.calls)) == len(runs)
    with running(run_sink, kafka, database):
        wait_for(lambda: len(database.query("SELECT id FROM calls")) >= len(runs))
    rows = {row["execution_id"]: row for row in database.query("SELECT * FROM calls")}
    expected = {"project": "support", "tags": {"service": "helpdesk"}, "model": "gpt-4o", "status": 200}
    expected |= {"input_tokens": INPUT, "output_tokens": OUTPUT}
    assert {name: {key: row[key] for key in expected} for name, row in rows.items()} == dict.fromkeys(runs, expected)
    assert [float(row["cost_usd"]) for row in rows.values()] == pytest.approx([(INPUT * 2.5 + OUTPUT * 10) / 1e6] * 4)
