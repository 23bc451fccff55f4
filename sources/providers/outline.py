"""What an event needs to know of a conversation's earlier messages. It is extended as the conversation grows."""

from collections.abc import Sequence

from msgspec import Struct
from msgspec.structs import replace

from wastewatch.schemas.event import MAX_TURNS
from wastewatch.sources.growing import fold
from wastewatch.sources.loose import string
from wastewatch.sources.providers.reading import ChatMessage
from wastewatch.sources.providers.result_excerpts import COMPARED_RESULTS, OPENING_CHARS
from wastewatch.sources.providers.tool_results import result_text

_LINKED_REPLIES = 3
_TOOL_NAME_CHARS = 64


class Outline(Struct, gc=False):
    """Positions count from the first message."""

    leading: int = 0
    """The number of system messages at the start."""
    history: int = 0
    """The number of messages up to and including the last assistant message."""
    replies: tuple[int, ...] = ()
    """Where the latest runs of assistant messages begin, the last one first. One that answers nothing is left out."""
    system_texts: tuple[str, ...] = ()
    prompt: str = ""
    """The last text of the user's."""
    prompt_follows_reply: bool = False
    turns: tuple[ChatMessage, ...] = ()
    """The last messages in which the user or the assistant says something."""
    has_pictures: bool = False
    earlier_results: tuple[str, ...] = ()
    """The starts of the last tool results in the history."""
    tool_of_call: dict[str, str] = {}
    result_chars: dict[str, int] = {}
    """By tool, the length of its results that are plain text."""
    other_results: tuple[tuple[str, int], ...] = ()
    """The tool and the message of each other result."""


def outline_of(messages: list[ChatMessage]) -> Outline:
    """Results are shared, so nothing may change them."""
    return fold(messages, _extended)


def _extended(earlier: Outline | None, messages: list[ChatMessage], start: int) -> Outline:
    earlier = earlier or Outline()
    outline = replace(earlier, tool_of_call=earlier.tool_of_call.copy(), result_chars=earlier.result_chars.copy())
    system_texts: list[str] = []
    other_results: list[tuple[str, int]] = []
    for position, message in enumerate(messages[start:], start):
        if message.pictures:
            outline.has_pictures = True
        says_something = message.text and not message.text.isspace()
        if says_something and message.role in ("user", "assistant"):
            outline.turns = (*outline.turns[1 - MAX_TURNS :], message)
        if message.role == "assistant":
            if position > outline.leading and position > outline.history:
                outline.replies = (position, *outline.replies[: _LINKED_REPLIES - 1])
            outline.history = position + 1
        elif message.role == "user" and says_something:
            outline.prompt, outline.prompt_follows_reply = message.text, outline.history > 0
        elif message.role == "system":
            system_texts.append(message.text)
            if position == outline.leading:
                outline.leading += 1
                continue
        for use in message.uses:
            outline.tool_of_call[string(use.id)] = string(use.name)
        for result in message.results:
            tool = (string(result.name) or outline.tool_of_call.get(string(result.call_id), ""))[:_TOOL_NAME_CHARS]
            outline.result_chars[tool] = outline.result_chars.get(tool, 0) + len(string(result.content))
            if not isinstance(result.content, str):
                other_results.append((tool, position))
    outline.system_texts += (*system_texts,)
    outline.other_results += (*other_results,)
    starts = _result_starts(messages[earlier.history : outline.history])
    outline.earlier_results = (*earlier.earlier_results, *starts)[-COMPARED_RESULTS:]
    return outline


def _result_starts(messages: Sequence[ChatMessage]) -> list[str]:
    results = [result for message in messages for result in message.results]
    return [result_text(result)[:OPENING_CHARS] for result in results[-COMPARED_RESULTS:]]
