"""An agent sends its whole history with every call. This parses, hashes and reads only what was added.

Results are the same with or without it: a history is reused only when its bytes start the next one.
"""

import hashlib
import threading
from collections import OrderedDict
from collections.abc import Callable
from typing import Any, TypedDict, TypeVar

import msgspec

from wastewatch.schemas.errors import InvalidEventError
from wastewatch.sources.json_text import MAX_CONTAINERS, canonical, check_depth, parse_json
from wastewatch.sources.loose import Json, objects

T = TypeVar("T")

HISTORY_KEYS = ("messages", "contents", "input")

_SHORTEST_LINE = 4096
_REMEMBERED_BYTES = 8 * 2**20
_REMEMBERED_EXECUTIONS = 512


class History(list[Any]):
    """A request's messages, with the work already done on them. Nothing may change it."""

    def __init__(self, text: bytes, earlier: "History | None") -> None:
        # Without its closing bracket, the text is what a longer history starts with.
        self.stem = text[:-1].rstrip()
        if earlier and text.startswith(earlier.stem) and (rest := text[len(earlier.stem) :].lstrip())[0] in b",]":
            added = parse_json(b"[" + rest.removeprefix(b","), depth=2)
            super().__init__(earlier + added)
            self.sha256: Any = earlier.sha256.copy()
            self.sha256.update(b"," + canonical(added)[1:-1] if added else b"")
            self.done: dict[Callable[[Json], Any], tuple[int, list[Any]]] = earlier.done.copy()
        else:
            super().__init__(parse_json(text, depth=2))
            self.sha256 = hashlib.sha256(canonical(self)[:-1])
            self.done = {}


def history_digest(messages: list[Any]) -> str:
    """The SHA-256 of the canonical JSON, without its closing bracket."""
    sha256 = messages.sha256 if isinstance(messages, History) else hashlib.sha256(canonical(messages)[:-1])
    return str(sha256.hexdigest())


def read_each(messages: Any, read: Callable[[Json], T]) -> list[T]:
    """`read` of each object in an array. It must be a pure, module-level function; nothing may change its results."""
    if not isinstance(messages, History):
        return [read(message) for message in objects(messages)]
    count, found = messages.done.get(read, (0, []))
    found = found + [read(message) for message in objects(messages[count:])]
    messages.done[read] = len(messages), found
    return found


class _Recent:
    """The latest history of each recent execution, within a bound. Thread-safe."""

    def __init__(self) -> None:
        self._histories: OrderedDict[bytes, History] = OrderedDict()
        self._bytes = 0
        self._lock = threading.Lock()

    def extend(self, execution: bytes, text: bytes) -> History:
        history = History(text, self._histories.get(execution))
        with self._lock:
            if (replaced := self._histories.pop(execution, None)) is not None:
                self._bytes -= len(replaced.stem)
            self._histories[execution] = history
            self._bytes += len(history.stem)
            while self._bytes > _REMEMBERED_BYTES or len(self._histories) > _REMEMBERED_EXECUTIONS:
                self._bytes -= len(self._histories.popitem(last=False)[1].stem)
        return history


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


_recent = _Recent()
_outline = msgspec.json.Decoder(_Call).decode


def parse_line(line: bytes) -> Any:
    """Like `parse_json`, but fast on a call that repeats the history of its execution's previous call."""
    if _SHORTEST_LINE <= len(line) <= MAX_CONTAINERS:
        try:
            fields: Json = dict(_outline(line if line.isascii() else line.decode()))
            if fields.get("url") and (request := fields.pop("request", None)):
                check_depth(fields)
                execution = canonical([fields.get("project"), fields.get("execution_id")])[:1024]
                fields["request"] = {key: _parse(key, bytes(text), execution) for key, text in request.items()}
                return fields
        except (msgspec.DecodeError, InvalidEventError, UnicodeDecodeError, RecursionError):
            pass  # The plain parser names the fault, or mends it.
    return parse_json(line)


def _parse(key: str, text: bytes, execution: bytes) -> Any:
    if key in HISTORY_KEYS and text.startswith(b"["):
        return _recent.extend(execution, text)
    return parse_json(text, depth=2)
