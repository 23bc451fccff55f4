"""The first release's own code, from the git history: what upgrades start from, and what speed is compared with."""

import io
import os
import shutil
import subprocess
import sys
import tarfile
from pathlib import Path

COMMIT = "8774943"
_SCRIPTS_COMMIT = "fcca416"
"""The benchmarks' scripts of this commit know the modules of both releases by the names that they had."""
NEEDS = f"needs git, and a clone whose history has the commit {COMMIT}"
_ROOT = Path(__file__).parents[2]


def unpack(folder):
    """The environment variables with which `wastewatch` is the first release, or None if its code is not at hand."""
    if not _extract(folder, COMMIT, "app", "pricing", "schemas", "sinks", "sources", "streams"):
        return None
    package = (folder / "app").rename(folder / "wastewatch")
    for part in set(folder.iterdir()) - {package}:
        part.rename(package / part.name)
    _extract(folder, _SCRIPTS_COMMIT, "benchmarks")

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
