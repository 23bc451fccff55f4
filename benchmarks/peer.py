"""TokenSentinel over a call log of OpenAI-style chat calls.

python -m benchmarks.peer FILE
"""

import hashlib
import json
import sys
from collections.abc import Callable
from datetime import datetime
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from token_sentinel import CallRecord, Sentinel, sentinel


def as_record(line: dict[str, Any]) -> CallRecord:
    body, usage = line["request"], line["response"]["usage"]
    reply = line["response"]["choices"][0]["message"]
    tools = [
        {"name": call["function"]["name"], "arguments": json.loads(call["function"]["arguments"])}
        for call in reply.get("tool_calls") or ()
    ]
    return CallRecord(
        provider="openai",
        method="chat.completions.create",
        model=body["model"],
        session_id=line["execution_id"],
        timestamp=datetime.fromisoformat(line["timestamp"]),
        latency_ms=0,
        raw_request=body,
        request_hash=hashlib.sha256(json.dumps(body, sort_keys=True).encode()).hexdigest(),
        prompt_tokens=usage["prompt_tokens"],
        completion_tokens=usage["completion_tokens"],
        tool_calls=tools,
        user_facing_output=not tools and bool(reply.get("content")),
    )


def new_judge() -> Callable[[dict[str, Any]], object]:
    """Takes each parsed line of a call, and gives its detections."""
    # Its muting of repeats reads the clock, which has to follow the log.
    clock = SimpleNamespace(now=0.0, monotonic=lambda: clock.now)
    sentinel.time = clock
    peer = Sentinel(project="bench", rules="all")

    def judge(line: dict[str, Any]) -> object:
        record = as_record(line)
        clock.now = record.timestamp.timestamp()
        return peer.record_call(record)

    return judge


def main(path: str) -> None:
    judge = new_judge()
    with Path(path).open("rb") as log:
        for line in map(json.loads, log):
            if "response" in line:
                judge(line)


if __name__ == "__main__":
    main(sys.argv[1])
