"""Memory in a process that handles events for days on end."""

import ctypes
import gc


def collect_garbage_rarely() -> None:
    """Events and state have no cycles, and a full collection holds everything up for a tenth of a second."""
    gc.set_threshold(20_000, 20, 20)


def return_free_memory() -> None:
    """glibc keeps freed pages for itself unless it is asked. Other C libraries lack the function."""
    if trim := getattr(ctypes.CDLL(None), "malloc_trim", None):
        trim(0)
