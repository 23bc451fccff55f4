"""Generated traffic, and any traffic reshaped into executions of a chosen size and overlap."""

import json
import random
from collections.abc import Callable, Iterator, Sequence
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from tests.support.agent_logs import START, ClaudeLog, CodexLog
from wastewatch.schemas.event import Event

_URL = "https://api.openai.com/v1/chat/completions"
_START = datetime(2026, 3, 2, tzinfo=UTC)
_GAP_SECONDS = 6


def _prose(dice: random.Random) -> Callable[[int], str]:
    words = ["".join(dice.choices("etaoinshrdlcumpfg_", k=dice.randint(2, 11))) for _ in range(3000)]
    return lambda count: " ".join(dice.choices(words, k=count))


def write_agent_logs(folder: Path, sessions: int = 200) -> Path:
    """Sessions of Claude Code, and one in four of Codex. One in twenty ends in a loop."""
    dice = random.Random(1)
    prose = _prose(dice)
    for session in range(sessions):
        at, is_codex = START + 3600 * session, session % 4 == 3
        log, tokens = (CodexLog(at) if is_codex else ClaudeLog(f"session-{session}", at)).user(prose(100)), 15_000
        for step in range(dice.randint(15, 120)):
            if session % 20 or step < 12:
                command, result = f"grep -rn {prose(int(dice.expovariate(1 / 30)) + 2)}", prose(dice.randint(5, 1200))
            added = len(result) // 4
            if is_codex:
                log.step(command, result, sent=tokens + added, read=tokens)
            else:
                log.step(f"{session}-{step}", "Bash", {"command": command}, result, read=tokens, written=added)
            tokens += added
            log.wait(dice.expovariate(1 / 10))
        log.save(folder / ("codex" if is_codex else "claude") / f"{session}.jsonl")
    return folder


def write_log(path: Path, executions: int = 120) -> Path:
    """Coding agents that send their whole history with every call. One in twenty ends in a loop."""
    dice = random.Random(1)
    prose = _prose(dice)
    system = prose(150)
    with path.open("w") as file:
        for run in range(executions):
            messages: list[dict[str, Any]] = [
                {"role": "system", "content": system},
                {"role": "user", "content": prose(900)},
            ]
            for step in range(dice.randint(15, 70)):
                if run % 20 or step < 12:
                    command, result = (
                        f"grep -rn {prose(int(dice.expovariate(1 / 50)) + 2)}",
                        prose(dice.randint(5, 400)),
                    )
                function = {"name": "bash", "arguments": json.dumps({"command": command})}
                call = {"id": f"call_{step}", "type": "function", "function": function}
                reply = {"role": "assistant", "content": prose(40), "tool_calls": [call]}
                usage = {"prompt_tokens": 1500 + 500 * step, "completion_tokens": 150}
                line = {
                    "execution_id": f"run-{run}",
                    "timestamp": (_START + timedelta(hours=run, seconds=_GAP_SECONDS * step)).isoformat(),
                    "url": _URL,
                    "status": 200,
                    "request": {"model": "gpt-4o", "messages": messages},
                    "response": {"id": f"{run}-{step}", "choices": [{"message": reply}], "usage": usage},
                }
                print(json.dumps(line), file=file)
                messages += [reply, {"role": "tool", "tool_call_id": call["id"], "content": result}]
    return path


def reshaped(events: Sequence[Event], total: int, calls: int, live: int, name: str = "run") -> Iterator[Event]:
    """`total` events, in executions of `calls` consecutive calls of the log, `live` of which take turns at a time."""
    for number in range(total):
        wave, place = divmod(number, calls * live)
        step, lane = divmod(place, live)
        execution = wave * live + lane
        event = events[(execution * calls + step) % len(events)]
        at = _START.timestamp() + _GAP_SECONDS * step
        yield replace(event, execution_id=f"{name}-{execution}", id=f"call-{number}", timestamp=at)
