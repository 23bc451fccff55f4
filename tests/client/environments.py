"""Fresh virtual environments. pip installs as users do; uv resolves, because it can take lowest versions."""

import os
import subprocess
import sys
import venv
from pathlib import Path

from tests.support.shell import PROXIES


def run(*words, **options):
    options.setdefault("env", os.environ | PROXIES)
    done = subprocess.run([*map(str, words)], capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def uv(*words, **options):
    return run(sys.executable, "-m", "uv", "--quiet", *words, **options)


def resolve(*requirements):
    """The version of each package that installing these together would give."""
    options = ["--python", sys.executable, "--no-header", "--no-annotate"]
    lines = uv("pip", "compile", *options, "-", input="\n".join(map(str, requirements))).splitlines()
    return dict(line.split("==") for line in lines if "==" in line)


class Environment:
    """It starts empty, without even pip."""

    def __init__(self, folder):
        venv.create(folder, symlinks=True)
        self.python = folder / "bin" / "python"
        (self.packages,) = folder.glob("lib/*/site-packages")

    def pip(self, *words):
        return run(sys.executable, "-m", "pip", "--python", self.python, "--quiet", *words)

    def uv_install(self, *words):
        uv("pip", "install", "--python", self.python, *words)

    def evaluate(self, program):
        return run(self.python, "-c", program).strip()

    def version_of(self, name):
        return self.evaluate(f"from importlib import metadata; print(metadata.version({name!r}))")

    def our_files(self):
        folder = self.packages / "wastewatch"
        return {str(file.relative_to(folder)): file.read_bytes() for file in files_in(folder)}


def files_in(folder: Path):
    return [file for file in folder.rglob("*") if file.is_file() and "__pycache__" not in file.parts]
