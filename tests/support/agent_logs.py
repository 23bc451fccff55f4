"""Made-up logs in the shapes that Claude Code and Codex write."""

import json
from datetime import UTC, datetime
from itertools import count

from wastewatch.cli.inputs import read_inputs
from wastewatch.settings import load_settings

START = 1_780_000_000
SONNET = "claude-sonnet-4-5-20250929"
_numbers = count(1)


def read(*paths, notices=None, **settings):
    return list(read_inputs(paths, load_settings(None, **settings), notices))


def time_id(seconds):
    """A UUID of version 7."""
    digits = f"{int(seconds * 1000):012x}"
    return f"{digits[:8]}-{digits[8:]}-7000-8000-{next(_numbers):012x}"


class Log:
    def __init__(self, at):
        self.lines, self.at = [], at

    def wait(self, seconds):
        self.at += seconds
        return self

    def stamp(self):
        self.at += 1
        return datetime.fromtimestamp(self.at, UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")

    def text(self):
        return "".join(json.dumps(line) + "\n" for line in self.lines)

    def save(self, path):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(self.text())
        return path


class ClaudeLog(Log):
    def __init__(self, session="session-1", at=START, **common):
        super().__init__(at)
        self.common = {"sessionId": session, "cwd": "/home/someone/shop", "version": "2.1.200", "isSidechain": False}
        self.common |= common
        self.parent = None

    def line(self, kind, **fields):
        uuid = f"line-{next(_numbers)}"
        own = {"type": kind, "uuid": uuid, "parentUuid": self.parent, "timestamp": self.stamp()}
        self.lines.append(self.common | own | fields)
        self.parent = uuid
        return self

    def user(self, content="Fix the failing test.", **fields):
        return self.line("user", message={"role": "user", "content": content}, **fields)

    def reply(self, name, *uses, outputs=(50,), fresh=10, read=0, written=0, hourly=0, stop=True, **message):
        """A line for each of `outputs`, of which the last has the tool calls."""
        usage = {"input_tokens": fresh, "cache_read_input_tokens": read, "cache_creation_input_tokens": written}
        usage["cache_creation"] = {"ephemeral_1h_input_tokens": hourly, "ephemeral_5m_input_tokens": written - hourly}
        calls = [
            {"type": "tool_use", "id": f"{name}-{n}", "name": tool, "input": given}
            for n, (tool, given) in enumerate(uses)
        ]
        for number, output in enumerate(outputs, 1):
            is_last = number == len(outputs)
            body = {"id": f"msg_{name}", "role": "assistant", "model": SONNET, **message}
            body["content"] = calls if is_last and calls else [{"type": "text", "text": f"Part {number} of {name}."}]
            body["stop_reason"] = ("tool_use" if calls else "end_turn") if is_last and stop else None
            self.line("assistant", requestId=f"req_{name}", message=body | {"usage": usage | {"output_tokens": output}})
        return self

    def step(self, name, tool, given, result, failed=False, **usage):
        block = {"type": "tool_result", "tool_use_id": f"{name}-0", "content": result, "is_error": failed}
        return self.reply(name, (tool, given), **usage).user([block])

    def relay(self, agent, lines):
        """A sub-agent's lines, as its parent's log reports them."""
        for each in lines:
            inner = {key: each[key] for key in ("type", "uuid", "timestamp", "message", "requestId") if key in each}
            self.line("progress", data={"type": "agent_progress", "agentId": agent, "message": inner})
        return self


class CodexLog(Log):
    def __init__(self, at=START, **session):
        super().__init__(at)
        self.id, self.total = time_id(at), {}
        about = {"id": self.id, "cwd": "/home/someone/shop", "cli_version": "0.130.0", "model_provider": "openai"}
        self.line("session_meta", **about | session)

    def line(self, kind, **payload):
        self.lines.append({"timestamp": self.stamp(), "type": kind, "payload": payload})
        return self

    def user(self, text="Fix the failing test.", model="gpt-5"):
        turn = time_id(self.at + 1)
        self.line("event_msg", type="task_started", turn_id=turn).line("turn_context", model=model, turn_id=turn)
        return self.line("response_item", type="message", role="user", content=[{"type": "input_text", "text": text}])

    def count(self, sent=1000, read=0, output=50, reasoning=0):
        last = {"input_tokens": sent, "cached_input_tokens": read, "output_tokens": output}
        last["reasoning_output_tokens"] = reasoning
        self.total = {key: self.total.get(key, 0) + value for key, value in last.items()}
        info = {"total_token_usage": self.total, "last_token_usage": last}
        return self.line("event_msg", type="token_count", info=info)

    def answer(self, **usage):
        content = [{"type": "output_text", "text": "Done."}]
        return self.line("response_item", type="message", role="assistant", content=content).count(**usage)

    def step(self, command, printed, code=0, **usage):
        number = next(_numbers)
        call = {"call_id": f"call_{number}", "name": "exec_command", "arguments": json.dumps({"cmd": command})}
        header = f"Chunk ID: {number:06x}\nWall time: 0.{number} seconds\nProcess exited with code {code}\nOutput:\n"
        self.line("response_item", type="function_call", **call)
        self.line("response_item", type="function_call_output", call_id=call["call_id"], output=header + printed)
        return self.count(**usage)

    def fork(self):
        """It starts with this log's lines, under new times."""
        fork = CodexLog(self.at + 60, forked_from_id=self.id)
        fork.lines += [line | {"timestamp": fork.lines[0]["timestamp"]} for line in self.lines]
        fork.total = self.total
        return fork
