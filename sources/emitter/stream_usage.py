"""Streams that end without token counts, and so cannot be priced. The emitter never changes a request to get them."""

import logging
import re

from wastewatch.schemas.event import Event
from wastewatch.sources.json_values import obj
from wastewatch.sources.providers import Exchange

log = logging.getLogger(__name__)

_TAIL_BYTES = 4096
_ENDING = re.compile(rb'"finish_reason"\s*:\s*"')
_NOT_ASKED = (
    'Ask for them with stream_options={"include_usage": True}. In LangChain that is stream_usage=True, and in the '
    "OpenAI Agents SDK ModelSettings(include_usage=True)."
)
_NOT_GIVEN = (
    "The request asked for them, so the server or gateway left them out. Have it pass on stream_options and the "
    "stream's last chunk, or call it without streaming."
)


def why_no_usage(exchange: Exchange, event: Event) -> str:
    """What to do, or nothing if the call has its counts. Only OpenAI's chat API makes them optional."""
    request, reply = obj(exchange.request), exchange.response
    if event.usage is not None or event.api != "openai.chat" or not event.succeeded or not request.get("stream"):
        return ""
    # The counts come last, so a stream that its reader left early has none whatever was asked.
    tail = reply[-_TAIL_BYTES:] if isinstance(reply, bytes) else b""
    if obj(request.get("stream_options")).get("include_usage"):
        return _NOT_GIVEN if tail.rstrip().endswith(b"[DONE]") else ""
    was_abandoned = event.duration_seconds is None and not _ENDING.search(tail)
    return "" if was_abandoned else _NOT_ASKED


class UsageAdvice:
    def __init__(self) -> None:
        self._given: set[str] = set()

    def give(self, advice: str, model: str) -> None:
        """Logs it, the first time only."""
        if advice not in self._given:
            self._given.add(advice)
            log.warning("wastewatch cannot price a stream of %r: it has no token counts. %s", model, advice)
