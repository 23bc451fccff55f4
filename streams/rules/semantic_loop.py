from collections.abc import Iterator
from operator import attrgetter

from pydantic import Field

from wastewatch.runtime.settings import Section
from wastewatch.schemas.event import CALL_KINDS
from wastewatch.streams.engine import windows
from wastewatch.streams.engine.ledger import NAMED_CALLS, Balance
from wastewatch.streams.engine.rule import CallContext, Finding, Memory, Rule

_MAX_STATES = 512


class Thresholds(Section):
    min_repeats: int = Field(3, ge=2, le=100, description="Checkpoints that must have the same state.")


class Visits(Memory):
    states: dict[bytes, tuple[int, int]] = {}
    """How often each state was seen, and the event after which the calls have not been counted yet."""
    balances: dict[bytes, Balance] = {}
    """For each state, the ledger at that event."""
    counted: Balance | None = None
    """The ledger at the last finding. States that take turns must not count the same old calls twice."""
    is_failing: bool = False
    """Whether the latest call brought nothing."""
    is_retrying: bool = False
    """Whether a checkpoint has come since the calls began to bring nothing."""
    needed: list[int] = []
    """The calls that ended such retries with an answer."""

    def note_call(self, call: CallContext) -> None:
        self.is_failing = not call.event.delivered
        if self.is_retrying and not self.is_failing:
            self.needed, self.is_retrying = [*self.needed[1 - NAMED_CALLS :], call.number], False


class SemanticLoop(Rule[Thresholds, Visits]):
    """The agent's own checkpoints keep returning to the same state.

    ## What it finds
    `min_repeats` checkpoints with the same canonical state: keys in lower case and sorted, strings trimmed and in
    lower case, and numbers rounded to two places. The checkpoint's name and empty states are ignored. It is always
    a warning.

    ## Why it costs
    Whatever the agent did in between left it where it was. The burn is the calls since it first reached that state.
    Where the checkpoints lie between failed attempts, the attempt that brings the answer is left out.

    ## Example
    A planner goes from "search" to "read" and back to "search", with the same open questions each time.

    ## What to check
    If `token_waste` warns too, fix the repeated prompt first; that usually ends this loop. If this fires alone, the
    planner is circling under changing words: look at what should have changed the state.

    ## How to fix it
    Keep what was tried in the state and show it to the planner. Stop or hand over when a state comes back.

    ## When to ignore it
    The checkpoint leaves out what advances, such as the current item. Add that to the state.

    ## Where we differ
    Mesedi judges when an execution closes; we judge as checkpoints arrive.
    """

    name = "semantic_loop"
    rank = 55
    action = "break_planning_cycle"
    sentence = "{repeat_count} checkpoints had the same state."
    kinds = CALL_KINDS | {"checkpoint"}
    Thresholds = Thresholds
    Remembers = Visits

    def check(self, call: CallContext, memory: Visits) -> Iterator[Finding]:
        if call.event.is_call:
            memory.note_call(call)
            return
        state, memory.is_retrying = call.event.state_hash, memory.is_failing
        if not state:
            return
        key = windows.packed(state)
        count, since = memory.states.get(key, (0, call.number))
        count += 1
        fires = count >= self.limits.min_repeats
        windows.remember(memory.states, key, (count, call.number if fires else since), _MAX_STATES)
        now = call.ledger.balance(call.at)
        start = memory.balances.get(key, now)
        windows.remember(memory.balances, key, now if fires else start, _MAX_STATES)
        if fires:
            older = call.ledger.older_since(max(start, memory.counted or start, key=attrgetter("cost")))
            memory.counted = now
            evidence = {"state_hash": state, "repeat_count": count, "checkpoint": call.event.name}
            burn = [(number, usd) for number, usd in call.ledger.since(since) if number not in memory.needed]
            yield Finding("", 0.9, evidence, burn, label=state[:8], older_burn=older)
