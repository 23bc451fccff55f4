"""One conversation of a coding agent. Its log has each message once, and a call's event is made from those so far."""

import re
from collections import deque
from collections.abc import Iterable
from typing import Any, NamedTuple

from msgspec.structs import replace

from wastewatch.schemas.event import MAX_TURNS, Event, PreviousCall, ToolResult, Usage
from wastewatch.schemas.hashing import digest
from wastewatch.sources.agents.context import CHARS_PER_TOKEN, Context
from wastewatch.sources.json_text import canonical
from wastewatch.sources.loose import string
from wastewatch.sources.providers.events import complete
from wastewatch.sources.providers.reading import ChatMessage, Conversation, Reading, Reply
from wastewatch.sources.settings import CaptureSettings

MAIN = "main"
_HOUR_SECONDS = 3600
_MOST_NEW_MESSAGES = 1024
_MOST_NEW_CHARS = 64 * 2**20
"""Providers take no request of this size, so the agent has dropped some of them."""
_FROM_THE_PROGRAM = re.compile(
    r"\s*(?:<(?!command-)[\w -]{1,60}>.*</[\w -]{1,60}>\s*\Z|# AGENTS\.md instructions)", re.S
)
_EARLIER_REPLY = ChatMessage("assistant")
_NO_CAUSE = ("", "unavailable", "previous_message_not_found")


class Request(NamedTuple):
    """What was new in a call, and when it began."""

    at: float
    messages: list[ChatMessage]
    change: str
    """The part of the prompt's start that the log shows to have changed, as a `cache_miss_reason`."""


class _Unsent:
    """The latest messages since the last request, within a bound."""

    def __init__(self, messages: Iterable[ChatMessage] = ()) -> None:
        self.messages: deque[ChatMessage] = deque()
        self._chars = 0
        for message in messages:
            self.add(message)

    def add(self, message: ChatMessage) -> None:
        self.messages.append(message)
        self._chars += _chars(message)
        while len(self.messages) > _MOST_NEW_MESSAGES or self._chars > _MOST_NEW_CHARS:
            self._chars -= _chars(self.messages.popleft())


def _chars(message: ChatMessage) -> int:
    parts = [*(result.content for result in message.results), *(picture.data for picture in message.pictures)]
    return len(message.text) + sum(len(part if isinstance(part, str) else canonical(part)) for part in parts)


class Thread:
    def __init__(self, name: str, settings: CaptureSettings) -> None:
        self.name = name
        self.system = ""
        self.tools: list[Any] = []
        self.previous: PreviousCall | None = None
        self._settings = settings
        self._context = Context()
        self._new = _Unsent()
        self._turns: deque[ChatMessage] = deque(maxlen=MAX_TURNS)
        self._prompt: ChatMessage | None = None
        self._asked_for: dict[str, Any] = {}
        self._messages = 0
        self._last_call = ""
        self._ready_at = self._replied_at = 0.0
        self._compacted = False
        self._change = ""

    def add(self, message: ChatMessage, at: float, *, typed: bool = True) -> None:
        """A message for the next request. Text that the program wrote in the user's name is no prompt."""
        if message.role == "user" and message.text and (not typed or _FROM_THE_PROGRAM.match(message.text)):
            message = replace(message, role="tool")
        self._new.add(message)
        self._messages += 1
        self.ready(at)

    def ready(self, at: float) -> None:
        """The next request was not sent before this time."""
        self._ready_at = max(self._ready_at, at)

    def load_tools(self) -> None:
        """The next request has tool definitions that the agent has only now asked for."""
        self._change = "log_tools_loaded"

    def start_with(self, system: str, tools: list[Any]) -> None:
        """The next request's system prompt and tool definitions."""
        if self.tools and tools and tools != self.tools:
            self._change = self._change or "log_tools_changed"
        elif self.system and system and system != self.system:
            self._change = self._change or "log_system_changed"
        self.system, self.tools = system, tools

    def compact(self, *, wholly: bool = True) -> None:
        self._compacted = True
        if wholly:
            self._new = _Unsent()
            self._turns.clear()
            self._context.clear()
            self._messages = 0

    def begin(self, at: float) -> Request:
        """A reply's first line, which is written some time after its request was sent."""
        request = Request(self._start(at), list(self._new.messages), self._change)
        self._new = _Unsent()
        self._ready_at, self._change = 0.0, ""
        return request

    def abandon(self, request: Request) -> None:
        """Its reply was interrupted, and has no usage. The next request has the same messages."""
        self._new = _Unsent([*request.messages, *self._new.messages])

    def fail(self, event: Event, at: float) -> Event:
        """Completes the event of a request that got an error at this time."""
        event.timestamp, event.thread, event.tool_results = self._start(at), self.name, []
        event.model = self.previous.model if self.previous else ""
        self._identify(event, self._messages)
        return complete(event, Reading(), self._settings)

    def finish(self, event: Event, request: Request, reading: Reading, at: float) -> Event:
        """Completes the event of a reply that ended at this time. Raises InvalidEventError."""
        for message in request.messages:
            for result in message.results:
                result.name = result.name or self._asked_for.get(string(result.call_id), "")
        sent = self._messages - len(self._new.messages)
        self._identify(event, sent)
        reply = reading.reply or Reply()
        reading.conversation = self._conversation(request.messages, reply)
        event.timestamp, event.duration_seconds = request.at, round(max(at - request.at, 0), 3)
        event.thread, event.previous, event.compacted = self.name, self.previous, self._compacted
        event = complete(event, reading, self._settings)
        event.message_count = max(sent, 0)
        if reply.uses:
            event.turns = []
        if self.name != MAIN:
            # A sub-agent has not seen what other threads have, so reading the same file is no repeat.
            for described in event.tool_results or []:
                set_apart(described, self.name)
        if request.change and event.cache_miss_reason in _NO_CAUSE:
            event.cache_miss_reason = request.change
        self._remember(event, request, reply)
        self._replied_at = at
        return event

    def _start(self, at: float) -> float:
        return min(max(self._ready_at, self._replied_at), at) if self._ready_at else at

    def _identify(self, event: Event, messages: int) -> None:
        """A log does not have the whole request, so it has no prefix, and only its retries are known to be the same."""
        place = [event.execution_id, self.name, self._last_call, messages]
        event.request_hash = event.stable_hash = digest(canonical(place))

    def _conversation(self, new: list[ChatMessage], reply: Reply) -> Conversation:
        """As much of the history as an event describes: the latest prompt, all that is new, and an answer's turns."""
        history = [] if reply.uses else list(self._turns)
        if self._prompt and not any(turn is self._prompt for turn in history):
            history.insert(0, self._prompt)
        if self._last_call:
            history.append(_EARLIER_REPLY)
        messages = [*history, *(message for message in new if message.role != "system")]
        return Conversation(messages=messages, system=self.system, tools=self.tools)

    def _remember(self, event: Event, request: Request, reply: Reply) -> None:
        for message in request.messages:
            if message.role == "user" and message.text.strip():
                self._prompt = ChatMessage("user", message.text)
                self._turns.append(self._prompt)
        # What an agent says between tool calls answers nobody.
        if event.answered:
            self._turns.append(ChatMessage("assistant", reply.text))
        self._asked_for = {string(use.id): use.name for use in reply.uses}
        self._messages += 1
        self._last_call = event.id
        if event.usage and event.usage.input_tokens:
            self._measure(event, event.usage, request, len(reply.text) + len(canonical(reply.uses)))

    def _measure(self, event: Event, usage: Usage, request: Request, reply_chars: int) -> None:
        # A pass, such as an advisor's, is a request with a context of its own.
        passes = [each.usage for each in event.passes]
        size = max((usage.input_tokens or 0) - sum(each.input_tokens or 0 for each in passes), 0)
        cached = min(max(_cached(usage) - sum(map(_cached, passes)), 0), size)
        reply_tokens = max(usage.output_tokens or 0, reply_chars // CHARS_PER_TOKEN)
        event.start_tokens, event.carried = self._context.add(request.messages, size, reply_tokens)

        lifetime = self.previous.lifetime_seconds if self.previous else 0
        if usage.cache_write_tokens:
            lifetime = _HOUR_SECONDS if 2 * usage.cache_write_1h_tokens > usage.cache_write_tokens else 0
        self.previous = PreviousCall(event.timestamp, event.model, size, cached, lifetime)
        self._compacted = False


def set_apart(result: ToolResult, group: str) -> None:
    """Makes it equal only to results of the same group."""
    result.hash = digest(group + result.hash)
    result.hash_without_ids = result.hash_without_ids and digest(group + result.hash_without_ids)


def _cached(usage: Usage) -> int:
    return usage.cache_read_tokens + usage.cache_write_tokens
