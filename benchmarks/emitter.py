"""The time that the emitter adds to a call, as a ratio to TokenSentinel's wrapper in the same run.

    python benchmarks/emitter.py [--rounds N]

Each round makes 50 calls 5 ms apart through a bare, a watched and a TokenSentinel OpenAI client, in rotating order.
Every request has a 100 KB history and every reply a tool call. The emitter's threads run throughout, and deliver to
Kafka. The provider, and the in-memory cluster unless WASTEWATCH_KAFKA is set, run in another process.
Exits with 1 if the ratio is above a tenth.
"""

import argparse
import itertools
import json
import multiprocessing
import random
import statistics
import sys
import tempfile
import time
import uuid
from collections.abc import Callable
from contextlib import nullcontext
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any, NamedTuple

import wastewatch
from wastewatch.pipeline.memory_cluster import memory_cluster
from wastewatch.runtime.kafka.settings import KafkaSettings
from wastewatch.runtime.settings import load

CALLS = 50
GAP_SECONDS = 0.005
HISTORY_BYTES = 100_000
TARGET = 0.1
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


def history(step: int) -> list[dict[str, Any]]:
    """The last 20 steps of an agent that reads files."""
    messages: list[dict[str, Any]] = [
        {"role": "system", "content": "You fix bugs in a Python repository."},
        {"role": "user", "content": "Parcels for Utrecht go to the wrong depot. Find the cause."},
    ]
    for number in range(step, step + 20):
        text = " ".join(random.Random(number).choices(WORDS, k=1200))[: HISTORY_BYTES // 20]
        messages.append({"role": "assistant", "tool_calls": [tool_call(number)]})
        messages.append({"role": "tool", "tool_call_id": f"call_{number}", "content": text})
    return messages


class Provider(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    wbufsize = -1
    numbers = itertools.count()

    def do_POST(self) -> None:
        self.rfile.read(int(self.headers["Content-Length"]))
        number = next(self.numbers)
        message = {"role": "assistant", "content": None, "tool_calls": [tool_call(number)]}
        reply = {
            "id": f"chatcmpl-{number}",
            "object": "chat.completion",
            "created": 1,
            "model": "gpt-4o",
            "choices": [{"index": 0, "message": message, "finish_reason": "tool_calls"}],
            "usage": {"prompt_tokens": 25_000, "completion_tokens": 30, "total_tokens": 25_030},
        }
        body = json.dumps(reply).encode()
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_: object) -> None:
        pass


def serve(pipe: Connection, folder: str) -> None:
    given = load(KafkaSettings, own_keys_only=True).kafka
    cluster = nullcontext(given) if given else memory_cluster(KafkaSettings(data_dir=Path(folder)))
    with cluster as kafka, ThreadingHTTPServer(("127.0.0.1", 0), Provider) as server:
        pipe.send((kafka, f"http://127.0.0.1:{server.server_port}/v1"))
        server.serve_forever()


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


def measure(kafka: str, url: str, rounds: int) -> dict[str, list[Round]]:
    import openai
    from token_sentinel import Sentinel

    def client() -> Any:
        return openai.OpenAI(api_key="dummy", base_url=url)

    histories = [history(step) for step in range(CALLS)]
    # With no cloud endpoint and no key, TokenSentinel contacts nothing.
    peer = Sentinel(project="benchmark", cloud_endpoint=None, api_key=None, policy_endpoint=None).wrap(client())
    with wastewatch.Watch("benchmark", kafka=kafka, topic_prefix="wastewatch-benchmark") as watch:
        bare, watched = client(), watch.wrap(client())

        def run_watched() -> Round:
            with watch.execution(uuid.uuid4()):
                return run(watched, histories, watch.flush)

        arms: dict[str, Callable[[], Round]] = {
            "bare": lambda: run(bare, histories),
            "wastewatch": run_watched,
            "TokenSentinel": lambda: run(peer, histories, _sentinel_session_id=uuid.uuid4().hex),
        }
        results: dict[str, list[Round]] = {name: [] for name in arms}
        for order in itertools.islice(itertools.cycle(itertools.permutations(arms)), rounds + 1):
            for name in order:
                results[name].append(arms[name]())
        if watch.stats.sent != CALLS * (rounds + 1):
            sys.exit(f"Kafka did not acknowledge every event: {watch.stats}")
    # The first round pays for imports and connections.
    return {name: found[1:] for name, found in results.items()}


def report(results: dict[str, list[Round]]) -> float:
    print(f"A bare call takes {statistics.median(r.in_call for r in results['bare']) * 1000:.2f} ms.")
    print(f"Added ms a call: median (quartiles) of {len(results['bare'])} rounds' means\n")
    print(f"{'':24}{'wastewatch':>26}{'TokenSentinel':>26}{'ratio':>8}")
    ratios = []
    for index, label in enumerate(
        ["inside the call", "whole loop, with gaps", "CPU of the caller", "CPU of all threads"]
    ):
        cells, medians = "", []
        for name in ("wastewatch", "TokenSentinel"):
            added = [(r[index] - bare[index]) * 1000 for r, bare in zip(results[name], results["bare"], strict=True)]
            low, median, high = statistics.quantiles(added)
            cells += f"{median:.3f} ({low:.3f} to {high:.3f})".rjust(26)
            medians.append(median)
        ratios.append(medians[0] / medians[1])
        print(f"{label:24}{cells}{ratios[-1]:8.3f}")
    return ratios[0]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--rounds", type=int, default=18)
    rounds = max(parser.parse_args().rounds, 2)
    spawn = multiprocessing.get_context("spawn")
    ours, theirs = spawn.Pipe()
    with tempfile.TemporaryDirectory() as folder:
        helper = spawn.Process(target=serve, args=(theirs, folder), daemon=True)
        helper.start()
        theirs.close()
        try:
            ratio = report(measure(*ours.recv(), rounds))
        finally:
            helper.terminate()
    if ratio > TARGET:
        sys.exit(f"The ratio inside the call is above {TARGET}.")


if __name__ == "__main__":
    main()
