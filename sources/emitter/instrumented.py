"""The watches that instrument the process, and which of them gets a provider call that no wrapped client claims.

Any service may have a path such as `/v1/messages`. Its requests must be neither recorded nor stopped.
"""

import re
from typing import Protocol
from urllib.parse import unquote, urlsplit

from wastewatch.sources.emitter import context
from wastewatch.sources.emitter.attempt import HttpAttempt, is_being_sent
from wastewatch.sources.emitter.emitter import Emitter
from wastewatch.sources.providers import is_known
from wastewatch.sources.providers.hosts import provider_at

_ALSO_SERVE_OTHER_APIS = (".googleapis.com", ".azure-api.net")
_ONLY_PROVIDERS_HAVE = re.compile(
    r"/chat/completions$|/audio/(?:speech|trans\w+)$|/images/(?:generations|edits)$|/text-to-speech/|/responses/resp_"
    r"|/openai/(?:v1|deployments)/|/(?:models|tunedModels|endpoints)/[^/]+:\w+$"
    # Bedrock's model ids have a dot or a colon.
    r"|/model/.*[.:].*/(?:invoke|converse)[\w-]*$"
)
_MODEL = re.compile(rb'"model"\s*:\s*"')
_INPUT = re.compile(rb'"(?:messages|inputs?|prompt|texts|images|documents)"\s*:')
_COHERES_MESSAGE = re.compile(rb'"message"\s*:')


def is_provider_call(url: str, body: bytes) -> bool:
    """Whether a reader takes the URL, and its host, its path or the body shows that a model is meant."""
    if not is_known(url):
        return False
    parts = urlsplit(url.strip())
    host, path = parts.hostname or "", unquote(parts.path.rstrip("/"))
    if (provider_at(host) and not host.endswith(_ALSO_SERVE_OTHER_APIS)) or _ONLY_PROVIDERS_HAVE.search(path):
        return True
    if path.endswith("/listen"):
        return "&model=" in f"&{parts.query}"
    has_input = _INPUT.search(body) or (path.endswith("/chat") and _COHERES_MESSAGE.search(body))
    return bool(has_input and _MODEL.search(body))


class Recorder(Protocol):
    """What a hook asks before it sends a request: one watch's `Emitter`, or `instrumented` for all."""

    def begin(self, url: str, body: bytes, /) -> HttpAttempt | None: ...

    async def begin_async(self, url: str, body: bytes, /) -> HttpAttempt | None: ...


class _Instrumented:
    def __init__(self) -> None:
        self.emitters: tuple[Emitter, ...] = ()
        """In the order in which they began. Replaced whole, so that calls need no lock."""

    def begin(self, url: str, body: bytes, /) -> HttpAttempt | None:
        emitter = self._emitter_for(url, body)
        return emitter.begin(url, body) if emitter else None

    async def begin_async(self, url: str, body: bytes, /) -> HttpAttempt | None:
        emitter = self._emitter_for(url, body)
        return await emitter.begin_async(url, body) if emitter else None

    def _emitter_for(self, url: str, body: bytes) -> Emitter | None:
        """That of the innermost execution, and outside any the latest to instrument."""
        emitters = self.emitters
        if not emitters or is_being_sent() or not is_provider_call(url, body):
            return None
        scope = context.current.get()
        while scope:
            if isinstance(scope._owner, Emitter) and not scope._owner.closed and scope._is_live():
                return scope._owner
            scope = scope._outer
        return emitters[-1]


instrumented = _Instrumented()
