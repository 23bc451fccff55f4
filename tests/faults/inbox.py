"""What a webhook and a stand-in for PagerDuty have received, sorted by the case that it is about."""

import json
import re
import threading
from collections import defaultdict
from typing import NamedTuple

WEBHOOK, PAGER = "webhook", "pager"
_CASE = re.compile(r"case\d+")
_SUMMARY = re.compile(r"(\d+) more (execution|alert)")
_ENDINGS = {"acknowledge": "acknowledged", "resolve": "resolved"}


def case_in(text):
    """The name that a story gave its tool, customer, provider or service. Text with none stands for itself."""
    return found[0] if (found := _CASE.search(text)) else text


class Heard(NamedTuple):
    word: str
    """The first of its title, such as `warning` or `regressed`."""
    at: float


class Inbox:
    """Drops a request whose `Webhook-Id` it has had, as the docs tell receivers to. The path names the route."""

    def __init__(self, requests):
        self._requests, self._read, self._lock = requests, 0, threading.Lock()
        self._heard, self._bodies, self._alerts = defaultdict(list), defaultdict(list), {}

    def heard(self):
        """By route and case, in order. A summary stands once for each execution that it covers."""
        self._update()
        return self._heard

    def bodies(self):
        """By route and id, with every copy."""
        self._update()
        return self._bodies

    def _update(self):
        with self._lock:
            for request in self._requests[self._read :]:
                self._read += 1
                if request.status < 300:
                    self._take(request.path.rpartition("/")[2], request)

    def _take(self, route, request):
        copies = self._bodies[route, request.headers["Webhook-Id"]]
        copies.append(request.body)
        if len(copies) > 1:
            return
        body = json.loads(request.body)
        if ending := _ENDINGS.get(body.get("event_action")):
            self._heard[route, self._alerts.get(body["dedup_key"], body["dedup_key"])].append(Heard(ending, request.at))
            return
        title = body["payload"]["summary"] if route == PAGER else body["title"]
        if route == PAGER:
            self._alerts[body["dedup_key"]] = case_in(title)
        count = int(found[1]) if (found := _SUMMARY.search(title)) else 1
        self._heard[route, case_in(title)] += [Heard(title.partition(":")[0].lower(), request.at)] * count
