"""Lists that extend an earlier list, so that work done on that one need not be done again."""

from collections.abc import Callable, Hashable, Iterable
from typing import Any, TypeVar, cast

T = TypeVar("T")


class Growing(list[Any]):
    """The items of an earlier list and some more. Nothing may change it."""

    __slots__ = ("done",)

    def __init__(self, earlier: "Growing | None", added: Iterable[Any]) -> None:
        self.done: dict[Hashable, tuple[int, Any]] = {}
        """By the work: how many items it covers, and its result."""
        if earlier:
            self += earlier
            self.done |= earlier.done
        self += added


def fold(items: list[Any], extend: Callable[[T | None, list[Any], int], T]) -> T:
    """`extend(None, items, 0)`. If the result for the first `n` items is known, `extend(result, items, n)`.

    It must be a pure, module-level function that gives the same either way. Nothing may change its results.
    """
    if not isinstance(items, Growing):
        return extend(None, items, 0)
    count, result = items.done.get(extend, (0, None))
    if result is None or count < len(items):
        result = extend(result, items, count)
        items.done[extend] = len(items), result
    return cast("T", result)
