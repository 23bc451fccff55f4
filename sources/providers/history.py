"""An agent sends its whole history with every call. This parses, hashes and reads only the messages that are new.

Results are the same with or without it: a message is reused only where its bytes are the same.
"""

import hashlib
import os
import re
import threading
from collections import OrderedDict
from collections.abc import Callable, Hashable, Iterable
from typing import Any, TypedDict, TypeVar, cast

import msgspec

from wastewatch.schemas.errors import InvalidEventError
from wastewatch.sources.json_values import MAX_CONTAINERS, Json, canonical, check_depth, objects, parse_json

T = TypeVar("T")
HISTORY_KEYS = ("messages", "contents", "input")

_SHORTEST_TEXT = 4096
_MOST_MESSAGES = 10_000
_MESSAGE_BYTES = 200
"""What a message counts for beside its text."""
_REMEMBERED_BYTES = 8 * 2**20
_REMEMBERED_EXECUTIONS = 512
_OPENING_BYTES = 64
_EXECUTION = re.compile(rb'"execution_id"[ :]{1,8}"?[^",]{0,512}')
_ELISION = b'["%s"' % os.urandom(16).hex().encode()
"""Takes the place of a known history while the JSON around that is parsed. It is random, so that no input has it."""
_ARRAY_OF_MESSAGES = re.compile(rb"\[\s*\{|" + re.escape(_ELISION))


class Growing(list[Any]):
    """The items of an earlier list and some more. Nothing may change it."""

    __slots__ = ("done",)

    def __init__(self, earlier: "Growing | None", added: Iterable[Any]) -> None:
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
    if not isinstance(items, Growing):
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


class History(Growing):
    """A request's messages, with the work already done on them. Nothing may change it."""

    __slots__ = ("_messages", "sha256", "stem")

    def __init__(self, text: bytes, earlier: "History | None") -> None:
        # Without its closing bracket, the text is what a longer history starts with.
        self.stem: bytes = text[:-1].rstrip()
        if len(items := _outline_array(text)) > _MOST_MESSAGES:
            raise InvalidEventError(f"a history may have {_MOST_MESSAGES:,} messages")
        if earlier and text.startswith(_ELISION):
            added = [_message(bytes(item)) for item in items[1:]]
            self.stem = earlier.stem + self.stem[len(_ELISION) :]
            self._messages: list[_Message] = earlier._messages + added
            self.sha256: Any = earlier.sha256.copy()
            self.sha256.update(b"," if added else b"")
        else:
            # Agents also drop or shorten old messages, and move cache marks.
            known = {each.text: each for each in earlier._messages} if earlier else {}
            self._messages = added = [known.get(item) or _message(item) for item in map(bytes, items)]
            earlier, self.sha256 = None, hashlib.sha256(b"[")
        self.sha256.update(b",".join([each.canonical for each in added]))
        super().__init__(earlier, [each.value for each in added])

    def _size(self) -> int:
        return len(self.stem) + _MESSAGE_BYTES * len(self)


def _message(text: bytes) -> _Message:
    value = parse_json(text, depth=3)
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
    found = Growing(found, added)
    messages.done[read] = len(messages), found
    return found


class _Call(TypedDict, total=False):
    """Every key that a call's line may have, and those that would make it something else."""

    request: dict[str, msgspec.Raw]
    response: Any
    response_headers: Any
    url: Any
    status: Any
    error: Any
    duration_seconds: Any
    execution_id: Any
    project: Any
    id: Any
    timestamp: Any
    tags: Any
    checkpoint: Any
    long_running: Any
    end: Any
    event: Any
    usage: Any


_Outliner = Callable[[bytes], tuple[Json, Json]]
"""Gives a document and the request in it, with the request's values as raw JSON."""

_outline_call = msgspec.json.Decoder(_Call).decode
_outline_object = msgspec.json.Decoder(dict[str, msgspec.Raw]).decode
_outline_array = msgspec.json.Decoder(list[msgspec.Raw]).decode


class _Recent:
    """The latest history of each recent execution, within a bound. Thread-safe."""

    def __init__(self) -> None:
        self.clear()
        os.register_at_fork(after_in_child=self.clear)

    def clear(self) -> None:
        self._latest: OrderedDict[Hashable, History] = OrderedDict()
        self._bytes = 0
        self._lock = threading.Lock()

    def parse(self, text: bytes, execution: Hashable, outline: _Outliner) -> Any:
        if not _SHORTEST_TEXT <= len(text) <= MAX_CONTAINERS:
            return parse_json(text)
        earlier = self._latest.get(execution)
        try:
            document, history = _parse_after(earlier, text, outline)
        except (msgspec.DecodeError, InvalidEventError, UnicodeDecodeError, RecursionError):
            # The plain parser names the fault, or mends it.
            document, history = parse_json(text), None
        self._remember(execution, history)
        return document

    def _remember(self, execution: Hashable, history: History | None) -> None:
        with self._lock:
            if (replaced := self._latest.pop(execution, None)) is not None:
                self._bytes -= replaced._size()
            if history:
                self._latest[execution] = history
                self._bytes += history._size()
            while self._bytes > _REMEMBERED_BYTES or len(self._latest) > _REMEMBERED_EXECUTIONS:
                self._bytes -= self._latest.popitem(last=False)[1]._size()


def _parse_after(earlier: History | None, text: bytes, outline: _Outliner) -> tuple[Json, History | None]:
    """The document and its history. Where the text repeats the earlier history, the parser is spared that part."""
    is_elided, history = False, None
    if earlier and (start := text.find(earlier.stem[:_OPENING_BYTES])) >= 0 and text.startswith(earlier.stem, start):
        is_elided, text = True, text[:start] + _ELISION + text[start + len(earlier.stem) :]
    document, request = outline(text)
    for key, raw in request.items():
        value = bytes(raw)
        if history is None and key in HISTORY_KEYS and _ARRAY_OF_MESSAGES.match(value):
            request[key] = history = History(value, earlier)
            is_elided &= not value.startswith(_ELISION)
        else:
            request[key] = parse_json(value, depth=2)
    if is_elided:
        raise InvalidEventError("the earlier history stands elsewhere, as in a field that quotes it")
    return document, history


def _request(body: bytes) -> tuple[Json, Json]:
    request = _outline_object(body if body.isascii() else body.decode())
    return request, request


def _call(line: bytes) -> tuple[Json, Json]:
    fields: Json = dict(_outline_call(line if line.isascii() else line.decode()))
    if not (fields.get("url") and (request := fields.pop("request", None))):
        raise InvalidEventError("not a call")
    check_depth(fields)
    return fields | {"request": request}, request


_recent = _Recent()


def parse_line(line: bytes) -> Any:
    """Like `parse_json`, but fast on a call that repeats the history of its execution's previous call."""
    execution = _EXECUTION.match(line, start) if (start := line.find(b'"execution_id"')) >= 0 else None
    return _recent.parse(line, execution[0], _call) if execution else parse_json(line)


def parse_request(body: bytes, execution: Hashable) -> Any:
    """The same for a request's body. `execution` only says where to look for an earlier history."""
    return _recent.parse(body, execution, _request)
