"""Finding a span's messages, wherever its instrumentation put them."""

from typing import Any, NamedTuple

from wastewatch.sources.json_values import Json, obj, objects, parse_if_json, string
from wastewatch.sources.otlp.spans import Span

REDACTED = "__REDACTED__"

_MESSAGE_EVENTS = {f"gen_ai.{role}.message": role for role in ("system", "user", "assistant", "tool")}
_MAX_KEY_STEPS = 12
_MAX_INDEX_DIGITS = 9


class Content(NamedTuple):
    """Messages as objects with a role and `parts` or `content`, in any dialect that `messages.py` reads."""

    sent: list[Json]
    received: list[Json]
    system: Any
    tools: list[Json]


def find_content(span: Span) -> Content:
    attributes = {key: value for _, fields in span.events for key, value in fields.items()} | span.attributes

    def parsed(*keys: str) -> Any:
        return next((parse_if_json(attributes[key]) for key in keys if attributes.get(key)), None)

    sent = _whole(parsed("gen_ai.input.messages", "ai.prompt.messages"))
    # Without its newest messages, every step of a long run would look like the same request.
    if not sent and not span.truncated:
        sent = (
            [_openinference(item) for item in indexed(attributes, "llm.input_messages")]
            or indexed(attributes, "gen_ai.prompt")
            or _event_messages(span)
            or _whole(parsed("gen_ai.prompt"), "user")
        )
    received = (
        _whole(parsed("gen_ai.output.messages"))
        or [_openinference(item) for item in indexed(attributes, "llm.output_messages")]
        or indexed(attributes, "gen_ai.completion")
        or [_choice(fields) for name, fields in span.events if name == "gen_ai.choice"]
        or _whole(parsed("gen_ai.completion"), "assistant")
        or _vercel_reply(attributes)
    )
    listed = parsed("gen_ai.tool.definitions", "ai.prompt.tools")
    tools = (
        (listed if isinstance(listed, list) else [])
        or [obj(item.get("tool")).get("json_schema") for item in indexed(attributes, "llm.tools")]
        or indexed(attributes, "llm.request.functions")
    )
    return Content(sent, received, parsed("gen_ai.system_instructions"), objects([*map(parse_if_json, tools)]))


def indexed(attributes: Json, prefix: str) -> list[Json]:
    """The objects that were flattened into attributes such as `prefix.0.role`."""
    start = f"{prefix}."
    tree: Json = {}
    for key, value in attributes.items():
        if key.startswith(start):
            *steps, last = key[len(start) :].split(".", _MAX_KEY_STEPS)
            branch = tree
            for step in steps:
                if not isinstance(branch.get(step), _Branch):
                    branch[step] = _Branch()
                branch = branch[step]
            branch.setdefault(last, value)
    return objects(_as_list(tree))


class _Branch(dict[str, Any]):
    """Tells the objects built here from attribute values, which must stay as they are."""


def _as_list(branch: Json) -> list[Any]:
    numbers = sorted((key for key in branch if key.isdecimal() and len(key) <= _MAX_INDEX_DIGITS), key=int)
    return [_plain(branch[key]) for key in numbers]


def _plain(value: Any) -> Any:
    if not isinstance(value, _Branch):
        return value
    return _as_list(value) or {key: _plain(item) for key, item in value.items()}


def _whole(value: Any, role: str = "") -> list[Json]:
    """Text that starts like JSON but is not was cut by a length limit, and counts as not captured."""
    if role and isinstance(value, str) and not value.startswith(("[", "{")):
        return [{"role": role, "content": value}]
    return objects(obj(value).get("messages", [value]) if isinstance(value, dict) else value)


def _openinference(item: Json) -> Json:
    message = obj(item.get("message"))
    calls = [entry.get("tool_call") for entry in objects(message.get("tool_calls"))]
    if name := message.get("function_call_name"):
        calls.append({"name": name, "arguments": message.get("function_call_arguments_json")})
    parts = [entry.get("message_content") for entry in objects(message.get("contents"))]
    return message | {"content": parts or message.get("content"), "contents": None, "tool_calls": calls}


def _event_body(fields: Json) -> Json:
    return obj(parse_if_json(fields.get("gen_ai.event.content"))) or fields


def _event_messages(span: Span) -> list[Json]:
    events = [(name, _event_body(fields)) for name, fields in span.events if name in _MESSAGE_EVENTS]
    return [{"role": _MESSAGE_EVENTS[name]} | body for name, body in events]


def _choice(fields: Json) -> Json:
    body = _event_body(fields)
    message = parse_if_json(body.get("message"))
    return body | (obj(message) or ({"content": message} if message else {}))


def _vercel_reply(attributes: Json) -> list[Json]:
    text = string(attributes.get("ai.response.text") or attributes.get("ai.response.object"))
    calls = attributes.get("ai.response.toolCalls")
    return [{"content": text, "tool_calls": calls}] if text or calls else []
