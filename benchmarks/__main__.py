"""Measures each figure beside its baseline, in one run. Linux only. docs/operations/performance.md gives the method.

python -m benchmarks [--log FILE] [NAME...]
"""

import argparse
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path

from benchmarks import latency, memory, overrun, rules, scan, throughput
from benchmarks.bench import Bench
from benchmarks.traffic import write_log

MEASUREMENTS = {
    "rules": rules.measure,
    "scan": scan.measure,
    "throughput": throughput.measure,
    "sink": throughput.measure_sink,
    "scaling": throughput.measure_scaling,
    "latency": latency.measure,
    "hostile": latency.measure_hostile,
    "memory": memory.measure,
    "overrun": overrun.measure,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"some of: {', '.join(MEASUREMENTS)}")
    parser.add_argument("--log", type=Path, help="a call log of OpenAI-style chat calls; else traffic is generated")
    parser.add_argument("--executions", type=int, default=memory.EXECUTIONS, help="live executions for `memory`")
    arguments = parser.parse_args()
    if unknown := set(arguments.names) - MEASUREMENTS.keys():
        parser.error(f"no measurement is called {unknown.pop()}")
    if arguments.log and not arguments.log.is_file():
        parser.error(f"{arguments.log} is not a file")
    missed = False
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="wastewatch-bench-")))
        log = arguments.log.resolve() if arguments.log else write_log(folder / "generated.jsonl")
        bench = Bench(log, folder, stack, arguments.executions)
        print(f"{len(bench.events):,} calls of {arguments.log or 'generated traffic'}")
        for name in arguments.names or MEASUREMENTS:
            for figure in MEASUREMENTS[name](bench):
                print(figure, flush=True)
                missed |= figure.met is False
    sys.exit(missed)


main()
