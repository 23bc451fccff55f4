"""An agent that does the same tasks under any setup, against a provider that bills as Anthropic does.

So a test can hold a prediction from one setup's calls against the bill of another.
"""

import random
from typing import NamedTuple

import msgspec

from tests.support.conversations import DAY, START
from wastewatch.schemas.event import Event, ToolResult, Usage

START_TOKENS, SUMMARY_TOKENS = 20_000, 5000
_INPUT_RATES = {"claude-opus-4-6": 5e-6, "claude-sonnet-4-6": 3e-6}
_LIFETIMES = {"5m": (300, 1.25), "1h": (3600, 2)}


class Setup(NamedTuple):
    model: str = "claude-opus-4-6"
    cache_lifetime: str = "5m"
    compact_at: int = 10**9
    cap_results: int = 10**9
    kept: int = 20_000


def tasks(seed, pauses=0.05, lengths=(15, 60, 160)):
    """A step is the seconds before a call, the tokens of its reply, and those of the result that follows."""
    dice = random.Random(seed)

    def step():
        wait = dice.choice([400, 2000, 9000]) if dice.random() < pauses else dice.randrange(5, 60)
        return wait, dice.randrange(50, 600), dice.choice([dice.randrange(2000)] * 14 + [dice.randrange(9000, 30_000)])

    return [[step() for _ in range(length)] for length in lengths]


def _calls(task, setup):
    """The time, the tokens read, written and put out, and those of the new result."""
    at, size, held, new = 0, START_TOKENS, 0, 0
    for wait, reply, result in task:
        at += wait
        held = held if wait <= _LIFETIMES[setup.cache_lifetime][0] else 0
        if size > setup.compact_at:
            yield at - 1, held, size - held, SUMMARY_TOKENS, new
            size, held, new = START_TOKENS + setup.kept, START_TOKENS, 0
        yield at, held, size - held, reply, new
        new = min(result, setup.cap_results)
        size, held = size + reply + new, size


def bill(all_tasks, setup):
    premium = _LIFETIMES[setup.cache_lifetime][1]
    calls = (call for task in all_tasks for call in _calls(task, setup))
    return _INPUT_RATES[setup.model] * sum(
        read / 10 + written * premium + 5 * out for _, read, written, out, _ in calls
    )


def events(all_tasks, setup, *, results=True, service="agent", every=2 * DAY, **fields):
    return [
        Event(
            execution_id=f"task-{number}",
            id=f"{service}-{number}-{at}",
            timestamp=START + number * every + at,
            provider="anthropic",
            model=setup.model,
            tags={"service": service, "task": str(number)},
            usage=Usage(
                input_tokens=read + written,
                output_tokens=out,
                cache_read_tokens=read,
                cache_write_tokens=written,
                cache_write_1h_tokens=written * (setup.cache_lifetime == "1h"),
            ),
            tool_results=[ToolResult(hash=f"{at}", name="read", length=4 * new)] if results else None,
            **fields,
        )
        for number, task in enumerate(all_tasks)
        for at, read, written, out, new in _calls(task, setup)
    ]


def log_lines(all_tasks, setup):
    for event in map(msgspec.to_builtins, events(all_tasks, setup)):
        yield {key: event.pop(key) for key in ("execution_id", "id", "timestamp", "tags")} | {"event": event}
