"""Coverage-guided fuzzing of the readers. Needs atheris.

    python -m benchmarks.fuzz TARGET SECONDS [FILE...]

A reader may refuse its input, in its own way. Any other exception, an event that the pipeline would refuse, an input
that takes 10 seconds, or 2 GB of memory is a finding: the run stops and saves the input in the current folder.
Given files, it replays them instead.
"""

import argparse
import random
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["wastewatch.sources", "wastewatch.schemas"]):
    from benchmarks.fuzz.targets import TARGETS


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("target", choices=TARGETS)
    parser.add_argument("seconds", type=int)
    parser.add_argument("files", nargs="*", type=Path)
    arguments = parser.parse_args()
    target = TARGETS[arguments.target]
    if arguments.files:
        for file in arguments.files:
            target.run(file.read_bytes())
        return

    def mutate(data: bytes, max_size: int, seed: int) -> bytes:
        # Changing bytes alone rarely gets past the parser, so most of the changes keep the syntax.
        if seed % 4:
            with suppress(ValueError, RecursionError):
                return target.reshape(data, random.Random(seed))[:max_size]
        return bytes(atheris.Mutate(data, max_size))

    with tempfile.TemporaryDirectory() as corpus:
        for number, seed in enumerate(target.seeds()):
            Path(corpus, str(number)).write_bytes(seed)
        limits = [f"-max_total_time={arguments.seconds}", "-max_len=16384", "-timeout=10", "-rss_limit_mb=2048"]
        atheris.Setup([sys.argv[0], corpus, *limits, "-print_final_stats=1"], target.run, custom_mutator=mutate)
        atheris.Fuzz()


if __name__ == "__main__":
    main()
