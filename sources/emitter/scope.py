"""The part of an execution that the emitter and the running context need to know."""

import os
import time
from abc import ABC, abstractmethod


class Scope(ABC):
    """The base of `Execution`. Open scopes form a chain, from the innermost block outwards."""

    def __init__(self, owner: object, execution_id: str, tags: dict[str, str], *, named: bool) -> None:
        self.id = execution_id
        self.tags = tags
        self._owner = owner
        self._named = named
        self._pid = os.getpid()
        self._outer: Scope | None = None
        self._lapses_at = float("inf")
        self._open_attempts: set[object] = set()

    def _is_live(self) -> bool:
        return time.monotonic() < self._lapses_at

    def _is_inherited(self) -> bool:
        """Whether it was made in a process that this one was forked from."""
        return self._pid != os.getpid()

    def _may_have_a_past(self) -> bool:
        return self._named or self._is_inherited()

    def _attempt_started(self, attempt: object) -> None:
        self._open_attempts.add(attempt)

    def _attempt_finished(self, attempt: object) -> None:
        self._open_attempts.discard(attempt)
        self._end_when_idle()

    @abstractmethod
    def _end_when_idle(self) -> None:
        """Sends the end mark, if one was asked for and no attempt is open."""
