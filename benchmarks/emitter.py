"""What the emitter adds to a call, as ratios to TokenSentinel's wrapper in the same run.

    python -m benchmarks.emitter [--rounds N] [--history sliding|growing]

This release, the last one and TokenSentinel take turns, each in a process of its own. In a round, each makes 50 calls
5 ms apart through a bare OpenAI client and through a wrapped one. Every request has a history of about 100 KB, and
every reply a tool call. The emitter delivers to Kafka.

"CPU of all threads" is that of the whole process until Kafka has acknowledged every event, with the Kafka client's
threads. The provider and the broker run in another process, and count for no side.
Exits with 1 if a target is missed.
"""

import argparse
import itertools
import json
import multiprocessing
import os
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, nullcontext
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from multiprocessing.connection import Connection
from pathlib import Path

from benchmarks.turns import LAST_RELEASE, OURS, PEER, in_turns, median_ratio
from benchmarks.wrapped_client import HISTORIES, Round, tool_call
from tests.support import releases
from wastewatch.runtime.kafka.settings import KafkaSettings
from wastewatch.runtime.settings import load
from wastewatch.services.embedded_broker import embedded_broker

FIGURES = {
    "in_call": ("inside the call", 0.1),
    "whole_loop": ("whole loop, with gaps", None),
    "caller_cpu": ("CPU of the caller", None),
    "cpu": ("CPU of all threads", 0.2),
}
"""Each with the highest ratio that is wanted."""

Results = dict[str, list[tuple[Round, Round]]]
"""For each side and round: a bare call, and what the wrapper adds."""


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
    cluster = nullcontext(given) if given else embedded_broker(KafkaSettings(data_dir=Path(folder)))
    with cluster as kafka, ThreadingHTTPServer(("127.0.0.1", 0), Provider) as server:
        pipe.send((kafka, f"http://127.0.0.1:{server.server_port}/v1"))
        server.serve_forever()


@contextmanager
def side(*words: str, release: dict[str, str] | None = None) -> Iterator[Callable[[int], tuple[Round, Round]]]:
    command, pipe = [sys.executable, "-m", "benchmarks.wrapped_client", *words], subprocess.PIPE
    with subprocess.Popen(command, stdin=pipe, stdout=pipe, env=os.environ | (release or {}), text=True) as process:

        def one_round(number: int) -> tuple[Round, Round]:
            print(number, file=process.stdin, flush=True)
            bare, added = json.loads(process.stdout.readline() or sys.exit(f"{' '.join(command)} has ended"))
            return Round(*bare), Round(*added)

        yield one_round


def measure(history: str, kafka: str, url: str, rounds: int, release: dict[str, str]) -> Results:
    with ExitStack() as stack:
        sides = {
            OURS: stack.enter_context(side("wastewatch", history, kafka, url)),
            LAST_RELEASE: stack.enter_context(side("wastewatch", history, kafka, url, release=release)),
            PEER: stack.enter_context(side("peer", history, kafka, url)),
        }
        # The first round pays for imports and connections.
        return {name: found[1:] for name, found in in_turns(sides, rounds + 1).items()}


def report(results: Results) -> bool:
    """Whether every target is met."""
    print(f"A bare call takes {statistics.median(bare.in_call for bare, _ in results[OURS]) * 1000:.2f} ms.")
    print(f"Added ms a call: median (quartiles) of {len(results[OURS])} rounds' means. Ratios are to {PEER}.\n")
    print(f"{'':22}{''.join(name.rjust(23) for name in results)}{'ratio':>8}{'last':>8}")
    missed = False
    for field, (label, wanted) in FIGURES.items():
        added = {name: [getattr(each, field) * 1000 for _, each in found] for name, found in results.items()}
        cells = ["{1:.2f} ({0:.2f} to {2:.2f})".format(*statistics.quantiles(each)) for each in added.values()]
        ratio, last = (median_ratio(added[name], added[PEER]) for name in (OURS, LAST_RELEASE))
        verdict = "" if wanted is None else f"  {'met' if ratio <= wanted else 'MISSED'} ({wanted} wanted)"
        print(f"{label:22}{''.join(cell.rjust(23) for cell in cells)}{ratio:8.3f}{last:8.3f}{verdict}")
        missed |= wanted is not None and ratio > wanted
    return not missed


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--rounds", type=int, default=12)
    parser.add_argument("--history", choices=HISTORIES, default="sliding", help="the last 20 steps, or all so far")
    arguments = parser.parse_args()
    spawn = multiprocessing.get_context("spawn")
    ours, theirs = spawn.Pipe()
    with tempfile.TemporaryDirectory() as folder:
        release = releases.unpack(Path(folder, "release"), releases.LAST) or sys.exit(f"This {releases.NEEDS}.")
        helper = spawn.Process(target=serve, args=(theirs, folder), daemon=True)
        helper.start()
        theirs.close()
        try:
            met = report(measure(arguments.history, *ours.recv(), max(arguments.rounds, 2), release))
        finally:
            helper.terminate()
    sys.exit(not met)


if __name__ == "__main__":
    main()
