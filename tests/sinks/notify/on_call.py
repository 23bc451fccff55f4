"""A notifier with its own clock, and what it sends."""

import json
from collections import defaultdict
from datetime import timedelta

import msgspec

from tests.support.stored import NOON, detection
from wastewatch.schemas.problem import ProblemChange
from wastewatch.sinks.notify.formats import request_body
from wastewatch.sinks.notify.planner import Planner
from wastewatch.sinks.notify.records import Changes
from wastewatch.sinks.notify.settings import NotifySettings

STUCK = "stuck:read_file"


class OnCall:
    """Its notifier is restarted from the journal before everything that happens."""

    def __init__(self, *others, **route):
        self.settings = NotifySettings(routes=[{"url": "http://127.0.0.1/hook", **route}, *others])
        self.now, self.journal, self.statuses, self.bodies = NOON, [], {}, []
        self.by_path = defaultdict(list)

    def restarted(self):
        planner = Planner(self.settings)
        for line in self.journal:
            planner.restore(msgspec.json.decode(line, type=Changes))
        planner.learn(self.statuses)
        return planner

    def record(self, steps):
        self.journal += [msgspec.json.encode(changes) for changes in steps]

    def hear(self, *detections):
        planner = self.restarted()
        for found in detections:
            self.record(planner.hear(found, self.now.timestamp()))
        return self

    def warning(self, execution, problem=STUCK, signature="tool_loop:read_file", ago=0, **fields):
        at = self.now - timedelta(seconds=ago)
        usual = {"id": f"{execution}-{signature}-{at}", "problem": problem, "opened_at": at, "updated_at": at}
        return detection(execution, signature, **(usual | fields))

    def warn(self, *arguments, **fields):
        return self.hear(self.warning(*arguments, **fields))

    def set(self, state, project="default", by_hand=True, problem=STUCK, **fields):
        before = self.statuses.get((project, problem))
        number, regressions = (before.number, before.regressions) if before else (0, 0)
        times = {"changed_at": self.now, "seen_until": self.now, "regressions": regressions + (state == "regressed")}
        times["resolved_until"] = self.now if state == "resolved" else before and before.resolved_until
        self.statuses[project, problem] = ProblemChange(
            project=project, problem=problem, number=number + 1, state=state, by_hand=by_hand, **times, **fields
        )
        return self

    def wait(self, seconds=10):
        """The bodies that are sent meanwhile."""
        planner, sent = self.restarted(), []
        for _ in range(0, seconds, 5):
            self.now += timedelta(seconds=5)
            self.record(planner.advance(self.now.timestamp()))
            for message in list(planner.outbox.values()):
                route = planner.router.routes[message.destination]
                sent.append(json.loads(request_body(message, route, "http://board")))
                self.by_path[route.address.rpartition("/")[2]].append(sent[-1])
                self.record([planner.done(message)])
        self.bodies += sent
        return sent


def types(bodies):
    return [body.get("type") or body["event_action"] for body in bodies]
