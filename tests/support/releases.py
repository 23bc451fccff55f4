"""The releases' own code, from the git history: what upgrades start from, and what speed is compared with."""

import io
import os
import shutil
import subprocess
import sys
import tarfile
from pathlib import Path

FIRST, LAST = "8774943", "fcca416"
NEEDS = f"needs git, and a clone whose history has the commits {FIRST} and {LAST}"
_ROOT = Path(__file__).parents[2]
_PARTS = {
    FIRST: ("app", "pricing", "schemas", "sinks", "sources", "streams"),
    LAST: ("app", "analysis", "pricing", "runtime", "schemas", "sinks", "sources", "streams"),
}


def unpack(folder, release):
    """The environment variables with which `wastewatch` is that release, or None if its code is not at hand.

    With them, `benchmarks` is the last release's too, since those scripts know its modules by the names they had.
    """
    if not _extract(folder, release, *_PARTS[release]):
        return None
    package = (folder / "app").rename(folder / "wastewatch")
    for part in set(folder.iterdir()) - {package}:
        part.rename(package / part.name)
    _extract(folder, LAST, "benchmarks")

    environment = {"PYTHONPATH": str(folder), "PYTHONSAFEPATH": "1"}
    where = [sys.executable, "-c", "import wastewatch.streams.state as state; print(state.__file__)"]
    assert subprocess.check_output(where, env=os.environ | environment, text=True).startswith(str(folder))
    return environment


def _extract(folder, commit, *paths):
    command = ["git", "-C", _ROOT, "archive", commit, *paths]
    archive = shutil.which("git") and subprocess.run(command, capture_output=True).stdout
    if archive:
        with tarfile.open(fileobj=io.BytesIO(archive)) as files:
            files.extractall(folder)
    return bool(archive)
