"""Delivering one destination's notifications, in a thread of its own so that it can hold up nothing else."""

import base64
import http.client
import logging
import queue
import threading
import time
import urllib.error
import urllib.request
from collections import deque
from datetime import UTC
from email.utils import parsedate_to_datetime
from typing import Literal, NamedTuple
from urllib.parse import unquote, urlsplit

from wastewatch.sinks.notify.formats import request_body, request_headers
from wastewatch.sinks.notify.records import Notification
from wastewatch.sinks.notify.settings import Route

log = logging.getLogger(__name__)

GIVE_UP_SECONDS = 86_400
TIMEOUT_SECONDS = 10
_LONGEST_BACKOFF_SECONDS = 300
_LONGEST_RETRY_AFTER_SECONDS = 3600
_TRIES_IN_A_ROW = 5
_REFUSES_THE_BODY = (400, 413, 422)

Outcome = Literal["sent", "failed", "dropped"]


class Failure(NamedTuple):
    reason: str
    final: bool = False
    retry_after: float = 0


class _NoRedirects(urllib.request.HTTPRedirectHandler):
    """Following one would turn the POST into a GET, and its success would hide the loss."""

    def redirect_request(self, *_: object, **__: object) -> None:
        return None


class WebhookSender:
    """Reports every attempt on `outcomes`. Sends in order, unless one notification keeps failing."""

    def __init__(
        self, route: Route, dashboard_url: str | None, outcomes: queue.SimpleQueue[tuple[Notification, Outcome]]
    ) -> None:
        self._route = route
        self._dashboard_url = dashboard_url
        self._outcomes = outcomes
        self._opener = urllib.request.build_opener(_NoRedirects)
        self._waiting: deque[Notification] = deque()
        self._stop = threading.Event()
        self._thread = threading.Thread(target=self._run, name="sender", daemon=True)
        self._thread.start()

    def send(self, notification: Notification) -> None:
        """Never blocks."""
        self._waiting.append(notification)

    def stop(self) -> None:
        self._stop.set()

    def join(self) -> None:
        """Waits for the request that is under way, so that its outcome is known."""
        self._thread.join(TIMEOUT_SECONDS + 1)

    def _run(self) -> None:
        failures, pause = 0, 0.0
        while not self._stop.wait(pause):
            if not self._waiting:
                pause = 0.05
                continue
            notification = self._waiting[0]
            failure = self._post(notification)
            outcome: Outcome = "failed"
            if failure is None or failure.final:
                failures, pause = 0, 0
            else:
                failures += 1
                pause = max(min(2 ** (failures - 1), _LONGEST_BACKOFF_SECONDS), failure.retry_after)
            if failure is None:
                outcome = "sent"
                log.info("Notified %s (%s, %s)", self._route.host, notification.kind, notification.id)
            elif failure.final or time.time() - notification.created_at > GIVE_UP_SECONDS:
                outcome = "dropped"
                log.error("Gave up notifying %s (%s): %s", self._route.host, notification.id, failure.reason)
            else:
                log.warning("Could not notify %s: %s; trying again in %.0f s", self._route.host, failure.reason, pause)
            if outcome != "failed":
                self._waiting.popleft()
            elif failures % _TRIES_IN_A_ROW == 0:
                self._waiting.rotate(-1)
            self._outcomes.put((notification, outcome))

    def _post(self, notification: Notification) -> Failure | None:
        body = request_body(notification, self._route, self._dashboard_url)
        headers = request_headers(notification, self._route, body, time.time())
        url = urlsplit(self._route.address)
        if url.username is not None:
            login = f"{unquote(url.username)}:{unquote(url.password or '')}"
            headers["Authorization"] = f"Basic {base64.b64encode(login.encode()).decode()}"
        request = urllib.request.Request(url._replace(netloc=self._route.host).geturl(), body, headers)
        try:
            self._opener.open(request, timeout=TIMEOUT_SECONDS).close()
        except urllib.error.HTTPError as error:
            error.close()
            wait = retry_after_seconds(error.headers.get("Retry-After", ""), time.time())
            return Failure(f"HTTP {error.code}", error.code in _REFUSES_THE_BODY, wait)
        except (OSError, ValueError, http.client.HTTPException) as error:
            cause = getattr(error, "reason", error)
            # Other errors' messages can quote the URL.
            return Failure(str(cause) if isinstance(cause, OSError) else type(error).__name__)
        return None


def retry_after_seconds(header: str, now: float) -> float:
    """From seconds or an HTTP date, at most an hour; 0 if it is neither."""
    try:
        seconds = float(header)
    except ValueError:
        try:
            moment = parsedate_to_datetime(header)
        except ValueError:
            return 0
        seconds = moment.replace(tzinfo=moment.tzinfo or UTC).timestamp() - now
    return min(seconds, _LONGEST_RETRY_AFTER_SECONDS) if seconds > 0 else 0
