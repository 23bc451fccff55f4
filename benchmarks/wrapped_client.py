"""One side of the emitter's benchmark: a process with a bare OpenAI client and a wrapped one.

    python -m benchmarks.wrapped_client SIDE HISTORY KAFKA URL

SIDE is `peer`, or `wastewatch` for whichever release is on the path. For each line of its input, it makes a round of
calls through both clients, and prints what the wrapper added as JSON.
"""

import json
import random
import sys
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

CALLS = 50
GAP_SECONDS = 0.005
HISTORY_BYTES = 100_000
HISTORIES = ("sliding", "growing")
WORDS = ["def", "return", "parcel", "route", "depot", "error", "import", "value", "self", "the", "line", "test"]
TOOLS = [{"type": "function", "function": {"name": "read_file", "parameters": {"type": "object"}}}]


class Round(NamedTuple):
    """Seconds a call."""

    in_call: float
    whole_loop: float
    caller_cpu: float
    cpu: float


def tool_call(number: int) -> dict[str, Any]:
    arguments = json.dumps({"path": f"src/{WORDS[number % len(WORDS)]}/module_{number}.py", "start_line": number * 7})
    return {"id": f"call_{number}", "type": "function", "function": {"name": "read_file", "arguments": arguments}}


def history(steps: range) -> list[dict[str, Any]]:
    """Some steps of an agent that reads files. Twenty have HISTORY_BYTES."""
    messages: list[dict[str, Any]] = [
        {"role": "system", "content": "You fix bugs in a Python repository."},
        {"role": "user", "content": "Parcels for Utrecht go to the wrong depot. Find the cause."},
    ]
    for number in steps:
        text = " ".join(random.Random(number).choices(WORDS, k=1200))[: HISTORY_BYTES // 20]
        messages.append({"role": "assistant", "tool_calls": [tool_call(number)]})
        messages.append({"role": "tool", "tool_call_id": f"call_{number}", "content": text})
    return messages


def histories_of(kind: str) -> list[Any]:
    """A sliding history is the last 20 steps. A growing one has all so far, which is 25 on average."""
    return [history(range(call, call + 20) if kind == "sliding" else range(call + 1)) for call in range(CALLS)]


def run(client: Any, histories: list[Any], settle: Callable[[], object] = lambda: None, **options: Any) -> Round:
    in_call, caller_cpu, cpu, started = 0.0, time.thread_time(), time.process_time(), time.perf_counter()
    for messages in histories:
        before = time.perf_counter()
        client.chat.completions.create(model="gpt-4o", messages=messages, tools=TOOLS, **options)
        in_call += time.perf_counter() - before
        time.sleep(GAP_SECONDS)
    whole_loop, caller_cpu = time.perf_counter() - started, time.thread_time() - caller_cpu
    settle()
    return Round(in_call / CALLS, whole_loop / CALLS, caller_cpu / CALLS, (time.process_time() - cpu) / CALLS)


@contextmanager
def wrapped(side: str, client: Any, kafka: str, histories: list[Any]) -> Iterator[Callable[[], Round]]:
    if side == "peer":
        from token_sentinel import Sentinel

        # With no cloud endpoint and no key, TokenSentinel contacts nothing.
        peer = Sentinel(project="benchmark", cloud_endpoint=None, api_key=None, policy_endpoint=None).wrap(client)
        yield lambda: run(peer, histories, _sentinel_session_id=uuid.uuid4().hex)
        return

    import wastewatch

    with wastewatch.Watch("benchmark", kafka=kafka, topic_prefix="wastewatch-benchmark") as watch:
        watched = watch.wrap(client)

        def run_watched() -> Round:
            sent = watch.stats.sent
            with watch.execution(uuid.uuid4()):
                result = run(watched, histories, watch.flush)
            if watch.stats.sent != sent + CALLS:
                sys.exit(f"Kafka did not acknowledge every event: {watch.stats}")
            return result

        yield run_watched


def main(side: str, kind: str, kafka: str, url: str) -> None:
    import openai

    bare, other = (openai.OpenAI(api_key="dummy", base_url=url) for _ in range(2))
    histories = histories_of(kind)
    with wrapped(side, other, kafka, histories) as run_wrapped:
        for number, _ in enumerate(sys.stdin):
            if number % 2:
                with_it, without = run_wrapped(), run(bare, histories)
            else:
                without, with_it = run(bare, histories), run_wrapped()
            # The emitter's threads also run beside the bare client, and that time is not the bare client's.
            without = without._replace(cpu=without.caller_cpu)
            added = Round(*(more - less for more, less in zip(with_it, without, strict=True)))
            print(json.dumps([without, added]), flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
