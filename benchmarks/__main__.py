"""Measures each figure beside its baseline, in one run. Linux only. docs/operations/performance.md gives the method.

python -m benchmarks [--log FILE] [--agents FOLDER] [NAME...]
"""

import argparse
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path

from benchmarks import latency, memory, overrun, report, rules, scan, throughput
from benchmarks.bench import Bench

MEASUREMENTS = {
    "rules": rules.measure,
    "scan": scan.measure,
    "report": report.measure,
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
    parser.add_argument("--agents", type=Path, help="a folder of coding agents' logs for `report`; else generated")
    parser.add_argument("--executions", type=int, default=memory.EXECUTIONS, help="live executions for `memory`")
    arguments = parser.parse_args()
    if unknown := set(arguments.names) - MEASUREMENTS.keys():
        parser.error(f"no measurement is called {unknown.pop()}")
    if arguments.log and not arguments.log.is_file():
        parser.error(f"{arguments.log} is not a file")
    if arguments.agents and not arguments.agents.is_dir():
        parser.error(f"{arguments.agents} is not a folder")
    missed = False
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="wastewatch-bench-")))
        bench = Bench(arguments.log, arguments.agents, folder, stack, arguments.executions)
        if arguments.names != ["report"]:
            print(f"{len(bench.events):,} calls of {arguments.log or 'generated traffic'}")
        for name in arguments.names or MEASUREMENTS:
            for figure in MEASUREMENTS[name](bench):
                print(figure, flush=True)
                missed |= figure.met is False
    sys.exit(missed)


main()
