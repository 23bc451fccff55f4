"""Messages in the shape of OpenAI's chat API, which Responses, Cohere v2 and most other hosts share."""

from typing import Any

from wastewatch.sources.json_values import Json, obj, objects, string
from wastewatch.sources.providers.history import read_each
from wastewatch.sources.providers.parsed_call import ChatMessage, Picture, Role, ToolOutput, ToolUse

ROLES: dict[str, Role] = {
    "system": "system",
    "developer": "system",
    "user": "user",
    "assistant": "assistant",
    "tool": "tool",
    "function": "tool",
}


def read_messages(messages: Any) -> list[ChatMessage]:
    return read_each(messages, read_message)


def read_message(message: Json) -> ChatMessage:
    name, content = message.get("role"), message.get("content")
    role = ROLES.get(name, "user") if type(name) is str else "user"
    if role == "tool":
        results = (ToolOutput(content, message.get("tool_call_id"), message.get("name")),)
        return ChatMessage(role, "", results, () if type(content) is str else pictures_in(content))
    uses = uses_in(message) if "tool_calls" in message else ()
    if type(content) is str or not content:
        return ChatMessage(role, content or "", uses=uses)
    return ChatMessage(role, text_in(content), (), pictures_in(content), uses)


def text_in(content: Any, separator: str = "\n") -> str:
    """The text of a string, or of a list of parts. Reasoning is left out."""
    if isinstance(content, str):
        return content
    texts = (block.get("text") or block.get("refusal") for block in objects(content))
    return separator.join(filter(None, map(string, texts)))


def pictures_in(content: Any) -> list[Picture]:
    pictures = []
    for block in objects(content):
        if block.get("type") in ("image_url", "input_image", "computer_screenshot"):
            source = block.get("image_url")
            detail = string(obj(source).get("detail") or block.get("detail"))
            pictures.append(Picture(obj(source).get("url", source), detail))
    return pictures


def uses_in(message: Json) -> list[ToolUse]:
    uses = []
    for call in objects(message.get("tool_calls")):
        function = obj(call.get("function") or call.get("custom"))
        uses.append(ToolUse(function.get("name"), function.get("arguments", function.get("input")), call.get("id")))
    if legacy := obj(message.get("function_call")):
        uses.append(ToolUse(legacy.get("name"), legacy.get("arguments")))
    return uses
