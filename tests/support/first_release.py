"""The first release's own code, from the git history: what upgrades start from, and what speed is compared with."""

import io
import os
import shutil
import subprocess
import sys
import tarfile
from pathlib import Path

COMMIT = "8774943"
NEEDS = f"needs git, and a clone whose history has the commit {COMMIT}"
_ROOT = Path(__file__).parents[2]


def unpack(folder):
    """The environment variables with which `wastewatch` is the first release, or None if its code is not at hand."""
    command = ["git", "-C", _ROOT, "archive", COMMIT, "app", "pricing", "schemas", "sinks", "sources", "streams"]
    archive = shutil.which("git") and subprocess.run(command, capture_output=True).stdout
    if not archive:
        return None
    with tarfile.open(fileobj=io.BytesIO(archive)) as files:
        files.extractall(folder)
    package = (folder / "app").rename(folder / "wastewatch")
    for part in set(folder.iterdir()) - {package}:
        part.rename(package / part.name)

    environment = {"PYTHONPATH": str(folder)}
    where = [sys.executable, "-c", "import wastewatch.streams.state as state; print(state.__file__)"]
    assert subprocess.check_output(where, env=os.environ | environment, text=True).startswith(str(folder))
    return environment
