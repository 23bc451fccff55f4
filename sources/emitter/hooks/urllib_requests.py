"""The standard library's urllib, and urllib3, which requests sends through. Both give a reply as a file object.

Callers need the response itself and no stand-in, so it becomes an instance of a subclass that notes what is read.
"""

from collections.abc import Callable, Iterator
from functools import cache, partial
from typing import Any

from wastewatch.sources.emitter.attempt import HttpAttempt, RequestScope
from wastewatch.sources.emitter.hooks.request_filter import Replacement, body_bytes, is_watched
from wastewatch.sources.emitter.hooks.taps import note_answer
from wastewatch.sources.emitter.instrumented import instrumented


def tap_file(response: Any, attempt: HttpAttempt) -> None:
    if not note_answer(response, attempt):
        response._wastewatch_tap = _FileTap(attempt)
        response.__class__ = _tapped(response.__class__)


class _FileTap:
    """The ways to read call one another, and only the outermost notes the bytes."""

    def __init__(self, attempt: HttpAttempt) -> None:
        self.attempt = attempt
        self.is_busy = False

    def outermost(self, read: Callable[[], Any]) -> Any:
        self.is_busy = True
        try:
            return read()
        except BaseException as error:
            self.attempt.finish(error)
            raise
        finally:
            self.is_busy = False


def _read(name: str, tap: _FileTap, method: Any, *args: Any, **options: Any) -> Any:
    chunk = tap.outermost(partial(method, *args, **options))
    tap.attempt.add(chunk or b"")
    size = args[0] if args else options.get("amt", options.get("n"))
    if (name == "read" and (size is None or size < 0)) or (size != 0 and not chunk):
        tap.attempt.finish()
    return chunk


def _read_into(tap: _FileTap, method: Any, buffer: Any) -> Any:
    count = tap.outermost(partial(method, buffer))
    tap.attempt.add(bytes(memoryview(buffer).cast("B")[:count]))
    if len(buffer) and not count:
        tap.attempt.finish()
    return count


def _iterate(tap: _FileTap, method: Any, *args: Any, **options: Any) -> Iterator[bytes]:
    next_chunk = partial(next, method(*args, **options), None)
    while (chunk := tap.outermost(next_chunk)) is not None:
        tap.attempt.add(chunk)
        yield chunk
    tap.attempt.finish()


def _end(tap: _FileTap, method: Any) -> None:
    try:
        method()
    finally:
        tap.attempt.finish()


def _abandon(tap: _FileTap, method: Any) -> None:
    tap.attempt.finish(timed=False)
    method()


_TAPS: dict[str, Callable[..., Any]] = {
    **{name: partial(_read, name) for name in ("read", "read1", "readline")},
    "readinto": _read_into,
    "read_chunked": _iterate,
    "stream": _iterate,
    "close": _end,
    "drain_conn": _end,
    "__del__": _abandon,
}


@cache
def _tapped(kind: type) -> type:
    def tapped_method(name: str) -> Callable[..., Any]:
        def method(response: Any, *args: Any, **options: Any) -> Any:
            tap, original = response._wastewatch_tap, partial(getattr(kind, name), response)
            return original(*args, **options) if tap.is_busy else _TAPS[name](tap, original, *args, **options)

        return method

    methods = {name: tapped_method(name) for name in _TAPS if hasattr(kind, name)}
    return type(kind.__name__, (kind,), {"__slots__": (), "__module__": kind.__module__, **methods})


def urllib_methods(urllib_request: Any) -> Iterator[Replacement]:
    original = urllib_request.AbstractHTTPHandler.do_open

    def do_open(handler: Any, http_class: Any, req: Any, **options: Any) -> Any:
        return _send(req.get_method(), req.full_url, req.data, partial(original, handler, http_class, req, **options))

    yield urllib_request.AbstractHTTPHandler, "do_open", do_open


def urllib3_methods(urllib3: Any) -> Iterator[Replacement]:
    # `_make_request` is one attempt, but before version 2 it gave no response of urllib3's own.
    is_old = urllib3.__version__.startswith("1.")
    name, names = ("urlopen", ["method", "url", "body"]) if is_old else ("_make_request", ["", "method", "url", "body"])
    original = getattr(urllib3.HTTPConnectionPool, name)

    def request(pool: Any, *args: Any, **options: Any) -> Any:
        given = dict(zip(names, args, strict=False)) | options
        # Through a proxy, the target is a whole URL already.
        target = str(given.get("url"))
        url = f"{pool.scheme}://{_bracketed(pool.host)}{target}" if target.startswith("/") else target
        return _send(given.get("method"), url, given.get("body"), partial(original, pool, *args, **options))

    yield urllib3.HTTPConnectionPool, name, request


def _bracketed(host: str) -> str:
    return f"[{host}]" if ":" in host else host


def _send(method: object, url: str, body: object, send: Callable[[], Any]) -> Any:
    attempt = instrumented.begin(url, body_bytes(body)) if is_watched(method, url) else None
    if attempt is None:
        return send()
    with RequestScope(attempt):
        response = send()
    tap_file(response, attempt)
    return response
