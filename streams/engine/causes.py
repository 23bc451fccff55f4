"""Names for the causes that several rules see, so that their warnings are one problem.

A stuck tool is `stuck:TOOL`. Any other cause takes the signature of the rule that describes it best.
"""

import re

import msgspec

from wastewatch.schemas.event import Event
from wastewatch.streams.engine.progress import Progress, Step
from wastewatch.streams.engine.windows import packed, remember

STUCK = "stuck:"
_RECENT_REQUESTS = 8
_TOOLS = 32
_NAME_CHARS = 200
_REFUSING_STATUSES = (400, 413, 422)
_REFUSING_ERROR = re.compile(
    r"context.?(length|window|size)|too.?(large|long)|bad.?request|invalid.?(request|argument)|validation",
    re.IGNORECASE,
)


def is_refused(event: Event) -> bool:
    """Whether the provider would not take the request as it is. Many report excess size only as an invalid request."""
    if event.too_large or event.status in _REFUSING_STATUSES:
        return True
    # A stream that fails has status 200, and a span often has none.
    return not 400 <= event.status < 500 and bool(_REFUSING_ERROR.search(event.error))


class Causes(msgspec.Struct, omit_defaults=True, gc=False):
    current: str = ""
    """The cause that the latest call shows, if it shows one."""
    by_tool: dict[str, str] = {}
    """The problem that each tool was first stuck in, which it keeps however the loop then wanders."""
    requests: list[bytes] = []

    def observe(self, event: Event, progress: Progress) -> None:
        """Call it after `Progress.observe`."""
        if not event.is_call:
            return
        known_by = event.request_hash if event.succeeded else event.stable_hash or event.request_hash
        request = packed(known_by)
        is_repeat = bool(known_by) and request in self.requests
        self.requests = [*self.requests[1 - _RECENT_REQUESTS :], request]
        own = _request_problem(event) if is_repeat or event.empty_reply or is_refused(event) else ""
        if event.kind != "chat" or not progress.stuck:
            self.current = own
            return
        tools = _stuck_tools(progress.history)
        known = [self.by_tool[tool] for tool in tools if tool in self.by_tool]
        # A request that is sent again, and holds no result, asks for the same tools through no fault of theirs.
        resent = own if is_repeat and not event.tool_results else ""
        self.current = known[0] if known else resent or _stuck_in(*tools)
        for tool in tools:
            remember(self.by_tool, tool, self.by_tool.get(tool, self.current), _TOOLS)

    def of_tool(self, tool: str) -> str:
        """The problem of a warning about that tool."""
        if tool not in self.by_tool:
            remember(self.by_tool, tool, self.current or _stuck_in(tool), _TOOLS)
        return self.by_tool[tool]

    def tools_in(self, problem: str) -> list[str]:
        return [tool for tool, own in self.by_tool.items() if own == problem]

    def of_request(self, event: Event) -> str:
        """The problem of a warning about the latest request, which was repeated, refused or left unanswered."""
        return self.current or _request_problem(event)


def _stuck_in(*tools: str) -> str:
    return f"{STUCK}{'+'.join(sorted(tools))[:_NAME_CHARS]}"


def _request_problem(event: Event) -> str:
    model = event.model or "unknown"
    if not event.succeeded:
        return f"refused_requests:{model}" if is_refused(event) else f"retry_storm:{model}"
    if event.empty_reply:
        return f"empty_replies:{model}"
    return {"embedding": f"embedding_waste:{model}", "rerank": f"rerank_thrash:{model}"}.get(
        event.kind, "loops:same_request"
    )


def _stuck_tools(history: list[Step]) -> list[str]:
    """The tools of one round: the steps since the latest one's action last ran."""
    actions = [step.action for step in reversed(history)]
    length = actions.index(actions[0], 1) if actions[0] in actions[1:] else 1
    # A long cycle is stuck before its second round is over, when its last steps have yet to be repeated.
    is_replay = actions[:3] == actions[length : length + 3]
    return sorted({step.tool for step in history[-length:] if step.stale or is_replay} | {history[-1].tool})
