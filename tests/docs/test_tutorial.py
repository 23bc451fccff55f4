"""The tutorial's commands, taken from the page and run in order, print what the page shows."""

import os
import re
import shlex
import shutil
import signal
import subprocess
import sysconfig
import textwrap
from contextlib import ExitStack
from pathlib import Path

import pytest

from tests.app.web.serving import Server
from tests.app.web.shared_site import words
from tests.support.processes import Service, wait_for

ROOT = Path(__file__).parents[2]
PAGE = (ROOT / "docs" / "tutorial.md").read_text()
DASHBOARD = "http://127.0.0.1:8484"
# The page tells the reader to repeat these until the pipeline has caught up.
READS = ("wastewatch tail", "wastewatch report", "wastewatch problems show")


def steps():
    """The kind, text and shown output of each command, code sample, edit and link to the dashboard."""
    for kind, block, link in re.findall(rf"^```(\w+)\n(.*?)^```|<{DASHBOARD}(\S+)>", PAGE, re.M | re.S):
        if kind == "console":
            _, *parts = re.split(r"^(?:\$ |(?=\^C))(.*)\n", block, flags=re.M)
            yield from ((kind, command, shown) for command, shown in zip(parts[::2], parts[1::2], strict=True))
        else:
            yield kind or "link", block or link, ""


def steady(text):
    """Without what differs between two runs: times, ports, and the padding at the end of a line."""
    text = re.sub(r"\d{4}-\d\d-\d\d|\d\d:\d\d(:\d\d)?|(?<=127\.0\.0\.1:)\d+", "#", text)
    return "".join(f"{line.rstrip()}\n" for line in text.splitlines())


def is_shown(printed, shown):
    """A line of `…` stands for any number of lines. All others must be there, in order and with none between."""
    lines = ("(?:.*\n)*" if line == "…" else f"{re.escape(line)}\n" for line in steady(shown).splitlines())
    return bool(re.fullmatch("".join(lines), steady(printed)))


class Terminal:
    """Each command gets a new shell, which first repeats the earlier commands that changed the shell itself."""

    def __init__(self):
        self._state = []

    def script(self, command):
        return "\n".join(["set -e", *self._state, command])

    def run(self, command):
        done = subprocess.run(
            ["sh", "-c", self.script(command)], stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
        )
        assert done.returncode == 0, f"$ {command}\n{done.stdout}"
        if command.split()[0] in (".", "cd", "export"):
            self._state.append(command)
        return done.stdout


class Reader:
    """Does what the page says, in a first terminal for `up` and a second one while that runs."""

    def __init__(self, log, cleanup):
        self._log, self._cleanup = log, cleanup
        self._first = self._terminal = Terminal()
        self._up = None

    def enter(self, command, shown):
        if command == "wastewatch up":
            printed = self._start(command)
        elif command == "^C":
            printed = self._interrupt()
        elif command.startswith(READS):
            printed = self._repeat(command, shown)
        else:
            printed = self._terminal.run(command)
        assert is_shown(printed, shown), f"$ {command}\n{printed}"

    def visit(self, path):
        """Reloads the page until it has the problem and its dollars."""
        server = Server(re.search(r"http://127\.0\.0\.1:\d+", self._up.output)[0], None)
        wait_for(lambda: all(text in words(server.get(path)) for text in ("stuck:find_invoice", "$0.63")), what=path)

    def _start(self, command):
        script = self._first.script(f"exec {command} --port 0")
        self._up = self._cleanup.enter_context(Service(self._log, script, command=["sh", "-c"]))
        self._up.wait_for_output("wastewatch is up")
        self._terminal = Terminal()
        return self._up.output

    def _interrupt(self):
        earlier = self._up.output
        assert self._up.stop(signal.SIGINT) == 0, self._up.output
        self._terminal = self._first
        return self._up.output.removeprefix(earlier)

    def _repeat(self, command, shown):
        def caught_up():
            printed = self._terminal.run(command)
            print(f"$ {command}\n{printed}")  # For the report of a failure.
            return is_shown(printed, shown) and printed

        return wait_for(caught_up, what=f"`{command}` to print what the page shows")


@pytest.fixture
def clone(tmp_path, monkeypatch):
    """The examples, and a `.venv` that stands for the install: it activates the environment of these tests."""
    folder = tmp_path / "clone"
    shutil.copytree(ROOT / "examples", folder / "examples")
    (folder / ".venv/bin").mkdir(parents=True)
    (folder / ".venv/bin/activate").write_text(f'PATH={shlex.quote(sysconfig.get_path("scripts"))}:"$PATH"\n')
    monkeypatch.chdir(folder)
    monkeypatch.delenv("WASTEWATCH_DATA_DIR")
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path / "own-data"))
    # On a busy machine the agent could otherwise give up on the pipeline.
    monkeypatch.setenv("WASTEWATCH_EMIT_EXIT_SECONDS", "60")
    monkeypatch.setenv("WASTEWATCH_GUARD_WAIT_SECONDS", "60")
    return folder


@pytest.mark.slow
def test_the_tutorial_goes_as_the_page_says_and_leaves_nothing_behind(clone, tmp_path):
    (_, install, _), *rest = steps()
    assert "pip install ." in install
    assert {kind for kind, _, _ in rest} == {"console", "python", "link", "diff"}
    agent, before = clone / "tutorial/agent.py", sorted(clone.rglob("*"))

    with ExitStack() as cleanup:
        reader = Reader(tmp_path / "up.log", cleanup)
        for kind, text, shown in rest:
            if kind == "console":
                reader.enter(text, shown)
            elif kind == "python":
                assert textwrap.indent(text, "    ") in agent.read_text()
            elif kind == "link":
                reader.visit(text)
            else:
                old, new = (line[1:] for line in text.splitlines())
                assert agent.read_text().count(old) == 1
                agent.write_text(agent.read_text().replace(old, new))

    assert sorted(clone.rglob("*")) == before
    assert not Path(os.environ["XDG_DATA_HOME"]).exists()
