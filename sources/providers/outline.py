"""What an event needs to know of a conversation's earlier messages. It is extended as the conversation grows.

A tool's result carries an excerpt only if a loop may be made of it, which keeps most events as small as they would be
without excerpts. The worker decides whether to keep one, so that no emitter needs a setting.
"""

import re
from collections.abc import Iterable, Sequence
from functools import lru_cache

from msgspec import Struct
from msgspec.structs import replace

from wastewatch.schemas.event import MAX_TURNS
from wastewatch.schemas.redaction import excerpt
from wastewatch.sources.json_values import string
from wastewatch.sources.providers.history import fold
from wastewatch.sources.providers.parsed_call import ChatMessage
from wastewatch.sources.providers.tool_results import result_text

COMPARED_RESULTS = 32
OPENING_CHARS = 400
_OPENING_WORDS = 24
_WORD = re.compile(r"(?<![\w-])[^\W\d]+(?![\w-])")
_LINKED_REPLIES = 3
_TOOL_NAME_CHARS = 64


def result_excerpts(results: list[str], earlier: Iterable[str], *, goes_on: bool) -> list[str]:
    """For each result, its excerpt if it starts like one of the request's earlier results, and otherwise nothing.

    A request may hold no earlier results because the provider or the agent keeps the history. Then any result may
    be a repeat, and has an excerpt if the reply `goes_on` to call a tool.
    """
    if not results:
        return []
    known = {_opening(text[:OPENING_CHARS]) for text in earlier}
    may_repeat = [_opening(text[:OPENING_CHARS]) in known if known else goes_on for text in results]
    return [_encodable(excerpt(text)) if carried else "" for text, carried in zip(results, may_repeat, strict=True)]


@lru_cache(maxsize=2048)
def _opening(text: str) -> str:
    """Its first words, without those that have digits: times and ids change from one repeat to the next."""
    return " ".join(_WORD.findall(text)[:_OPENING_WORDS])


def _encodable(text: str) -> str:
    return text if text.isascii() else text.encode(errors="replace").decode()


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
