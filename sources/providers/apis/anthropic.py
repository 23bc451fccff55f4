"""Anthropic messages, also through Vertex AI and Bedrock's InvokeModel."""

from wastewatch.schemas.event import Usage
from wastewatch.sources.history import read_each
from wastewatch.sources.json_text import parse_if_json
from wastewatch.sources.loose import Json, count, obj, objects, part
from wastewatch.sources.providers.openai_content import text_in
from wastewatch.sources.providers.reading import (
    ChatMessage,
    Conversation,
    Picture,
    Reading,
    Reply,
    Role,
    ToolOutput,
    ToolUse,
)
from wastewatch.sources.providers.streamed import StreamedReply
from wastewatch.sources.providers.wire import Api, Wire


def read(wire: Wire) -> Reading:
    body, reply = _from_stream(wire.chunks) if wire.chunks else (wire.body, _reply(wire.body))
    usage, request = obj(body.get("usage")), wire.request
    conversation = Conversation(
        messages=read_each(request.get("messages"), _message),
        system=text_in(request.get("system")),
        tools=objects(request.get("tools")),
    )
    return Reading(
        id=body.get("id"),
        # Bedrock's price depends on the region prefix of the id in the path, which the reply leaves out.
        model=wire.path.get("bedrock_model") or body.get("model"),
        usage=_usage(usage),
        service_tier=usage.get("service_tier"),
        speed=usage.get("speed"),
        identity=(identity := wire.identity()) and identity | wire.path,
        conversation=conversation if "messages" in request else None,
        reply=reply,
    )


def _usage(usage: Json) -> Usage:
    """Anthropic's input count leaves out the cache, and its totals leave out compaction."""
    passes = [usage, *(step for step in objects(usage.get("iterations")) if step.get("type") == "compaction")]

    def total(key: str) -> int:
        return sum(part(step, key) for step in passes)

    reads, writes = total("cache_read_input_tokens"), total("cache_creation_input_tokens")
    return Usage(
        input_tokens=None if count(usage, "input_tokens") is None else total("input_tokens") + reads + writes,
        output_tokens=None if count(usage, "output_tokens") is None else total("output_tokens"),
        cache_read_tokens=reads,
        cache_write_tokens=writes,
        cache_write_1h_tokens=sum(
            part(obj(step.get("cache_creation")), "ephemeral_1h_input_tokens") for step in passes
        ),
        reasoning_tokens=part(obj(usage.get("output_tokens_details")), "thinking_tokens"),
        web_searches=part(obj(usage.get("server_tool_use")), "web_search_requests"),
    )


def _message(message: Json) -> ChatMessage:
    name, content = message.get("role"), message.get("content")
    role: Role = "assistant" if name == "assistant" else "system" if name == "system" else "user"
    if isinstance(content, str):
        return ChatMessage(role, content)
    results, pictures = [], []
    for block in objects(content):
        inner = [block]
        if block.get("type") == "tool_result":
            results.append(
                ToolOutput(block.get("content"), block.get("tool_use_id"), failed=bool(block.get("is_error")))
            )
            inner = objects(block.get("content"))
        pictures += [Picture(obj(item.get("source")).get("data")) for item in inner if item.get("type") == "image"]
    return ChatMessage(role, text_in(content), results, pictures)


def _use(block: Json) -> ToolUse:
    return ToolUse(block.get("name"), block.get("input"), block.get("id"))


def _reply(body: Json) -> Reply | None:
    if "content" not in body:
        return None
    uses = [_use(block) for block in objects(body["content"]) if block.get("type") == "tool_use"]
    return Reply(text_in(body["content"], ""), uses)


def _from_stream(chunks: list[Json]) -> tuple[Json, Reply]:
    body: Json = {}
    usage: Json = {}
    reply = StreamedReply()
    for chunk in map(_unwrapped, chunks):
        delta, block = obj(chunk.get("delta")), obj(chunk.get("content_block"))
        body = obj(chunk.get("message")) or body
        # Counts are cumulative, so a later one replaces an earlier one.
        counts = obj(chunk.get("usage") or obj(chunk.get("message")).get("usage"))
        usage |= {key: value for key, value in counts.items() if value or (value == 0 and key not in usage)}
        if block.get("type") == "tool_use":
            reply.start_use(chunk.get("index"), _use(block))
        reply.add_text(block.get("text") or delta.get("text"))
        reply.add_arguments(chunk.get("index"), delta.get("partial_json"))
    return body | {"usage": usage}, reply.finish()


def _unwrapped(chunk: Json) -> Json:
    """boto3 hands over each event of InvokeModelWithResponseStream as bytes inside a chunk."""
    payload = obj(chunk.get("chunk")).get("bytes")
    return obj(parse_if_json(payload.decode(errors="replace"))) if isinstance(payload, bytes) else chunk


API = Api(
    "anthropic.messages",
    r"(?:/v1|/anthropic|^)/messages"
    r"|/publishers/anthropic/models/(?!count-tokens)(?P<model>[^/:]+):(?:streamR|r)awPredict"
    r"|/model/(?:.*/)?(?P<bedrock_model>[\w.-]*anthropic\.[^/]+)/invoke(?:-with-response-stream)?",
    read,
)
