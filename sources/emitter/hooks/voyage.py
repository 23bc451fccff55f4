"""Voyage, whose clients own no connection: each call builds a requestor that uses the module's sessions.

So the requestor's class is patched, once. A wrapped client is known by its base URL, the one object that it hands
to the requestor. Other clients pass through untouched.
"""

import importlib
from functools import cache, wraps
from typing import Any

from wastewatch.sources.emitter.emitter import Emitter
from wastewatch.sources.emitter.hooks.taps import tap_aiohttp
from wastewatch.sources.emitter.raw_events import snapshot


class _WatchedUrl(str):
    emitter: Emitter

    def __reduce__(self) -> tuple[Any, ...]:
        return str, (str(self),)

    def __deepcopy__(self, memo: object) -> "_WatchedUrl":
        return self


def hook_voyage(client: Any, emitter: Emitter) -> None:
    # A client with no base URL has no key, and runs only local models.
    if base_url := client._params["base_url"]:
        _patch_requestor()
        client._params["base_url"] = watched = _WatchedUrl(base_url)
        watched.emitter = emitter


@cache
def _patch_requestor() -> None:
    requestor = importlib.import_module("voyageai.api_resources.api_requestor").APIRequestor
    request_raw, arequest_raw = requestor.request_raw, requestor.arequest_raw

    @wraps(request_raw)
    def watched(self: Any, method: str, url: str, **options: Any) -> Any:
        base = self.base_url
        attempt = base.emitter.begin(base + url, _body(options)) if isinstance(base, _WatchedUrl) else None
        if attempt is None:
            return request_raw(self, method, url, **options)
        try:
            response = request_raw(self, method, url, **options)
            attempt.answered(response.status_code)
            attempt.add(response.content)
        except BaseException as error:
            attempt.finish(error)
            raise
        attempt.finish()
        return response

    @wraps(arequest_raw)
    async def watched_async(self: Any, method: str, url: str, session: Any, **options: Any) -> Any:
        base = self.base_url
        attempt = await base.emitter.begin_async(base + url, _body(options)) if isinstance(base, _WatchedUrl) else None
        if attempt is None:
            return await arequest_raw(self, method, url, session, **options)
        try:
            response = await arequest_raw(self, method, url, session, **options)
        except BaseException as error:
            attempt.finish(error)
            raise
        tap_aiohttp(response, attempt)
        return response

    requestor.request_raw, requestor.arequest_raw = watched, watched_async


def _body(options: dict[str, Any]) -> bytes:
    try:
        return snapshot(options.get("params"))
    except (TypeError, ValueError, RecursionError):
        # Such as half of a surrogate pair, which the SDK's own encoder lets through.
        return b""
