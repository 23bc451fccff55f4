"""Letting time pass for one module, so that a test can use a timer that is too long to run out by itself."""

import sys
import time
from types import SimpleNamespace


def set_clock_ahead(monkeypatch, function, seconds):
    """From now on, `time.time()` is this much later in the module that defines `function`."""
    clock = SimpleNamespace(**vars(time) | {"time": lambda: time.time() + seconds})
    monkeypatch.setattr(sys.modules[function.__module__], "time", clock)
