"""The web server of `wastewatch serve` or `up`: the one at `emit_url`, or else the one that runs locally."""

import gzip
import math
import ssl
import time
import urllib.request
from collections.abc import Iterator
from functools import cached_property
from typing import Any, NamedTuple
from urllib.parse import urlencode

import msgspec

from wastewatch.runtime.local import live_address
from wastewatch.schemas.detection import Detection
from wastewatch.schemas.errors import WastewatchError
from wastewatch.schemas.event import Event
from wastewatch.sources.emitter.destinations.contract import EncodedEvent, SendResult, as_line
from wastewatch.sources.emitter.settings import WatchSettings

_SEND_SECONDS = 45
_ASK_SECONDS = 5
_IDLE_SECONDS = 5
"""Between questions about budgets, while there is no execution to ask about."""
_MAX_RETRY_AFTER_SECONDS = 30
_MAX_QUERY_CHARS = 6000
"""Proxies commonly refuse a request line past 8 KB."""


class _Rejection(msgspec.Struct):
    reason: str


class _Accepted(msgspec.Struct):
    accepted: int
    rejected: list[_Rejection]


class _Found(msgspec.Struct):
    detections: list[Detection]


class _Refusal(msgspec.Struct):
    error: str


class _Answer(NamedTuple):
    status: int
    body: bytes
    retry_after: str

    def problem(self) -> str:
        try:
            return f"HTTP {self.status}, {msgspec.json.decode(self.body, type=_Refusal).error}"
        except ValueError:
            return f"HTTP {self.status}"


class _Server:
    def __init__(self, settings: WatchSettings) -> None:
        self._url = str(settings.emit_url).rstrip("/") if settings.emit_url else None
        self._address_file = settings.server_address_file
        self.name = self._url or "the local server"
        token = settings.emit_token
        self._headers = {"Authorization": f"Bearer {token.get_secret_value()}"} if token else {}

    @cached_property
    def _opener(self) -> urllib.request.OpenerDirector:
        # With no redirect handler: following one would pass the token on, and turn a POST into a GET.
        opener = urllib.request.OpenerDirector()
        opener.add_handler(urllib.request.HTTPHandler())
        # The local server speaks plain HTTP, and a proxy could not reach it.
        if self._url:
            opener.add_handler(urllib.request.ProxyHandler())
            opener.add_handler(urllib.request.HTTPSHandler(context=ssl.create_default_context()))
        return opener

    def _ask(self, path: str, seconds: float, body: bytes | None = None, **headers: Any) -> _Answer:
        # Looked up each time, because `up` may start later, or come back on another port.
        if not (url := self._url or live_address(self._address_file)):
            raise WastewatchError(
                f"no `wastewatch up` is using {self._address_file.parent}: start one, or set WASTEWATCH_EMIT_URL"
            )
        request = urllib.request.Request(url + path, body, self._headers | headers)
        with self._opener.open(request, timeout=seconds) as reply:
            return _Answer(reply.status, reply.read(), reply.headers.get("Retry-After", ""))

    def close(self) -> None:
        pass


class ServerDestination(_Server):
    def pack(self, event: Event) -> EncodedEvent:
        return as_line(event)

    def send(self, events: list[EncodedEvent]) -> SendResult:
        body = gzip.compress(b"".join(encoded.value for encoded in events), 1)
        headers = {"Content-Type": "application/x-ndjson", "Content-Encoding": "gzip"}
        answer = self._ask("/v1/calls", _SEND_SECONDS, body, **headers)
        if answer.status == 200:
            rejected = msgspec.json.decode(answer.body, type=_Accepted).rejected
            return SendResult(refused=len(rejected), problem=rejected[0].reason if rejected else "")
        if answer.status in (408, 429) or answer.status >= 500:
            asked = int(answer.retry_after) if answer.retry_after.isdecimal() else 0
            return SendResult(again=events, problem=answer.problem(), retry_after=min(asked, _MAX_RETRY_AFTER_SECONDS))
        return SendResult(refused=len(events), problem=answer.problem())


class ServerFeed(_Server):
    hears_everything = False
    memory_seconds: float = 120

    def __init__(self, settings: WatchSettings, project: str) -> None:
        super().__init__(settings)
        self._path = f"/v1/detections?{urlencode({'project': project})}"
        self._asked_at = math.inf
        """Until the process has had an execution, it asks nothing."""

    def fetch(self, execution_ids: list[str]) -> Iterator[Detection]:
        query, now = "&budgets=true", time.monotonic()
        if not execution_ids and now - self._asked_at >= _IDLE_SECONDS:
            yield from self._detections(query)
            self._asked_at = now
        for number, execution_id in enumerate(execution_ids, 1):
            query += "&" + urlencode({"execution_id": execution_id})
            if len(query) > _MAX_QUERY_CHARS or number == len(execution_ids):
                yield from self._detections(query)
                query, self._asked_at = "", now

    def pause(self, seconds_taken: float) -> float:
        return max(1, 4 * seconds_taken)

    def _detections(self, query: str) -> list[Detection]:
        answer = self._ask(self._path + query, _ASK_SECONDS)
        if answer.status != 200:
            raise WastewatchError(f"{self.name} answered {answer.problem()}")
        return msgspec.json.decode(answer.body, type=_Found).detections
