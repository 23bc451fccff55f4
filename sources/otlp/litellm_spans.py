"""The spans of LiteLLM's `otel` callback, with what they say in their own way put under the conventions' names."""

import ast
import threading
from typing import Any

from msgspec.structs import replace

from wastewatch.schemas.event import MAX_TAGS, Kind
from wastewatch.sources.json_values import Json, amount, canonical, obj, objects, parse_if_json, string
from wastewatch.sources.litellm import metadata
from wastewatch.sources.litellm.bodies import hides_text
from wastewatch.sources.litellm.metadata import tags_of
from wastewatch.sources.litellm.payloads import execution_of
from wastewatch.sources.otlp.attribution import TAG_PREFIX, Descendant, descendant, tags_in
from wastewatch.sources.otlp.calls import read_span
from wastewatch.sources.otlp.content import indexed
from wastewatch.sources.otlp.spans import Span
from wastewatch.sources.settings import CaptureSettings

_METADATA = "metadata."
_MAX_LITERAL_CHARS = 16_384
_CONTENT = ("gen_ai.input.messages", "gen_ai.output.messages", "gen_ai.system_instructions", "gen_ai.completion.")

_parsing = threading.Lock()
"""Some releases of Python 3.11 share the parser's recursion count between threads."""


def is_litellm(span: Span) -> bool:
    return not span.attributes.keys().isdisjoint(("metadata.user_api_key_hash", "metadata.usage_object"))


def read_litellm_span(span: Span, kind: Kind, settings: CaptureSettings, project: str | None) -> Descendant:
    """Raises InvalidEventError."""
    span = _in_conventions(span, settings)
    event = read_span(span, kind, settings, project)
    if span.first("llm.request.type") in ("responses", "aresponses"):
        # This API's tool results are written as empty messages.
        event.tool_results = None
    if span.first("llm.request.type") == "anthropic_messages" and not event.system_hash:
        event.cache_miss_reason = event.cache_miss_reason or "system_not_logged"
    return descendant(event, span.attributes, span.resource)


def _in_conventions(span: Span, settings: CaptureSettings) -> Span:
    payload = _payload(span)
    found: Json = {
        "gen_ai.request.model": metadata.routed_model(payload),
        "gen_ai.response.model": metadata.served_model(payload, span.first("gen_ai.response.model")),
        "gen_ai.response.id": metadata.event_id(payload, span.start),
        "gen_ai.provider.name": metadata.provider_of(payload),
        "server.address": metadata.host_of(payload),
        "http.response.header.x-litellm-cache-key": payload["cache_hit"] or None,
        "gen_ai.usage.cost": span.first("gen_ai.cost.total_cost") or payload["response_cost"] or None,
        "gen_ai.output.messages": _replies(span),
    }
    if usage := _literal(span.first("metadata.usage_object")):
        # Only this has the cache's counts, in the form of a chat completion's.
        found["output.value"] = canonical({"choices": [], "usage": usage}).decode()
    if span.first("llm.request.type") == "anthropic_messages":
        # A system prompt in blocks is left out, so only the size tells two such requests apart.
        found["gen_ai.request.input_tokens"] = span.first("gen_ai.usage.input_tokens")
    taken = tags_in(span.resource | span.attributes)
    tags = [(name, value) for name, value in tags_of(payload, settings).items() if name not in taken]
    defaults = {TAG_PREFIX + name: value for name, value in tags[: MAX_TAGS - len(taken)]}
    attributes = defaults | {"session.id": execution_of(payload)} | span.attributes | found
    return replace(span, attributes=_without_placeholders(attributes))


def _payload(span: Span) -> Json:
    """As much of the call's logging payload as the span has."""
    fields = span.attributes
    metadata = {key.removeprefix(_METADATA): value for key, value in fields.items() if key.startswith(_METADATA)}
    hidden = obj(parse_if_json(fields.get("hidden_params")))
    asked = _literal(metadata.get("requester_metadata"))
    headers = {name.lower(): value for name, value in _literal(metadata.get("requester_custom_headers")).items()}
    sessions = [value for name, value in headers.items() if name.endswith("-session-id")]
    listed = headers.get("x-litellm-tags")
    cost = amount(hidden.get("response_cost"))
    model = string(span.first("litellm.provider.model") or hidden.get("litellm_model_name"))
    # For the Responses and Messages APIs, only the model's prefix names the provider.
    prefix = model.partition("/")[0] if "/" in model and model != span.first("gen_ai.request.model") else ""
    return {
        "id": span.first("gen_ai.response.id"),
        "litellm_call_id": span.first("litellm.call_id", "gen_ai.response.id") or span.span_id,
        "status": "failure" if span.failed else "success",
        "session_id": headers.get("x-litellm-session-id") or asked.get("session_id"),
        "trace_id": headers.get("x-litellm-trace-id") or next(iter(sessions), None) or asked.get("trace_id"),
        "model": model or span.first("gen_ai.request.model"),
        # Older versions do not name the alias, and the reply has it in place of the model.
        "model_group": span.first("litellm.model_group", "gen_ai.response.model"),
        "model_id": hidden.get("model_id"),
        "custom_llm_provider": span.first("gen_ai.system", "gen_ai.provider.name") or prefix,
        "api_base": hidden.get("api_base"),
        "cache_hit": bool(hidden.get("cache_key")) and not cost and not span.failed,
        "response_cost": cost,
        "end_user": metadata.get("user_api_key_end_user_id") or span.first("llm.user"),
        "request_tags": asked.get("tags") or (listed.split(",") if isinstance(listed, str) else None),
        "metadata": metadata,
    }


def _literal(value: Any) -> Json:
    """LiteLLM writes some objects as Python prints them."""
    value = parse_if_json(value)
    if isinstance(value, str) and value.startswith("{") and len(value) <= _MAX_LITERAL_CHARS:
        try:
            with _parsing:
                value = parse_if_json(canonical(ast.literal_eval(value)).decode())
        except (ValueError, SyntaxError, TypeError, OverflowError, RecursionError, MemoryError):
            return {}
    return obj(value)


def _replies(span: Span) -> list[Json]:
    """A chat reply's tool calls are missing from its message, and listed as if each were a completion."""
    replies = objects(parse_if_json(span.first("gen_ai.output.messages")))
    listed = indexed(span.attributes, "gen_ai.completion")
    calls = [call for item in listed if (call := obj(item.get("function_call")))]
    first = next(iter(replies or listed), {})
    has_calls = first.get("tool_calls") or any(part.get("type") == "tool_call" for part in objects(first.get("parts")))
    return [first | {"tool_calls": calls}] if calls and not has_calls else replies


def _without_placeholders(attributes: Json) -> Json:
    messages = objects(parse_if_json(attributes.get("gen_ai.input.messages")))
    texts = [part.get("content") for message in messages for part in objects(message.get("parts"))]
    if hides_text(texts):
        return {key: value for key, value in attributes.items() if not key.startswith(_CONTENT)}
    return attributes
