"""Claude Code's log records, and the beta spans that repeat its calls."""

import re
from typing import Any

from wastewatch.schemas.event import Event, Usage
from wastewatch.schemas.hashes import digest
from wastewatch.sources.coding_agents.thread import MAIN
from wastewatch.sources.json_values import amount, canonical, count, obj, parse_if_json, part, string
from wastewatch.sources.otlp.agent_entries import Agent, Context, Entry
from wastewatch.sources.otlp.agent_sessions import Call, Report, describe_step
from wastewatch.sources.otlp.log_records import LogRecord
from wastewatch.sources.otlp.model_spans import CLAUDE_CODE_CALL
from wastewatch.sources.otlp.spans import Span
from wastewatch.sources.providers.events import complete, error_code
from wastewatch.sources.providers.hosts import provider_named
from wastewatch.sources.providers.parsed_call import ParsedCall

_PREFIX = "claude_code."
_COUNTS = ("input_tokens", "output_tokens", "cache_read_tokens", "cache_creation_tokens")
_SOURCE = ("query_source", "query_source_safe")
_MAIN_SOURCES = ("repl_main_thread", "sdk")
_CONTEXT_SIZE = re.compile(r"\[\w+\]\Z")
_CUT = re.compile(r"…\[\d+ |\[truncated")


def _entry_of(record: LogRecord) -> Entry | None:
    """The full name is in the body. A collector may drop that, which leaves the short name among the attributes."""
    short = string(record.attributes.get("event.name"))
    for name in (string(record.body), record.event_name, short):
        if name.startswith(_PREFIX):
            return Entry(AGENT, name.removeprefix(_PREFIX), record)
    is_its = (
        record.scope.startswith("com.anthropic.claude_code") or record.resource.get("service.name") == "claude-code"
    )
    return Entry(AGENT, short, record) if is_its else None


def _entry_of_span(span: Span) -> Entry | None:
    """None unless the span is one of Claude Code's calls."""
    if span.name != CLAUDE_CODE_CALL:
        return None
    record = LogRecord(attributes=span.attributes, resource=span.resource, time=span.end, event_name=CLAUDE_CODE_CALL)
    entry = Entry(AGENT, "api_request", record)
    return entry._replace(name="api_error") if span.failed or entry.says_no("success") else entry


def _call(entry: Entry, context: Context) -> Call:
    counts = [count(entry.fields, key) for key in _COUNTS]
    in_span = entry.record.event_name == CLAUDE_CODE_CALL
    event_id = context.session.id_for(entry.text("request_id"), str(counts), entry.at, in_span=in_span)
    fresh, made, read, written = counts[0], counts[1], counts[2] or 0, counts[3] or 0
    hourly = count(entry.fields, "cache_creation_1h_tokens")
    if hourly is None:
        # Spans and older versions have at most the lifetime that was asked for.
        hourly = written if entry.text("cache_ttl") == "1h" else 0
    parsed = ParsedCall(
        usage=Usage(None if fresh is None else fresh + read + written, made, read, written, hourly),
        speed="fast" if entry.text("speed") == "fast" else "",
        # For another maker's model, the program's figure is a guess.
        reported_cost_usd=amount(entry.fields.get("cost_usd")) if "claude" in entry.text("model") else None,
    )
    context.session.advanced(entry.at)
    event = complete(_event(entry, context, event_id), parsed, context.settings)
    # Titles, summaries and the like are asked for beside the conversation.
    source = entry.text(*_SOURCE)
    converses = not in_span and (not source or source.startswith((*_MAIN_SOURCES, "agent")))
    return Call(event, entry.at, entry.text("agent_id") if converses else None)


def _failure(entry: Entry, context: Context) -> Call:
    # The request's id alone would hide a later success, where a gateway keeps the id for a retry.
    request = entry.text("request_id") or digest(canonical([round(entry.at, 3), entry.text("model")]), 32)
    event = _event(entry, context, f"{request}-failed-{entry.text('attempt') or 1}")
    event.status = min(part(entry.fields, "status_code"), 999)
    event.error = error_code(entry.text("error.type", "error_type"), event.status) or "connection_error"
    return entry.failure(context, event, "error")


def _event(entry: Entry, context: Context, event_id: str) -> Event:
    event = entry.event(context, event_id, entry.duration)
    event.model = _CONTEXT_SIZE.sub("", event.model)
    served_by = entry.text("anthropic.provider")
    if served_by and served_by != "firstParty":
        event.provider = provider_named(served_by)
    elif event.model.startswith("claude"):
        event.provider = "anthropic"
    event.thread = entry.text("agent_id") or (MAIN if entry.text(*_SOURCE).startswith(_MAIN_SOURCES) else "")
    return event


def _step(entry: Entry, context: Context) -> None:
    report = Report(
        at=entry.at,
        tool=entry.text("tool_name"),
        call_id=entry.text("tool_use_id"),
        arguments=_arguments(entry),
        failed=entry.says_no("success"),
        length=part(entry.fields, "tool_result_size_bytes"),
        error=string(entry.fields.get("error")),
        thread=entry.text("agent_id"),
        request_id=entry.text("request_id"),
    )
    context.session.add_step(describe_step(report, context.settings))


def _arguments(entry: Entry) -> Any:
    """They are there with OTEL_LOG_TOOL_DETAILS=1. Long values are cut, and two that start alike may differ."""
    if given := entry.fields.get("tool_input"):
        text = given if isinstance(given, str) else canonical(given).decode()
        size = count(entry.fields, "tool_input_size_bytes")
        is_cut = bool(_CUT.search(text)) or (size or 0) > len(text.encode(errors="replace"))
        return None if is_cut else text
    command = obj(parse_if_json(entry.fields.get("tool_parameters"))).get("full_command")
    return {"command": command} if command else None


def _prompt(entry: Entry, context: Context) -> None:
    context.session.prompted(entry.at)


AGENT = Agent(
    "claude-code",
    "claude_code.otel",
    ("session.id", "gen_ai.conversation.id", "prompt.id"),
    {"api_request": _call, "api_error": _failure, "tool_result": _step, "user_prompt": _prompt},
    _entry_of,
    _entry_of_span,
)
