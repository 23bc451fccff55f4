"""Voyage, whose clients own no connection: each call builds a requestor that uses the module's sessions.

So the requestor's class is patched, once. A wrapped client is known by its base URL, the one object that it hands
to the requestor. Other clients pass through untouched.
"""

import importlib
from functools import cache, partial, wraps
from typing import Any

from wastewatch.sources.emitter.attempt import RequestScope
from wastewatch.sources.emitter.emitter import Emitter
from wastewatch.sources.emitter.hooks.aiohttp_sessions import send_aiohttp
from wastewatch.sources.emitter.hooks.request_filter import json_bytes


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
        with RequestScope(attempt):
            response = request_raw(self, method, url, **options)
            attempt.answered(response.status_code)
            attempt.add(response.content)
        attempt.finish()
        return response

    @wraps(arequest_raw)
    async def watched_async(self: Any, method: str, url: str, session: Any, **options: Any) -> Any:
        base = self.base_url
        attempt = await base.emitter.begin_async(base + url, _body(options)) if isinstance(base, _WatchedUrl) else None
        return await send_aiohttp(attempt, partial(arequest_raw, self, method, url, session, **options))

    requestor.request_raw, requestor.arequest_raw = watched, watched_async


def _body(options: dict[str, Any]) -> bytes:
    return json_bytes(options.get("params"))
