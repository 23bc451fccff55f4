"""The steps that stories are made of. Each either does something as a user would, or expects something and waits."""

import itertools
import json
import time
from urllib.parse import urlencode

from msgspec.structs import replace

from tests.faults.expectation import Change, Due
from tests.faults.inbox import PAGER, WEBHOOK, case_in
from tests.support.company import MILLION_USD, cron, outage, plain_call, stuck
from wastewatch.analysis.budgets.settings import Budget

PROJECT = "live"
_JSON, _FORM = {"Content-Type": "application/json"}, {"Content-Type": "application/x-www-form-urlencoded"}


class Case:
    """One problem. Its name is that of its tool, customer, provider or service, so all that is said of it has it."""

    def __init__(self, users, name):
        self.name, self.sent = name, []
        self._users, self._expected = users, users.expected
        self._numbers, self._since = itertools.count(1), time.monotonic()

    def send(self, events, hours_ago=0):
        """Returns them once Kafka has them."""
        self._since = time.monotonic()
        events = [replace(event, project=PROJECT) for event in events]
        self.sent = self.sent + events
        self._users.send(events, hours_ago)
        return events

    def loop(self, calls=8, hold_back=0, hours_ago=0):
        """From 5 calls it is a warning, and at 30 critical. Returns the last calls, which it has not sent."""
        name = self._new_name()
        events = stuck(name, time.time() + 0.002 - hours_ago * 3600, "agent", calls, gap=0.0001, tool=self.name)
        events = [replace(event, request_hash=f"{name}-{event.id}") for event in events]
        self.send(events[: calls - hold_back], hours_ago)
        return events[calls - hold_back :]

    def spend(self, tag, usd):
        tokens = round(usd / MILLION_USD * 1_000_000)
        return self.send([plain_call(self._new_name(), time.time(), "chat", tokens, tags={tag: self.name})])

    def fail_calls(self):
        self.send(outage(30, time.time() + 0.002, self.name, every=0.0001, calls=1, provider=self.name))

    def repeat_a_request(self):
        self.send(cron(2, 1, time.time() - 1, self.name, tokens=1_000_000, request_hash=self.name))

    def set(self, state, **fields):
        self._since, note = time.monotonic(), self._new_name()
        body = {"project": PROJECT, "problem": self._status().problem, "state": state, "note": note, **fields}
        page = f"/v1/problems?{urlencode({'project': PROJECT, 'problem': body['problem']})}"
        self._users.post("/v1/problems", json.dumps(body), _JSON, shows=(page, f'"{note}"'))
        self.becomes(state, note)

    def set_budget(self, tag, usd):
        """On the dashboard. None removes it."""
        form = f"usd={usd}&tags={tag}%3D{self.name}&block=on"
        removal = f"id={Budget(tags={tag: self.name}, usd=1).id}&remove=on"
        body, button = (form, "Replace it") if usd else (removal, "Remove it anyway")
        self._users.post(f"/projects/{PROJECT}/budgets", body, _FORM, confirm=button)

    def opens_with_a_loop(self):
        self.loop()
        self.is_told("warning")
        self.becomes("open")

    def take_old_loops(self, count):
        cases = [self._users.old_loops.pop() for _ in range(count)]
        for old in cases:
            old.is_told()
            old.has_its_state()
        return cases

    def will_become(self, state, note=None):
        self._expected.changes[self.name].append(Change(state, note))

    def becomes(self, state, note=None):
        self.will_become(state, note)
        self.has_its_state()

    def has_its_state(self):
        changes = self._expected.changes[self.name]
        self._wait(lambda: (status := self._status()) and status.number >= len(changes), f"become {changes[-1].state}")

    def will_be_told(self, word):
        for route in (PAGER,) if word == "acknowledged" else (PAGER, WEBHOOK):
            self._expected.messages[route, self.name].append(Due(word, self._since))

    def is_told(self, *words):
        """Also waits for what `will_be_told` named."""
        for word in words:
            self.will_be_told(word)
        keys, due, inbox = [(PAGER, self.name), (WEBHOOK, self.name)], self._expected.messages, self._users.inbox
        self._wait(lambda: all(len(inbox.heard().get(key, ())) >= len(due[key]) for key in keys), f"be told {words}")

    def is_committed(self):
        self._users.catch_up()

    def is_not_told(self):
        """A later loop that is told shows that the notifier has decided on what came before."""
        self.is_committed()
        self._users.new_case().opens_with_a_loop()

    def alerts(self, phase, is_new=False):
        if is_new:
            self._expected.alerts[self.name].append([])
        self._expected.alerts[self.name][-1].append(phase)

    def guards_refuse(self, tag, refuse):
        self._expected.blocks[tag, self.name] = refuse
        self._wait(lambda: self._users.refuses((tag, self.name)) == refuse, f"be {'refused' if refuse else 'allowed'}")

    def _status(self):
        return next((status for status in self._users.statuses() if case_in(status.problem) == self.name), None)

    def _new_name(self):
        return f"{self.name}-{next(self._numbers)}"

    def _wait(self, condition, what):
        self._users.wait(condition, f"{self.name} to {what}")
