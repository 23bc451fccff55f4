"""Hooks on the HTTP libraries' own classes, which every client shares, whenever it was made."""

import importlib
import logging
import os
import threading
from collections.abc import Callable, Iterable
from functools import wraps
from typing import Any, NamedTuple

from wastewatch.sources.emitter.emitter import Emitter
from wastewatch.sources.emitter.hooks.aiohttp_sessions import aiohttp_methods
from wastewatch.sources.emitter.hooks.bedrock import botocore_methods
from wastewatch.sources.emitter.hooks.httpx_clients import httpx_methods
from wastewatch.sources.emitter.hooks.request_filter import Replacement
from wastewatch.sources.emitter.hooks.urllib_requests import urllib3_methods, urllib_methods
from wastewatch.sources.emitter.instrumented import instrumented

log = logging.getLogger(__name__)

_LIBRARIES: dict[str, Callable[[Any], Iterable[Replacement]]] = {
    "httpx": httpx_methods,
    "httpx2": httpx_methods,
    "aiohttp": aiohttp_methods,
    "urllib3": urllib3_methods,
    "urllib.request": urllib_methods,
    "botocore.endpoint": botocore_methods,
}


class _Patch(NamedTuple):
    owner: type
    name: str
    original: object
    replacement: object


_patches: list[_Patch] = []
_lock = threading.RLock()


def instrument(emitter: Emitter) -> None:
    with _lock:
        if not instrumented.emitters:
            for library in _LIBRARIES:
                _patch(library)
        instrumented.emitters = (*_others(emitter), emitter)


def uninstrument(emitter: Emitter) -> None:
    with _lock:
        instrumented.emitters = _others(emitter)
        while _patches and not instrumented.emitters:
            patch = _patches.pop()
            # Under another library's later patch, ours has to stay. It passes every request on.
            if getattr(patch.owner, patch.name) is patch.replacement:
                setattr(patch.owner, patch.name, patch.original)


def _others(emitter: Emitter) -> tuple[Emitter, ...]:
    return tuple(other for other in instrumented.emitters if other is not emitter)


def _patch(library: str) -> None:
    """Imports the library if it is installed, because a framework may do so only at its first call."""
    try:
        for owner, name, replacement in _LIBRARIES[library](importlib.import_module(library)):
            original = getattr(owner, name)
            setattr(owner, name, wraps(original)(replacement))
            _patches.append(_Patch(owner, name, original, replacement))
    except Exception as error:
        package = library.partition(".")[0]
        if not (isinstance(error, ModuleNotFoundError) and error.name == package):
            log.warning("wastewatch cannot instrument %s, and does not see calls through it: %r", package, error)


def _renew_lock() -> None:
    global _lock
    _lock = threading.RLock()


os.register_at_fork(after_in_child=_renew_lock)
