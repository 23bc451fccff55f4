"""Naming many executions in a statement."""

from collections.abc import Iterable, Iterator
from typing import Any

ExecutionKey = tuple[str, str]
"""A project and an execution's id."""

# A server takes at most 128 KiB in one parameter, and a character can take four bytes.
_CHARS_PER_STATEMENT = 25_000


def key_parameters(keys: Iterable[ExecutionKey] | None) -> Iterator[dict[str, Any]]:
    """The values of `everything` and `keys` for as many statements as the keys need. None stands for all."""
    if keys is None:
        yield {"everything": True, "keys": []}
        return
    portion, size = [], 0
    for key in sorted(set(keys)):
        portion.append(key)
        size += len(key[0]) + len(key[1]) + 4
        if size > _CHARS_PER_STATEMENT:
            yield {"everything": False, "keys": portion}
            portion, size = [], 0
    if portion:
        yield {"everything": False, "keys": portion}
