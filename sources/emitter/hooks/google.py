"""google-genai, which sends through httpx, or through aiohttp when a call is async and that is installed."""

from functools import partial
from typing import Any

from wastewatch.sources.emitter.emitter import Emitter
from wastewatch.sources.emitter.hooks.aiohttp_sessions import send_aiohttp
from wastewatch.sources.emitter.hooks.httpx_clients import hook_httpx
from wastewatch.sources.emitter.hooks.request_filter import body_bytes


def hook_google(client: Any, emitter: Emitter) -> None:
    api = client._api_client
    hook_httpx(api._httpx_client, emitter)
    if (outer := api._async_httpx_client) is not None:
        hook_httpx(outer, emitter)
        if hasattr(outer, "_client_for_running_loop"):
            outer._client_for_running_loop = partial(_client_for_loop, outer, emitter)
    api._get_aiohttp_session = partial(_session, api, emitter)


def _client_for_loop(outer: Any, emitter: Emitter) -> Any:
    inner = type(outer)._client_for_running_loop(outer)
    hook_httpx(inner, emitter)
    return inner


async def _session(api: Any, emitter: Emitter) -> "_Session":
    return _Session(await type(api)._get_aiohttp_session(api), emitter)


class _Session:
    """Stands in front of the session, which may be the user's own and in use elsewhere."""

    def __init__(self, session: Any, emitter: Emitter) -> None:
        self._session = session
        self._emitter = emitter

    def __getattr__(self, name: str) -> Any:
        return getattr(self._session, name)

    async def request(self, method: str, url: Any, **options: Any) -> Any:
        body = body_bytes(options.get("data"))
        attempt = await self._emitter.begin_async(str(url), body) if method.upper() == "POST" else None
        return await send_aiohttp(attempt, partial(self._session.request, method=method, url=url, **options))
