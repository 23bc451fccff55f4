from collections.abc import Iterator

import msgspec
from pydantic import Field

from wastewatch.runtime.settings import Section
from wastewatch.schemas.event import Prompt, Task
from wastewatch.schemas.hashes import shared_words
from wastewatch.schemas.tool_names import delegates
from wastewatch.streams.engine.ledger import Burn
from wastewatch.streams.engine.rule import CallContext, Finding, Memory, Rule
from wastewatch.streams.engine.windows import packed, remember

_REMEMBERED = 48
_LEAST_WRAPPING = 10


class Thresholds(Section):
    min_levels: int = Field(4, ge=2, le=20, description="Agents, one below the other, that must hand the task down.")
    min_similarity: float = Field(0.5, gt=0, le=1, description="The share of their words that two tasks must share.")


class Handoff(msgspec.Struct, array_like=True, gc=False):
    number: int
    """Of the call that made it."""
    tool: str
    task: Task
    level: int = 1
    """How many agents in a row have handed down nearly this task."""
    waiting: list[Burn] = []


class Handoffs(Memory):
    offered: list[Handoff] = []
    """Those that no agent has taken up yet."""
    taken: dict[bytes, Handoff] = {}
    """By the thread and prompt of the agent that works on it."""


class DelegationLoop(Rule[Thresholds, Handoffs]):
    """Agents hand nearly the same task down, level after level.

    ## What it finds
    `min_levels` agents, one below the other, each of which hands on nearly the task that it was handed. An agent is
    below another if it starts while that one's tool call is still open, and its prompt is the text of that call. Where
    the tool's name says that it delegates, the prompt may add to that text. Tasks are compared by an estimate of the
    Jaccard index of their words. Many sub-agents side by side, and a task that is split up on its way down, are
    fine. It is always a warning.

    ## Why it costs
    Every level pays for its own system prompt and tools, and does none of the work. The burn is the calls that
    handed the task on, after the first.

    ## Example
    An agent asks a sub-agent to explore a repository. That one has the same tools, and asks another, 18 levels deep.

    ## What to check
    Does a sub-agent have the tool that starts sub-agents? Does its prompt tell it to delegate work of this kind?

    ## How to fix it
    Take that tool away from sub-agents, or cap the depth. Tell a sub-agent that it is the one to do the work.

    ## When to ignore it
    The work is recursive by design, with a long brief that differs only in a path or range: raise `min_levels`.
    """

    name = "delegation_loop"
    rank = 48
    action = "cap_delegation_depth"
    sentence = "{levels} agents, one below the other, handed nearly the same task down through {tool}."
    Thresholds = Thresholds
    Remembers = Handoffs

    def check(self, call: CallContext, memory: Handoffs) -> Iterator[Finding]:
        event = call.event
        if not (event.prompt and event.succeeded):
            return
        agent = packed(event.thread, event.prompt.hash)
        if event.input_hash and not event.tool_results:
            memory.taken.pop(agent, None)
            if handoff := _handoff_to(event.prompt, call, memory.offered):
                memory.offered.remove(handoff)
                remember(memory.taken, agent, handoff, _REMEMBERED)
        above = memory.taken.get(agent)
        made = [Handoff(call.number, used.name, used.task) for used in event.tool_calls if used.task]
        memory.offered = (memory.offered + made)[-_REMEMBERED:]
        if not above:
            return
        same = [new for new in made if shared_words(above.task.sketch, new.task.sketch) >= self.limits.min_similarity]
        if not same:
            return
        level, burn = (
            above.level + 1,
            [*above.waiting, call.part(len(same), len(event.tool_calls))],
        )
        fires = level >= self.limits.min_levels
        for new in same:
            new.level, new.waiting = level, [] if fires else burn
        if fires:
            tool = same[0].tool
            problem = call.problems.of_tool(tool)
            yield Finding(tool, 0.85, {"tool": tool, "levels": level}, burn, problem=problem)


def _handoff_to(prompt: Prompt, call: CallContext, offered: list[Handoff]) -> Handoff | None:
    """The handoff that a new prompt comes from. Of several, the one nearest the top, so that siblings are no chain."""
    unanswered = {step.number for step in call.progress.waiting}
    exact = [each for each in offered if each.task.hash == prompt.hash]
    # A sub-agent that runs in the background starts after its tool call was answered.
    found = [each for each in exact if each.number in unanswered or delegates(each.tool)] or [
        each
        for each in offered
        if each.number in unanswered and delegates(each.tool) and prompt.length >= each.task.length + _LEAST_WRAPPING
    ]
    return min(found, key=lambda each: each.level, default=None)
