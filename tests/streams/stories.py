"""One execution told call by call, and what the engine makes of it."""

import json
from decimal import Decimal

from tests.support.engine import apply_event
from wastewatch.schemas.event import Event, Prompt, ToolCall, ToolResult, Usage
from wastewatch.schemas.hashes import digest
from wastewatch.streams.engine.engine import Engine
from wastewatch.streams.engine.settings import EngineSettings
from wastewatch.streams.engine.state import State

START = 1_772_452_800.0
CALL_USD = Decimal("0.0035")
"""1,000 tokens in at $2.50 a million, and 100 out at $10."""


def prose(seed, length=200):
    """Text that is like no other seed's."""
    return " ".join(digest(f"{seed}-{n}", 7) for n in range(length // 8))


def prompt(text):
    return Prompt(text=text[:2048], hash=digest(text[:2048]), length=len(text))


def call_at(id, seconds, execution_id="run", **fields):
    fields |= {"model": "gpt-4o", "usage": Usage(input_tokens=1000, output_tokens=100)}
    return Event(execution_id=execution_id, id=str(id), timestamp=START + seconds, **fields)


class Story:
    def __init__(self, captures_results=True, **rules):
        self.engine, self.state = Engine(EngineSettings(rules=rules)), State()
        self.now, self.events, self.published = START, [], []
        self._results = [] if captures_results else None

    def apply(self, event):
        self.events.append(event)
        self.published += apply_event(self.engine, self.state, event)
        assert not self.engine.rule_errors
        return self

    def add(self, gap=5, **fields):
        self.now += gap
        return self.apply(Event(execution_id="run", **({"id": str(len(self.events)), "timestamp": self.now} | fields)))

    def call(self, tokens=1000, out=100, cached=0, **fields):
        usual = {
            "provider": "openai",
            "model": "gpt-4o",
            "usage": Usage(input_tokens=tokens, output_tokens=out, cache_read_tokens=cached),
            "request_hash": digest(str(len(self.events))),
            "answered": not fields.get("tool_calls"),
            "tool_results": self._results,
        }
        self._results = self._results and []
        return self.add(**(usual | fields))

    def steps(self, uses, **fields):
        """One reply that asks for (tool, arguments, result)s. The results go with the next call."""
        calls, results = [], []
        for tool, arguments, result in uses:
            text, call_id = json.dumps(arguments, sort_keys=True), f"call-{len(self.events)}-{len(calls)}"
            lengths = {key: len(json.dumps(value)) for key, value in arguments.items()}
            calls.append(
                ToolCall(name=tool, id=call_id, arguments=text, arguments_hash=digest(text), value_lengths=lengths)
            )
            results.append(ToolResult(hash=digest(result), call_id=call_id, failed=result.startswith("Error")))
        self.call(tool_calls=calls, **fields)
        if self._results is not None:
            self._results = results
        return self

    def step(self, tool, arguments, result, **fields):
        return self.steps([(tool, arguments, result)], **fields)

    def times(self, count, act):
        for number in range(count):
            act(self, number)
        return self

    def stuck(self, count, tool="read_file", **fields):
        return self.times(count, lambda run, _: run.step(tool, {"path": "invoice.py"}, "nothing found", **fields))

    def advancing(self, count, **fields):
        return self.times(count, lambda run, n: run.step("bash", {"command": prose(n)}, f"output {n}", **fields))

    @property
    def detections(self):
        self.published += self.engine.flush(self.state)
        return list({found.id: found for found in self.published}.values())

    def found(self, rule):
        """The rule's one detection, or None."""
        (found,) = [found for found in self.detections if found.rule == rule] or [None]
        return found

    def severity(self, rule):
        return found.severity if (found := self.found(rule)) else None

    @property
    def paged(self):
        return {found.rule for found in self.detections if found.severity != "info"}

    @property
    def wasted(self):
        return sum(found.wasted_usd for found in self.detections)
