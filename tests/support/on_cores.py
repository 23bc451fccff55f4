"""The commands, with tiny inputs shared out as large ones are.

python on_cores.py CORES START_METHOD WORD...
"""

import os
import sys
from pathlib import Path

from wastewatch.cli.main import main
from wastewatch.services import file_run, process_pool
from wastewatch.sources.files import parts


def note_threads():
    with Path("threads-at-fork").open("a") as file:
        print(len(list(Path("/proc/self/task").iterdir())), file=file)


if __name__ == "__main__":
    cores, process_pool.START_METHOD = int(sys.argv.pop(1)), sys.argv.pop(1)
    file_run.usable_cores, file_run.BYTES_PER_PROCESS, parts.SMALLEST_PART_BYTES = lambda: cores, 1, 2000
    if sys.platform == "linux":
        os.register_at_fork(before=note_threads)
    main()
