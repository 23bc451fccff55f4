"""An agent sends its whole history with every call. This parses, hashes and reads only the messages that are new.

Results are the same with or without it: a message is reused only where its bytes are the same.
"""

import hashlib
import os
import re
import threading
from collections.abc import Callable, Hashable, Iterable
from typing import Any, TypeVar, cast

import msgspec
from cachetools import LRUCache

from wastewatch.schemas.errors import InvalidEventError
from wastewatch.sources.json_values import MAX_CONTAINERS, Json, canonical, obj, objects, parse_json

T = TypeVar("T")
HISTORY_KEYS = ("messages", "contents", "input")

_SHORTEST_TEXT = 4096
_MOST_MESSAGES = 10_000
_MESSAGE_BYTES = 200
"""What a message counts for beside its text."""
_REMEMBERED_BYTES = 8 * 2**20
_REMEMBERED_EXECUTIONS = 512
_EXECUTION = re.compile(rb'"execution_id"[ :]{1,8}"?[^",]{0,512}')
_ARRAY_OF_MESSAGES = re.compile(rb"\[\s*\{")
_OPENING_BYTES = 64
_STAND_IN = b'["%s"' % os.urandom(16).hex().encode()
"""For the known start of an array. No input has it, so where it turns up shows what has been cut out."""

# These parse the outer levels of a text, and leave what is inside as raw JSON.
_outline_array = msgspec.json.Decoder(list[msgspec.Raw]).decode
_outline_request = msgspec.json.Decoder(dict[str, msgspec.Raw]).decode
_outline_line = msgspec.json.Decoder(
    dict[str, dict[str, msgspec.Raw] | list[Any] | str | int | float | bool | None]
).decode
_as_json = msgspec.json.Encoder().encode


class AppendOnlyList(list[Any]):
    """The items of an earlier list and some more. Nothing may change it."""

    __slots__ = ("done",)

    def __init__(self, earlier: "AppendOnlyList | None", added: Iterable[Any]) -> None:
        self.done: dict[Hashable, tuple[int, Any]] = {}
        """By the work: how many items it covers, and its result."""
        if earlier:
            self += earlier
            self.done |= earlier.done
        self += added


def fold(items: list[Any], extend: Callable[[T | None, list[Any], int], T]) -> T:
    """`extend(None, items, 0)`. If the result for the first `n` items is known, `extend(result, items, n)`.

    It must be a pure, module-level function that gives the same either way. Nothing may change its results.
    """
    if not isinstance(items, AppendOnlyList):
        return extend(None, items, 0)
    count, result = items.done.get(extend, (0, None))
    if result is None or count < len(items):
        result = extend(result, items, count)
        items.done[extend] = len(items), result
    return cast("T", result)


class _Message(msgspec.Struct, gc=False):
    text: bytes
    value: Any
    canonical: bytes
    readings: dict[Hashable, Any]


class History(AppendOnlyList):
    """A request's messages, with the work already done on them. Nothing may change it."""

    __slots__ = ("_messages", "sha256", "stem")

    def __init__(self, text: bytes, added: list[_Message], earlier: "History | None") -> None:
        """`text` is the whole array, which holds the messages of `earlier` and then those that were added."""
        super().__init__(earlier, [each.value for each in added])
        # Without its closing bracket, the text is what a longer history starts with.
        self.stem: bytes = text[:-1].rstrip()
        self._messages: list[_Message] = earlier._messages + added if earlier else added
        self.sha256: Any = earlier.sha256.copy() if earlier else hashlib.sha256(b"[")
        if earlier and added:
            self.sha256.update(b",")
        self.sha256.update(b",".join([each.canonical for each in added]))


def _parse_messages(text: bytes, depth: int, earlier: History | None) -> list[Any]:
    """A History, unless there are too many messages to remember."""
    rest = text[len(earlier.stem) :].lstrip() if earlier and text.startswith(earlier.stem) else b""
    extended = earlier if rest.startswith((b",", b"]")) else None
    items = parse_json(b"[" + rest.removeprefix(b",") if extended else text, depth, _outline_array)
    if len(extended or ()) + len(items) > _MOST_MESSAGES:
        return cast("list[Any]", parse_json(text, depth))
    # Agents also drop or shorten old messages, and move cache marks.
    known = {each.text: each for each in earlier._messages} if earlier and not extended else {}
    return History(text, [known.get(item) or _message(item, depth + 1) for item in map(bytes, items)], extended)


def _message(text: bytes, depth: int) -> _Message:
    value = parse_json(text, depth)
    return _Message(text, value, canonical(value), {})


def history_digest(messages: list[Any]) -> str:
    """The SHA-256 of the canonical JSON, without its closing bracket."""
    sha256 = messages.sha256 if isinstance(messages, History) else hashlib.sha256(canonical(messages)[:-1])
    return str(sha256.hexdigest())


def read_each(messages: Any, read: Callable[[Json], T]) -> list[T]:
    """`read` of each object in an array. It must be a pure, module-level function; nothing may change its results."""
    if not isinstance(messages, History):
        return [read(message) for message in objects(messages)]
    count, found = messages.done.get(read, (0, None))
    added = []
    for message in messages._messages[count:]:
        if isinstance(message.value, dict):
            if read not in message.readings:
                message.readings[read] = read(message.value)
            added.append(message.readings[read])
    found = AppendOnlyList(found, added)
    messages.done[read] = len(messages), found
    return found


def _size(history: History) -> int:
    size = len(history.stem) + _MESSAGE_BYTES * len(history)
    return min(max(size, _REMEMBERED_BYTES // _REMEMBERED_EXECUTIONS), _REMEMBERED_BYTES)


class _Recent:
    """The latest history of each recent execution, within a bound. Thread-safe."""

    def __init__(self) -> None:
        self._clear()
        os.register_at_fork(after_in_child=self._clear)

    def _clear(self) -> None:
        self._latest = LRUCache[Hashable, History](_REMEMBERED_BYTES, _size)
        self._lock = threading.Lock()

    def stem(self, execution: Hashable) -> bytes:
        with self._lock:
            earlier = self._latest.get(execution)
        return earlier.stem if earlier else b""

    def parse_values(self, request: dict[str, msgspec.Raw], depth: int, execution: Hashable) -> Json:
        """The request, of whose history only the messages that are new to the execution are parsed.

        `depth` is how many levels enclose its values.
        """
        with self._lock:
            earlier = self._latest.pop(execution, None)
        texts = {key: bytes(raw) for key, raw in request.items()}
        key = next((key for key in texts if key in HISTORY_KEYS and _ARRAY_OF_MESSAGES.match(texts[key])), None)
        values = {
            name: _parse_messages(text, depth, earlier) if name == key else parse_json(text, depth)
            for name, text in texts.items()
        }
        if key and isinstance(history := values[key], History):
            with self._lock:
                self._latest[execution] = history
        return values


_recent = _Recent()


def _may_repeat_a_history(text: bytes) -> bool:
    return _SHORTEST_TEXT <= len(text) <= MAX_CONTAINERS and text.startswith(b"{")


def parse_line(line: bytes) -> Any:
    """Like `parse_json`, but fast on a call that repeats the history of its execution's previous call."""
    execution = _EXECUTION.match(line, start) if (start := line.find(b'"execution_id"')) >= 0 else None
    if not (execution and _may_repeat_a_history(line)):
        return parse_json(line)
    fields = _outline_around(_recent.stem(execution[0]), line) or parse_json(line, decode=_outline_line)
    for name, value in fields.items():
        if name == "request" and isinstance(value, dict):
            fields[name] = _recent.parse_values(value, 2, execution[0])
        elif isinstance(value, dict):
            fields[name] = parse_json(_as_json(value), depth=1)
    return fields


def _outline_around(stem: bytes, line: bytes) -> Any:
    """The line's outline, if its history starts with the stem. Even skipping JSON takes far longer than comparing."""
    start = line.find(stem[:_OPENING_BYTES]) if stem else -1
    if start < 0 or not line.startswith(stem, start):
        return None
    try:
        fields = parse_json(line[:start] + _STAND_IN + line[start + len(stem) :], decode=_outline_line)
    except InvalidEventError:
        return None
    request = obj(fields.get("request"))
    for key in request.keys() & HISTORY_KEYS:
        if (text := bytes(request[key])).startswith(_STAND_IN):
            request[key] = stem + text[len(_STAND_IN) :]
            return fields
    return None


def parse_request(body: bytes, execution: Hashable) -> Any:
    """The same for a request's body. `execution` only says where to look for an earlier history."""
    if not _may_repeat_a_history(body):
        return parse_json(body)
    return _recent.parse_values(parse_json(body, decode=_outline_request), 1, execution)
