"""OpenAI's Responses API."""

from collections import Counter
from typing import Any

from wastewatch.sources.json_values import Json, label, obj, objects, string
from wastewatch.sources.providers.history import read_each
from wastewatch.sources.providers.openai_content import pictures_in, read_message, text_in
from wastewatch.sources.providers.openai_usage import mark_missing_in_reply, read_usage, reported_cost
from wastewatch.sources.providers.parsed_call import ChatMessage, Conversation, ParsedCall, Reply, ToolOutput, ToolUse
from wastewatch.sources.providers.wire import Api, Wire

_CLIENT_CALLS = (
    "function_call",
    "custom_tool_call",
    "computer_call",
    "local_shell_call",
    "shell_call",
    "apply_patch_call",
)
_ARGUMENTS = ("arguments", "input", "action", "actions", "operation")
_BILLED_TOOLS = ("file_search_call", "image_generation_call", "x_search_call")
_BILLED_ITEMS = frozenset({*_BILLED_TOOLS, "code_interpreter_call"})


def read(wire: Wire) -> ParsedCall:
    body = _from_stream(wire.chunks) if wire.chunks else wire.body
    output = objects(body.get("output"))
    usage = read_usage(obj(body.get("usage")), wire.provider, wire.request)
    mark_missing_in_reply(usage, obj(body.get("usage")), string(body.get("model") or wire.request.get("model")))
    if usage.input_tokens is not None and not usage.web_searches:
        usage.web_searches = sum(map(_is_search, output))
    identity = wire.identity()
    if identity and identity.get("conversation"):
        # The provider holds the history, so only its size shows that the same words are a later turn.
        identity["history_tokens"] = usage.input_tokens
    text = "".join(text_in(item.get("content"), "") for item in output if item.get("type") == "message")
    fetches = label(wire.path.get("fetches"))
    unfinished = body.get("status") in ("queued", "in_progress")
    background = bool(body.get("background") or wire.request.get("background"))
    if fetches:
        # A response that was not made in the background was counted when it was made.
        billed = "status" in body and wire.succeeded and not unfinished and body.get("background") is not False
    else:
        billed = not (background and unfinished)
    return ParsedCall(
        id=body.get("id"),
        model=body.get("model"),
        error=body.get("error") or ("failed" if body.get("status") == "failed" else ""),
        usage=usage,
        service_tier=body.get("service_tier"),
        reported_cost_usd=reported_cost(obj(body.get("usage"))),
        identity=identity,
        conversation=_conversation(wire.request) if wire.request else None,
        reply=Reply(text, [_use(item) for item in output if _is_client_call(item)]) if "output" in body else None,
        fees=_fees(output),
        background=background,
        fetches=fetches,
        billed=billed,
        cache_miss_reason=obj(body.get("prompt_cache_diagnostics")).get("reason"),
        # The default retention depends on the account, so only the reply can tell it.
        cache_options={"prompt_cache_retention": body.get("prompt_cache_retention")},
    )


def _fees(output: list[Json]) -> dict[str, int]:
    if _BILLED_ITEMS.isdisjoint([string(item.get("type")) for item in output]):
        return {}
    kinds = [string(item.get("type")) for item in output if item.get("status") != "failed"]
    # Code runs in a container, and it is the container that is billed.
    containers = {string(item.get("container_id")) for item in output if item.get("type") == "code_interpreter_call"}
    tools = Counter(kind.removesuffix("_call") for kind in kinds if kind in _BILLED_TOOLS)
    return {**tools, "code_interpreter": len(containers)}


def _is_search(item: Json) -> bool:
    """Opening a page that a search found is not billed."""
    return item.get("type") == "web_search_call" and obj(item.get("action")).get("type", "search") == "search"


def _is_client_call(item: Json) -> bool:
    return item.get("type") in _CLIENT_CALLS or item.get("execution") == "client"


def _use(item: Json) -> ToolUse:
    name = item.get("name") or string(item.get("type")).removesuffix("_call")
    return ToolUse(name, next((item[key] for key in _ARGUMENTS if key in item), None), item.get("call_id"))


def _conversation(request: Json) -> Conversation:
    given = request.get("input")
    messages = [ChatMessage("user", given)] if isinstance(given, str) else read_each(given, read_item)
    return Conversation(
        messages=messages, system=text_in(request.get("instructions")), tools=objects(request.get("tools"))
    )


def read_item(item: Json) -> ChatMessage:
    if "role" in item:
        return read_message(item)
    if string(item.get("type")).endswith("_output"):
        output: Any = item.get("output", item.get("tools"))
        pictures = pictures_in([output] if isinstance(output, dict) else output)
        return ChatMessage("tool", "", [ToolOutput(output, item.get("call_id"))], pictures)
    uses = [_use(item)] if _is_client_call(item) else []
    return ChatMessage("user" if item.get("type") == "mcp_approval_response" else "assistant", uses=uses)


def _from_stream(chunks: list[Json]) -> Json:
    """The last state of the response. A stream that was cut short has only the items and text so far."""
    body: Json = {}
    text: list[str] = []
    items, error = [], None
    for chunk in chunks:
        body = obj(chunk.get("response")) or body
        match chunk.get("type"):
            case "response.output_item.done":
                items.append(chunk.get("item"))
                text = []
            case "response.output_text.delta":
                text.append(string(chunk.get("delta")))
            case "error":
                error = chunk.get("error") or chunk
    output = body.get("output") or [*items, {"type": "message", "content": "".join(text)}]
    return body | {"output": output, "error": body.get("error") or error}


API = Api("openai.responses", r"/responses(?:/compact|/(?P<fetches>resp_[\w=-]+|[0-9a-f-]{36})(?:/cancel)?)?", read)
