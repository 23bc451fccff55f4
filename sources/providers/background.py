"""Background responses, which one request starts and a later one fetches.

Only the finished response is a call. It has the response's id, so that it counts once however often it is fetched.
The requests before it are checkpoints.
"""

import threading

from cachetools import LRUCache
from msgspec.structs import replace

from wastewatch.schemas.codec import checked
from wastewatch.schemas.event import Event

_STARTED = "/started"
_REMEMBERED = 2000
_FROM_THE_REQUEST = (
    *("execution_id", "id", "tags", "request_hash", "stable_hash", "system_hash", "message_count", "prompt"),
    *("keywords", "tool_results", "tools", "images"),
)

_requests = LRUCache[tuple[str, str], Event](_REMEMBERED)
_lock = threading.Lock()


def remember(response_id: str, event: Event) -> None:
    """Keeps what a request said, and whose it is, for when its response is fetched. Thread-safe."""
    with _lock:
        _requests[event.project, response_id] = replace(event)


def forget() -> bool:
    """Returns whether anything was remembered."""
    with _lock:
        had_any = bool(_requests)
        _requests.clear()
    return had_any


def was_started(response_id: str, event: Event) -> bool:
    return (event.project, response_id) in _requests


def as_fetched(response_id: str, event: Event) -> Event:
    """A fetch's event as the call that started it, as far as that is remembered."""
    with _lock:
        started = _requests.get((event.project, response_id))
    known = {name: getattr(started, name) for name in _FROM_THE_REQUEST} if started else {"id": response_id}
    return replace(event, duration_seconds=None, **known)


def checkpoint(response_id: str, event: Event, *, starts: bool) -> Event:
    return checked(
        Event(
            execution_id=event.execution_id,
            project=event.project,
            id=f"{response_id}{_STARTED if starts else '/fetched'}",
            timestamp=event.timestamp,
            tags=event.tags,
            kind="checkpoint",
            name="background response started" if starts else "response fetched",
        )
    )


def started_by(event: Event) -> str:
    """The id of the background response that an event starts, or nothing."""
    return event.id.removesuffix(_STARTED) if event.kind == "checkpoint" and event.id.endswith(_STARTED) else ""
