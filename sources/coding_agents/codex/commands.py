"""The results of the commands that Codex runs, made so that a repeat looks the same and a wait does not."""

import re
from collections import deque

from msgspec.structs import replace

from wastewatch.schemas.event import MAX_TOOL_CALLS, Event
from wastewatch.sources.coding_agents.thread import set_apart
from wastewatch.sources.json_values import Json, label, obj, parse_if_json, string
from wastewatch.sources.providers.openai_content import text_in
from wastewatch.sources.providers.parsed_call import ToolOutput

_WAITING_TOOLS = ("write_stdin", "wait", "wait_agent")
_HEADER = re.compile(r"(?:.{1,80}\n){1,8}?Output:(?:\n|\Z)")
_VARIES = re.compile(r"^(?:Chunk ID|Wall time|Original token count)\b.*\n", re.MULTILINE)
_VARIES_IN_JSON = re.compile(r'"chunk_id":"\w+","wall_time_seconds":[\d.e-]+,(?="exit_code")')
_EXIT_CODE = re.compile(r"^(?:Process exited with code|Exit code:) (-?\d+)$", re.MULTILINE)


class Commands:
    def __init__(self) -> None:
        self._waits: deque[str] = deque(maxlen=MAX_TOOL_CALLS)
        """The latest calls that are about something which, as far as is known, still runs."""

    def ask(self, item: Json) -> None:
        """Takes each item of a reply. A tool is called by its name, or from a script."""
        if item.get("name") in _WAITING_TOOLS or "tools.write_stdin(" in string(item.get("input")):
            self._waits.append(label(item.get("call_id")))

    def is_wait(self, call_id: str) -> bool:
        return call_id in self._waits

    def read(self, result: ToolOutput) -> ToolOutput:
        """The result without the duration and the id that would make every repeat look new."""
        text, call = result.content, label(result.call_id)
        if isinstance(text, list) and all(obj(block).get("type") == "input_text" for block in text):
            text = text_in(text)
        if not isinstance(text, str):
            return result
        if text.startswith('{"output"') and (about := obj((fields := obj(parse_if_json(text))).get("metadata"))):
            return replace(result, content=fields.get("output"), failed=bool(about.get("exit_code")))
        if not (header := _HEADER.match(text)):
            return result
        code, output = _EXIT_CODE.search(header[0]), text[header.end() :]
        if " running with " in header[0]:
            self._waits.append(call)
        elif code and call in self._waits:
            self._waits.remove(call)
        content = _VARIES.sub("", header[0]) + _VARIES_IN_JSON.sub("", output)
        return replace(result, content=content, failed=bool(code and code[1] != "0"))

    def mark_waits(self, event: Event) -> None:
        """Asking again about a process that still runs is waiting, so each such result is a new one."""
        for result in event.tool_results or []:
            if result.call_id and result.call_id in self._waits:
                set_apart(result, result.call_id)
