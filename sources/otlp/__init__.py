"""OpenTelemetry: traces with GenAI or OpenInference spans, and coding agents' logs."""

from wastewatch.sources.otlp.logs import read_logs
from wastewatch.sources.otlp.traces import read_traces

__all__ = ["read_logs", "read_traces"]
