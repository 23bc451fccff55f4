"""What every hook asks of a request, whichever library sends it."""

from collections.abc import Callable
from typing import Any

from wastewatch.sources.emitter.raw_events import snapshot
from wastewatch.sources.providers import is_fetch, is_known

Replacement = tuple[type, str, Callable[..., Any]]
"""A class, the name of one of its methods, and what `instrument` puts in that method's place."""


def is_watched(method: object, url: str) -> bool:
    verb = str(method).upper()
    return is_known(url) if verb == "POST" else verb == "GET" and is_fetch(url)


def body_bytes(body: object) -> bytes:
    """Empty for a file or an iterator, which must not be read twice."""
    if isinstance(body, str):
        return body.encode(errors="replace")
    return bytes(body) if isinstance(body, bytes | bytearray) else b""


def json_bytes(value: object) -> bytes:
    try:
        return snapshot(value)
    except (TypeError, ValueError, RecursionError):
        # Such as half of a surrogate pair, which the sender's own encoder lets through.
        return b""
