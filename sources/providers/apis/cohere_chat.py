"""Cohere chat, versions 1 and 2. Usage is `billed_units`, which leaves out Cohere's own preamble."""

from typing import Any

from wastewatch.schemas.event import Usage
from wastewatch.sources.json_values import Json, count, obj, objects, string
from wastewatch.sources.providers.openai_content import read_messages, text_in, uses_in
from wastewatch.sources.providers.parsed_call import (
    ChatMessage,
    Conversation,
    ParsedCall,
    Reply,
    Role,
    ToolOutput,
    ToolUse,
)
from wastewatch.sources.providers.streamed import StreamedReply
from wastewatch.sources.providers.wire import Api, Wire

_V1_ROLES: dict[str, Role] = {"CHATBOT": "assistant", "SYSTEM": "system", "TOOL": "tool"}


def read(wire: Wire) -> ParsedCall:
    body, reply = _from_stream(wire.chunks) if wire.chunks else (wire.body, _reply(wire.body))
    billed = obj(obj(body.get("usage") or body.get("meta")).get("billed_units"))
    usage = Usage(input_tokens=count(billed, "input_tokens"), output_tokens=count(billed, "output_tokens"))
    identity = wire.identity()
    if identity and identity.get("conversation_id"):
        # The provider holds the history, so only its size shows that the same words are a later turn.
        identity["history_tokens"] = usage.input_tokens
    finish = string(body.get("finish_reason"))
    return ParsedCall(
        id=body.get("id") or body.get("generation_id") or body.get("response_id"),
        error=finish if finish in ("ERROR", "TIMEOUT") else "",
        usage=usage,
        identity=identity,
        conversation=_conversation(wire.request) if wire.request else None,
        reply=reply,
    )


def _conversation(request: Json) -> Conversation:
    tools = objects(request.get("tools"))
    if "messages" in request:
        return Conversation(messages=read_messages(request["messages"]), tools=tools)
    messages = [_v1_message(turn, turn.get("role")) for turn in [*objects(request.get("chat_history")), request]]
    return Conversation(messages=messages, system=string(request.get("preamble")), tools=tools)


def _v1_message(turn: Json, role: Any) -> ChatMessage:
    results = [
        ToolOutput(result.get("outputs"), name=obj(result.get("call")).get("name"))
        for result in objects(turn.get("tool_results"))
    ]
    return ChatMessage(_V1_ROLES.get(string(role).upper(), "user"), string(turn.get("message")), results)


def _reply(body: Json) -> Reply | None:
    if message := obj(body.get("message")):
        return Reply(text_in(message.get("content"), ""), uses_in(message))
    uses = [ToolUse(call.get("name"), call.get("parameters")) for call in objects(body.get("tool_calls"))]
    return Reply(string(body["text"]), uses) if "text" in body else None


def _from_stream(chunks: list[Json]) -> tuple[Json, Reply | None]:
    body: Json = {}
    reply = StreamedReply()
    for chunk in chunks:
        if whole := obj(chunk.get("response")):
            return {"finish_reason": chunk.get("finish_reason")} | whole, _reply(whole)
        delta = obj(chunk.get("delta"))
        body |= chunk | delta
        message = obj(delta.get("message"))
        reply.add_text(obj(message.get("content")).get("text") or chunk.get("text"))
        for use in uses_in({"tool_calls": [message.get("tool_calls")]}):
            if chunk.get("type") == "tool-call-start":
                reply.start_use(chunk.get("index"), use)
            reply.add_arguments(chunk.get("index"), use.arguments)
    return body, reply.finish()


API = Api("cohere.chat", r"/v[12]/chat", read)
