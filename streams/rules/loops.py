from collections.abc import Iterator, Mapping
from typing import Any

from pydantic import Field

from wastewatch.runtime.settings import Section
from wastewatch.schemas.event import CALL_KINDS
from wastewatch.streams.engine.progress import Verdict
from wastewatch.streams.engine.rule import CallContext, Finding, Memory, Rule
from wastewatch.streams.rules.common.repeats import Group, count_repeat


class Thresholds(Section):
    min_identical_requests: int = Field(3, ge=2, le=100, description="Successes of one request that make a loop.")


class Requests(Memory):
    groups: dict[bytes, Group] = {}


class Loops(Rule[Thresholds, Requests]):
    """An execution goes round in circles, however slowly.

    ## What it finds
    With no time window: one request that succeeds `min_identical_requests` times, or tool steps that have stopped
    making progress, in a straight repeat, a cycle, or one error made again and again. A changing remark in the
    arguments or a fresh id in the result is no progress. The same passing check after each distinct edit is. The keys
    of `rules.progress` say when a run is stuck. It is always a warning.

    ## Why it costs
    A step whose tool, arguments and result all repeat an earlier one teaches the model nothing, so it is likely to
    take that step again. The burn is the repeats, and never the first call that brought an answer.

    ## Example
    An agent runs `make build`, gets "error 2", runs `git stash pop`, and starts over.

    ## What to check
    Find where the repeats begin, and read the result just before. For a repeated request, find the code that asks
    again for an answer that it already has.

    ## How to fix it
    Tell the model when it repeats itself, and stop or hand over after a few tries. Cache repeated requests. Put
    `loops` in `rules.block` to have the guard stop such runs.

    ## When to ignore it
    The tool polls for something slow: add it to `tool_loop.polling_tools`, or raise `progress.polling_repeats`.

    ## Where we differ
    Mesedi judges when an execution closes; we judge as calls arrive.
    """

    name = "loops"
    rank = 40
    action = "stop_execution_or_cap_steps"
    sentence = (
        "{stale_steps} of the last {steps_evaluated} tool steps repeated an earlier call and its result ({tools}); "
        "one ran {repeat_count} times."
    )
    kinds = CALL_KINDS
    Thresholds = Thresholds
    Remembers = Requests

    def check(self, call: CallContext, memory: Requests) -> Iterator[Finding]:
        event, progress = call.event, call.progress
        if event.request_hash and event.succeeded:
            needed, whole = self.limits.min_identical_requests, (call.number, call.cost)
            count, burn = count_repeat(memory.groups, event.request_hash, whole, needed, delivered=event.delivered)
            if count >= needed:
                evidence = {"kind": "same_request", "repeat_count": count, "request_hash": event.request_hash}
                yield Finding("", 0.9, evidence, burn, label="same_request", problem=call.problems.of_request(event))
        if progress.stuck and progress.judged_at == call.number:
            stale = [step for step in progress.history if step.stale]
            # Sorted, so that one cycle has one signature wherever it was entered.
            tools = sorted({step.tool for step in stale[-4:]})
            evidence = {
                "kind": "repeat" if len({step.action for step in stale[-4:]}) == 1 else "cycle",
                "tools": tools,
                "repeat_count": max(step.repeats for step in stale) + 1,
                "stale_steps": len(stale),
                "steps_evaluated": len(progress.history),
            }
            if stale[-1].verdict is Verdict.SAME_ERROR:
                tools = [stale[-1].tool]
                evidence |= {"kind": "same_error", "tools": tools, "repeat_count": stale[-1].repeats + 1}
            yield Finding(
                "",
                0.9,
                evidence,
                progress.learned_nothing(),
                label="+".join(tools)[:200],
                problem=call.problems.current,
            )

    @classmethod
    def sentence_for(cls, evidence: Mapping[str, Any]) -> str:
        if evidence.get("kind") == "same_request":
            return "The same request succeeded {repeat_count} times."
        if evidence.get("kind") == "same_error":
            return "{tools} answered {repeat_count} different calls with the same error."
        return cls.sentence

    @classmethod
    def advise(cls, evidence: Mapping[str, Any]) -> str:
        if evidence.get("kind") == "same_request":
            return "Keep the answer and use it again, or find the code that sends the request once more."
        return super().advise(evidence)
