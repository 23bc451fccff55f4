"""Running the real commands, and waiting for what they do."""

import os
import signal
import subprocess
import sys
import threading
import time
from contextlib import contextmanager

COMMAND = [sys.executable, "-m", "wastewatch"]


def wait_for(condition, seconds=90, what=None):
    """Returns the condition's first true value. The limit only ends a test that would hang."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what or condition}"
        time.sleep(0.1)
    return value


@contextmanager
def in_background(work):
    """Runs `work` on a thread during the block. It gets an event that tells it when to return."""
    stop = threading.Event()
    thread = threading.Thread(target=work, args=[stop])
    thread.start()
    try:
        yield
    finally:
        stop.set()
        thread.join()


def wastewatch(*words, env=None, **options):
    """Runs a command to its end, with `env` added to the environment."""
    command = [*COMMAND, *map(str, words)]
    return subprocess.run(command, env=os.environ | (env or {}), capture_output=True, text=True, **options)


class Service:
    """A command that keeps running. Use as a context manager; its output goes to `log`."""

    def __init__(self, log, *words, env=None, command=COMMAND, cwd=None):
        self.log = log
        with log.open("a") as output:
            self.process = subprocess.Popen(
                [*command, *map(str, words)],
                env=os.environ | (env or {}),
                cwd=cwd,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                start_new_session=True,
            )

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.kill()

    @property
    def output(self):
        return self.log.read_text()

    def wait_for_output(self, text):
        wait_for(lambda: text in self.output or self.process.poll() is not None, what=repr(text))
        assert text in self.output, self.output

    def stop(self, number=signal.SIGTERM):
        """Asks it to stop, and returns its exit status."""
        self.process.send_signal(number)
        return self.process.wait(60)

    def kill(self):
        """`kill -9` of the process and its children."""
        if self.process.poll() is None:
            os.killpg(self.process.pid, signal.SIGKILL)
        self.process.wait()
