"""Codex's log records."""

from wastewatch.schemas.event import Event, Usage
from wastewatch.schemas.hashes import digest
from wastewatch.sources.coding_agents.codex.commands import Commands
from wastewatch.sources.coding_agents.thread import MAIN
from wastewatch.sources.json_values import canonical, count, part, string
from wastewatch.sources.otlp.agent_entries import Agent, Context, Entry
from wastewatch.sources.otlp.agent_sessions import Call, Report, describe_step
from wastewatch.sources.otlp.log_records import LogRecord
from wastewatch.sources.providers.events import complete, error_code
from wastewatch.sources.providers.parsed_call import ParsedCall, ToolOutput

_PREFIX = "codex."
_LONGEST_CALL_SECONDS = 3600
_WARM_UP = (
    "a Codex response with input and no output is not counted: the program opens its connection with such a "
    "request, and leaves it out of its own totals"
)


def _entry_of(record: LogRecord) -> Entry | None:
    names = (string(record.attributes.get("event.name")), record.event_name, string(record.body))
    return next((Entry(AGENT, name.removeprefix(_PREFIX), record) for name in names if name.startswith(_PREFIX)), None)


def _stream_event(entry: Entry, context: Context) -> Call | None:
    """The end of a response is logged twice, and only the second record has the counts or the error."""
    if entry.text("event.kind") != "response.completed":
        return None
    fields = entry.fields
    sent, made = count(fields, "input_token_count"), count(fields, "output_token_count")
    if sent is None and made is None:
        return _failure(entry, context, 200, "stream_error") if fields.get("error.message") else None
    if made == 0:
        context.passed_over(_WARM_UP)
        return None
    read, written = part(fields, "cached_token_count"), part(fields, "cache_write_token_count")
    usage = Usage(sent, made, read, written, reasoning_tokens=part(fields, "reasoning_token_count"))
    usage.cache_unknown = count(fields, "cached_token_count") is None
    tier = entry.text("service_tier")
    parsed = ParsedCall(usage=usage, service_tier="priority" if tier == "fast" else tier)
    took = round(entry.at - context.session.requested_at, 3)
    event = _event(entry, context, usage, took if 0 <= took <= _LONGEST_CALL_SECONDS else None)
    context.session.requested_at = 0.0
    context.session.advanced(entry.at)
    return Call(complete(event, parsed, context.settings), entry.at, "")


def _request(entry: Entry, context: Context) -> Call | None:
    """Written when the response's headers have come, or the request has been put on a WebSocket."""
    if entry.text("endpoint").endswith("/models"):
        return None
    status = min(part(entry.fields, "http.response.status_code"), 999)
    if status >= 400 or entry.fields.get("error.message") or entry.says_no("success"):
        return _failure(entry, context, status, error_code("", status) or "connection_error")
    context.session.requested_at = entry.at - (entry.duration or 0)
    return None


def _failure(entry: Entry, context: Context, status: int, error: str) -> Call:
    event = _event(entry, context, [status, entry.text("attempt")], entry.duration)
    event.status, event.error = status, error
    return entry.failure(context, event, "error.message")


def _event(entry: Entry, context: Context, facts: object, duration: float | None) -> Event:
    """No record has the response's id, so the event's is made of what a resend repeats."""
    event = entry.event(context, digest(canonical([round(entry.at, 6), facts]), 32), duration)
    event.provider, event.thread = context.session.provider, MAIN
    return event


def _step(entry: Entry, context: Context) -> None:
    output = entry.fields.get("output")
    commands, call_id = Commands(), entry.text("call_id")
    commands.ask({"name": entry.text("tool_name"), "input": entry.fields.get("arguments"), "call_id": call_id})
    result = commands.read(ToolOutput(output, call_id, failed=entry.says_no("success")))
    is_whole = bool(output) and str(entry.fields.get("output_truncated")).lower() != "true"
    report = Report(
        at=entry.at,
        tool=entry.text("tool_name"),
        call_id=call_id,
        waits=commands.is_wait(call_id),
        arguments=entry.fields.get("arguments") or None,
        failed=result.failed,
        length=len(string(result.content)),
        text=result.content if is_whole and isinstance(result.content, str) else None,
    )
    context.session.add_step(describe_step(report, context.settings))


def _start(entry: Entry, context: Context) -> None:
    name = entry.text("provider_name").lower()
    context.session.provider = name if name in ("openai", "azure") else ""


def _prompt(entry: Entry, context: Context) -> None:
    context.session.prompted(entry.at)


AGENT = Agent(
    "codex",
    "codex.otel",
    ("conversation.id",),
    {
        "sse_event": _stream_event,
        "api_request": _request,
        "websocket_request": _request,
        "tool_result": _step,
        "conversation_starts": _start,
        "user_prompt": _prompt,
    },
    _entry_of,
)
