"""What a stuck tool was called with and what it returned, as evidence for the warnings about it."""

import re
from collections.abc import Collection
from typing import Any

import msgspec
from pydantic import Field

from wastewatch.runtime.settings import Section
from wastewatch.schemas.event import ARGUMENT_CHARS, MAX_TOOL_CALLS, Event
from wastewatch.schemas.hashes import digest
from wastewatch.schemas.redaction import excerpt
from wastewatch.streams.engine.progress import Progress, Settled, action_of
from wastewatch.streams.engine.windows import remember

_REMEMBERED_STEPS = 32
_SHOWN_STEPS = 6
_ARGUMENTS_CHARS = 400
_VALUE_CHARS = 120
_EMPTY_RESULT = digest("")
_ESCAPES = re.compile(r'(?:\\u[0-9a-fA-F]{4})+|\\["\\nt]')


class ExcerptSettings(Section):
    keep: bool = Field(
        False,
        description="Put excerpts of a stuck tool's arguments and result in its warnings, and so in ClickHouse and on "
        "the execution's page. They never go into a notification.",
    )


class StepExcerpt(msgspec.Struct, array_like=True, gc=False):
    arguments: str
    result: str | None = None
    """None if no event has carried its text."""
    result_hash: str = ""


class Excerpts(msgspec.Struct, omit_defaults=True, gc=False):
    steps: dict[bytes, StepExcerpt] = {}
    """By action. Empty unless the project keeps excerpts."""
    hashes_only: bool = False
    """Whether the latest tool calls came without their arguments' text."""

    def observe(self, event: Event, settled: list[Settled], settings: ExcerptSettings) -> None:
        """`settled` is what `Progress.observe` returned for the event."""
        calls = event.tool_calls[:MAX_TOOL_CALLS]
        if calls:
            self.hashes_only = not any(call.arguments for call in calls)
        if not settings.keep:
            self.steps.clear()
            return
        # A result goes with the arguments that asked for it, before newer ones can take their place.
        self._add_results(settled)
        for call in calls:
            if call.arguments:
                action = action_of(call, event)
                step = self.steps.get(action) or StepExcerpt("")
                step.arguments = readable_arguments(call.arguments)
                remember(self.steps, action, step, _REMEMBERED_STEPS)

    def evidence(self, tools: Collection[str], progress: Progress) -> dict[str, Any]:
        """What to add to the evidence of a warning about those tools."""
        if not tools:
            return {}
        own = [step for step in progress.history if step.tool in tools]
        waiting = [step for step in progress.waiting if step.tool in tools]
        # A search can be fruitless without repeating itself, and a task that is handed down has no result yet.
        steps = [s for s in own if s.stale] or [s for s in own if not s.new_result] or (own + waiting)[-1:]
        tool_of = {step.action: step.tool for step in reversed(steps) if step.action in self.steps}
        shown = [
            {"tool": tool, "arguments": self.steps[action].arguments, "result": self.steps[action].result}
            for action, tool in list(tool_of.items())[:_SHOWN_STEPS]
        ]
        if shown:
            return {"excerpts": shown[::-1]}
        return {"hashes_only": True} if self.hashes_only else {}

    def _add_results(self, settled: list[Settled]) -> None:
        for step, result in settled:
            known = self.steps.get(step.action)
            if known and (result.text or result.hash != known.result_hash):
                known.result = excerpt(result.text) if result.text or result.hash == _EMPTY_RESULT else None
                known.result_hash = result.hash


def readable_arguments(arguments: str) -> str:
    """An excerpt with a line for each argument, cut so that a long one does not hide the others."""
    arguments = arguments[:ARGUMENT_CHARS]
    try:
        named = msgspec.json.decode(arguments)
    except (ValueError, RecursionError):
        # JSON that the event has cut short.
        return excerpt(_ESCAPES.sub(_unescaped, arguments), _ARGUMENTS_CHARS)
    if not isinstance(named, dict):
        return excerpt(_as_text(named), _ARGUMENTS_CHARS)
    room = max(_VALUE_CHARS, _ARGUMENTS_CHARS // max(len(named), 1))
    lines = [f"{name}: {excerpt(_as_text(value), room)}" for name, value in named.items()]
    return excerpt("\n".join(lines), _ARGUMENTS_CHARS)


def _as_text(value: Any) -> str:
    return value if isinstance(value, str) else msgspec.json.format(msgspec.json.encode(value), indent=0).decode()


def _unescaped(escape: re.Match[str]) -> str:
    try:
        return msgspec.json.decode(f'"{escape[0]}"', type=str)
    except ValueError:
        return escape[0]
