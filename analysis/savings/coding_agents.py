"""Advice for people who use a coding agent, and so choose its habits and settings but not its requests."""

from collections import Counter
from collections.abc import Sequence

from wastewatch.analysis.replay.scenarios import EXPIRED
from wastewatch.analysis.savings.input import HourCache, MissRow, ServiceInput
from wastewatch.schemas.money import dollars
from wastewatch.schemas.phrases import counted

_ADVICE = {
    "cache_miss:tools": "The tools changed in mid-session: a server or plugin was added, or the agent's tool "
    "search loaded one. Set servers up beforehand, and ask for a task's tools while the session is still short.",
    "cache_miss:system": "Change the agent's settings, output style or version between sessions, not within one.",
    "cache_miss:history": "The agent rewrote earlier messages, as it does on resuming or when it clears old results. "
    "Start a new session for a new task.",
    "cache_miss:settings": "Choose the effort and the speed when a session starts, and keep them.",
    "stuck": "Interrupt the agent when it repeats itself. Look in that session for the step that kept failing, "
    "and mend it, or say what to do instead in CLAUDE.md or AGENTS.md.",
    "context_bloat": "Compact the session, or start a new one for each task.",
}
_HOUR_CACHE = "Set ENABLE_PROMPT_CACHING_1H=1 in Claude Code's environment. The saving is net of the dearer writes."


def agent_advice(agents: Sequence[str], problem: str) -> str:
    """Empty where the rule's own advice serves."""
    if "claude_code" in agents and problem == EXPIRED:
        return _HOUR_CACHE
    return _ADVICE.get(problem) or _ADVICE.get(problem.partition(":")[0], "") if agents else ""


def agent_remarks(services: Sequence[ServiceInput], misses: Sequence[MissRow], hours: Sequence[HourCache]) -> list[str]:
    agents = {service.service: service for service in services if service.coding_agents}
    if not agents:
        return []
    remarks = ["Coding agents' dollars are list prices for their tokens. A subscription does not bill them."]
    if paused := [row for row in misses if row.problem == EXPIRED and row.service in agents]:
        usd, calls = sum(row.usd for row in paused), sum(row.calls for row in paused)
        remarks.append(
            f"Going on after a pause that outlasted the cache cost {dollars(usd)} in {counted(calls, 'call')}, and up "
            f"to {dollars(max(row.dearest_usd for row in paused))} in one. "
            "Compact before a break, or start afresh after it."
        )
    if own := [hour for hour in hours if hour.service in agents]:
        gain, cost = sum(float(hour.gain_usd) for hour in own), sum(float(hour.cost_usd) for hour in own)
        verdict = f"{dollars(abs(gain - cost))} {'cheaper' if gain > cost else 'dearer'}"
        remarks.append(
            f"Where the five-minute cache was used, the one-hour cache would have been {verdict}: it saves "
            f"{dollars(gain)} after pauses, and adds {dollars(cost)} to the other writes."
        )
    tools: Counter[str] = Counter()
    for service in agents.values():
        tools.update(dict(zip(*service.by_tool, strict=True)))
    for tool, carried in tools.most_common(1):
        remarks.append(
            f"The results of {tool or 'an unnamed tool'} were carried longest: later calls paid about "
            f"{dollars(carried)} to send them again. Ask for less output, give such work to a sub-agent, or start a "
            "new session sooner."
        )
    return remarks
