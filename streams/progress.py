"""Whether an execution's tool steps are still learning anything. Rules take their severity from this."""

from collections.abc import Collection
from decimal import Decimal

import msgspec
from pydantic import Field

from wastewatch.runtime.settings import Section
from wastewatch.schemas.event import MAX_TOOL_CALLS, Event, ToolResult
from wastewatch.streams.ledger import ZERO, Burn, share
from wastewatch.streams.window import packed, remember

_REMEMBERED = 768
_HISTORY = 24
_PATIENCE_CALLS = 3
_PATIENCE_SECONDS = 30
_REPEAT = b"="
_POLLING_WORDS = ("status", "poll", "wait", "sleep")


class ProgressThresholds(Section):
    stale_steps: int = Field(
        3, ge=2, le=12, description="Stuck when this many steps learned nothing, with at most one other among them."
    )
    circling_steps: int = Field(
        5, ge=2, le=24, description="Stuck when this many of the last 24 learned nothing, and few results were new."
    )
    same_errors: int = Field(
        4,
        ge=2,
        le=25,
        description="Stuck when one tool gave one error to this many different calls in the last 24 steps, and two "
        "steps among them learned nothing; or to twice as many.",
    )
    new_share: float = Field(0.35, ge=0, le=1, description="The largest share of new results that counts as few.")
    polling_repeats: int = Field(20, ge=0, le=100_000, description="Repeats that a polling-shaped tool gets for free.")


class Step(msgspec.Struct, array_like=True, gc=False):
    """One tool call, and what came of it once the result is in."""

    number: int
    at: float
    tool: str
    call_id: bytes
    action: bytes
    """Stands for the tool and its arguments."""
    cost: Decimal
    repeats: int = 0
    """Above zero if the step learned nothing: how often tool, arguments and result had been seen before."""
    new_result: bool = True
    same_mistake: bool = False
    """Whether its error has become a habit, though the arguments differ."""


Settled = tuple[Step, ToolResult]
_NO_RESULT = ToolResult(hash="")


class Progress(msgspec.Struct, array_like=True, gc=False):
    history: list[Step] = []
    waiting: list[Step] = []
    unmatched: dict[bytes, tuple[float, ToolResult]] = {}
    """Results whose tool call has not arrived, for when it comes late."""
    seen: dict[bytes, int] = {}
    setbacks: list[bytes] = []
    """For each recent step: what stands for its tool and error, `_REPEAT`, or nothing. It outlasts `history`."""
    captures_results: bool = False
    answered: bool = False
    stuck: bool = False
    judged_at: int = 0
    """The number of the last event that settled a step."""

    def observe(
        self, event: Event, number: int, cost: Decimal, limits: ProgressThresholds, polling: Collection[str]
    ) -> None:
        """Settles the steps whose results this chat call carries, and starts those that its reply asks for."""
        settled = self._take_results(event)
        settled += self._give_up_waiting(event, number)
        if self.answered and event.prompt and not self._count(packed("prompt", event.prompt.hash or event.prompt.text)):
            # A person has asked for something new, so looking the same thing up again is no loop.
            self.history, self.setbacks, self.stuck = [], [], False
        if event.succeeded:
            self.answered = bool(event.answered)
        settled += self._start_steps(event, number, cost)
        if settled:
            self._judge(settled, limits, polling)
            self.stuck, self.judged_at = self._is_stuck(limits), number

    def learned_nothing(self, tool: str | None = None) -> list[Burn]:
        """What the recent steps that learned nothing cost, by call."""
        burn: dict[int, Decimal] = {}
        for step in self.history:
            if step.repeats and tool in (None, step.tool):
                burn[step.number] = burn.get(step.number, ZERO) + step.cost
        return list(burn.items())

    def nothing_new_from(self, tool: str) -> list[Burn]:
        """The latest calls in a row that used only this tool and got no new result, whatever their arguments."""
        burn: dict[int, Decimal] = {}
        for step in reversed(self.history):
            if step.tool != tool or step.new_result:
                burn.pop(step.number, None)
                break
            burn[step.number] = burn.get(step.number, ZERO) + step.cost
        return list(burn.items())

    def _take_results(self, event: Event) -> list[Settled]:
        settled = []
        for result in (event.tool_results or [])[:MAX_TOOL_CALLS]:
            self.captures_results = True
            if step := self._step_for(result):
                self.waiting.remove(step)
                settled.append((step, result))
            elif result.call_id:
                remember(self.unmatched, packed(result.call_id), (event.timestamp, result), MAX_TOOL_CALLS)
        return settled

    def _step_for(self, result: ToolResult) -> Step | None:
        call_id = packed(result.call_id) if result.call_id else b""
        matches = [step for step in self.waiting if call_id and step.call_id == call_id] or [
            step for step in self.waiting if not (call_id and step.call_id) and result.name in ("", step.tool)
        ]
        # Some servers use the same ids in every reply, and some APIs have none: the latest reply, in order.
        return max(matches, key=lambda step: step.number, default=None)

    def _give_up_waiting(self, event: Event, number: int) -> list[Settled]:
        """Where a source never captures results, identical arguments stand in for them."""
        if self.captures_results or not self.waiting:
            return []
        # A request that was read and holds no results may be a parallel branch, so its steps get some time.
        overdue = [
            step
            for step in self.waiting
            if event.tool_results is None
            or (number - step.number >= _PATIENCE_CALLS and event.timestamp - step.at >= _PATIENCE_SECONDS)
        ]
        self.waiting = [step for step in self.waiting if step not in overdue]
        return [(step, _NO_RESULT) for step in overdue]

    def _start_steps(self, event: Event, number: int, cost: Decimal) -> list[Settled]:
        calls, settled = event.tool_calls[:MAX_TOOL_CALLS], []
        for call in calls:
            action = packed(call.name, call.arguments_hash or call.arguments)
            if not (call.arguments_hash or call.arguments):
                # With its arguments unknown, a call cannot be said to repeat another.
                action = packed(call.name, event.id)
            call_id = packed(call.id) if call.id else b""
            step = Step(number, event.timestamp, call.name, call_id, action, share(cost, 1, len(calls)))
            at, result = self.unmatched.pop(call_id, (0.0, _NO_RESULT))
            if at > event.timestamp:
                settled.append((step, result))
            else:
                self.waiting.append(step)
        del self.waiting[:-MAX_TOOL_CALLS]
        return settled

    def _judge(self, settled: list[Settled], limits: ProgressThresholds, polling: Collection[str]) -> None:
        useful_calls, errors, changed = set(), set(), False
        for step, result in settled:
            step.repeats = self._count(step.action + packed(result.hash))
            outcome = packed(step.tool, result.hash)
            step.new_result = not self._count(outcome) or (not result.hash and not step.repeats)
            changed |= self._count(step.action) > 0 and step.new_result
            name = step.tool.lower()
            if step.repeats < limits.polling_repeats and (name in polling or any(w in name for w in _POLLING_WORDS)):
                step.repeats, step.new_result = 0, True
            elif result.failed and not step.repeats and outcome not in errors:
                # Parallel calls were made before any of them had failed, so they count once.
                errors.add(outcome)
                self._note_error(step, outcome, limits)
            else:
                self.setbacks.append(_REPEAT if step.repeats else b"")
            if not step.repeats:
                useful_calls.add(step.number)
        if changed:
            # The same call gave a result never seen before: what the agent did in between had an effect.
            self.history.clear()
        for step, _ in settled:
            if step.number in useful_calls:
                step.repeats = 0
            self.history.append(step)
        del self.history[: -max(_HISTORY, len(settled))], self.setbacks[:-_HISTORY]

    def _note_error(self, step: Step, outcome: bytes, limits: ProgressThresholds) -> None:
        self.setbacks.append(outcome)
        times = self.setbacks.count(outcome)
        if times >= limits.same_errors * (1 if self.setbacks.count(_REPEAT) >= 2 else 2):
            step.repeats, step.same_mistake = times - 1, True

    def _is_stuck(self, limits: ProgressThresholds) -> bool:
        if not self.history[-1].repeats:
            return False
        if self.history[-1].same_mistake:
            return True
        latest = [step.repeats for step in self.history[-limits.stale_steps - 1 :] if step.repeats]
        # Doing a few earlier steps a second time is how agents check their work; more, or a third time, is a loop.
        if len(latest) > limits.stale_steps or (len(latest) == limits.stale_steps and max(latest) >= 2):
            return True
        stale = new = third_times = 0
        for length, step in enumerate(reversed(self.history), 1):
            stale += step.repeats > 0
            new += step.new_result
            third_times += step.repeats >= 2
            if stale >= limits.circling_steps and third_times and new <= limits.new_share * length:
                return True
        return False

    def _count(self, key: bytes) -> int:
        """How often the key was seen before this time."""
        count = self.seen.get(key, 0)
        remember(self.seen, key, count + 1, _REMEMBERED)
        return count
