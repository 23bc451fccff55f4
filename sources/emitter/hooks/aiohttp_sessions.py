"""aiohttp's sessions."""

from collections.abc import Awaitable, Callable, Iterator
from functools import partial
from typing import Any

from wastewatch.sources.emitter.attempt import HttpAttempt, RequestScope
from wastewatch.sources.emitter.hooks.request_filter import Replacement, body_bytes, is_watched, json_bytes
from wastewatch.sources.emitter.hooks.taps import tap_aiohttp
from wastewatch.sources.emitter.instrumented import instrumented


def aiohttp_methods(aiohttp: Any) -> Iterator[Replacement]:
    original = aiohttp.ClientSession._request

    async def request(session: Any, method: str, str_or_url: Any, **options: Any) -> Any:
        send = partial(original, session, method, str_or_url, **options)
        url = _whole_url(session, str_or_url, options.get("params"))
        if not is_watched(method, url):
            return await send()
        body = body_bytes(options.get("data")) if options.get("json") is None else json_bytes(options["json"])
        return await send_aiohttp(await instrumented.begin_async(url, body), send)

    yield aiohttp.ClientSession, "_request", request


async def send_aiohttp(attempt: HttpAttempt | None, send: Callable[[], Awaitable[Any]]) -> Any:
    if attempt is None:
        return await send()
    with RequestScope(attempt):
        try:
            response = await send()
        except Exception as error:
            # With `raise_for_status`, the answer is only in the exception.
            if isinstance(status := getattr(error, "status", None), int):
                attempt.answered(status)
            raise
    # With mutual TLS, google-auth wraps aiohttp's response in its own.
    tap_aiohttp(getattr(response, "_response", response), attempt)
    return response


def _whole_url(session: Any, given: Any, params: Any) -> str:
    """Empty if it is not a URL: aiohttp then raises its own error."""
    try:
        url = session._build_url(given)
        return str(url.update_query(params) if params else url)
    except (TypeError, ValueError, AssertionError):
        return ""
