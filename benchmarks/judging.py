"""Prints the CPU seconds that one side takes from a parsed call to its detections, on average over some lines.

    python -m benchmarks.judging SIDE FILE START STOP

SIDE is `peer`, or `wastewatch`.
"""

import json
import sys
import time
from collections import defaultdict
from collections.abc import Callable
from itertools import islice
from pathlib import Path
from typing import Any

_WARM_UP_CALLS = 20


def new_judge() -> Callable[[dict[str, Any]], object]:
    import msgspec

    from tests.support.call_log import read_line
    from tests.support.engine import apply_event
    from wastewatch.settings import Settings
    from wastewatch.streams.engine.engine import Engine
    from wastewatch.streams.engine.state import State

    settings = Settings()
    engine, states = Engine(settings), defaultdict[str, State](State)

    def judge(line: dict[str, Any]) -> object:
        # The emitter and `scan` get a call as bytes, and know a repeated history by those. Making them is charged.
        event = read_line(msgspec.json.encode(line), settings)
        return apply_event(engine, states[event.execution_id], event)

    return judge


def main(side: str, path: str, start: str, stop: str) -> None:
    if side == "peer":
        from benchmarks import peer

        judge = peer.new_judge()
    else:
        judge = new_judge()
    times = []
    with Path(path).open("rb") as log:
        for line in map(json.loads, islice(log, int(start), int(stop))):
            if "response" in line:
                before = time.process_time()
                judge(line)
                times.append(time.process_time() - before)
    # The first calls load prices and libraries. That is start-up, which `scan` is charged for.
    counted = times[min(_WARM_UP_CALLS, len(times) // 2) :]
    print(sum(counted) / len(counted))


if __name__ == "__main__":
    main(*sys.argv[1:])
