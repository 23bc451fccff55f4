"""Undoing what the tests, and the processes that they start, would inherit from the shell that runs them."""

import locale
import os
import signal
import time
from contextlib import suppress

_PREFIXES = ("WASTEWATCH_", "OTEL_", "LC_", "TYPER_", "_TYPER_")
# Rich or Typer choose a width, colours or an encoding by these.
_NAMES = (
    *("COLUMNS", "LINES", "TERMINAL_WIDTH", "COLORTERM", "NO_COLOR", "FORCE_COLOR", "PY_COLORS", "GITHUB_ACTIONS"),
    *("TTY_COMPATIBLE", "TTY_INTERACTIVE", "LANGUAGE", "PYTHONIOENCODING"),
)
_FIXED = {"TERM": "xterm", "TZ": "UTC", "LANG": "C.UTF-8", "PYTHONUTF8": "1"}
_SIGNALS = (signal.SIGINT, signal.SIGQUIT, signal.SIGHUP, signal.SIGTERM)

PROXIES = {name: value for name, value in os.environ.items() if name.lower().endswith("_proxy")}
"""The shell's own, for the commands that download packages."""


def forget_the_shell():
    """Call on the main thread, before the tests are imported: some modules read the environment at import."""
    for name in list(os.environ):
        if name.startswith(_PREFIXES) or name in _NAMES or name in PROXIES:
            del os.environ[name]
    os.environ.update(_FIXED)
    time.tzset()
    with suppress(locale.Error):  # Not every system has this locale.
        locale.setlocale(locale.LC_CTYPE, "")
    # A stricter mask would hide a file that the product fails to keep private.
    os.umask(0o022)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, _SIGNALS)
    for number in _SIGNALS:
        # A program inherits an ignored signal, but not a handler. So the run itself still outlives `nohup`'s terminal.
        if signal.getsignal(number) is signal.SIG_IGN:
            signal.signal(number, lambda *_: None)
