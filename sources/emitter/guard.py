"""Following detections: refusing the calls of a blocked execution, and telling the service's handlers."""

import logging
import threading
import time
from collections.abc import Callable, Mapping
from queue import Full, Queue
from typing import Any

from msgspec import Struct

from wastewatch.schemas.detection import Detection
from wastewatch.schemas.errors import WastewatchError
from wastewatch.schemas.problem import BUDGET, BUDGET_LEASE_SECONDS
from wastewatch.sources.emitter.context import start_thread
from wastewatch.sources.emitter.destinations.contract import BLOCK_SECONDS, Feed

log = logging.getLogger(__name__)

_MAX_FOLLOWED = 50_000
_MAX_UNHANDLED = 10_000
_RETRY_SECONDS = 1
_SWEEP_SECONDS = 10

Handler = Callable[[Detection], object]


class WasteDetected(WastewatchError):
    """A blocking rule stopped this execution, or its budget is spent. The call was not sent."""

    def __init__(self, detection: Detection) -> None:
        stopped = "this call" if detection.execution_id is None else f"execution {detection.execution_id!r}"
        super().__init__(f"{detection.rule} stopped {stopped}: {detection.note}")
        self.detection = detection

    def __reduce__(self) -> tuple[Any, ...]:
        return WasteDetected, (self.detection,)

    @staticmethod
    def find(error: BaseException | None) -> "WasteDetected | None":
        """The stop that this error is, was raised from, or holds as a group. For libraries that wrap exceptions."""
        waiting, seen = [error], set()
        while waiting:
            error = waiting.pop()
            if isinstance(error, WasteDetected):
                return error
            if error is not None and id(error) not in seen:
                seen.add(id(error))
                waiting += [error.__context__, error.__cause__]
                waiting += error.exceptions if isinstance(error, BaseExceptionGroup) else ()
        return None


class _Followed(Struct):
    since: float
    """Event time of this process's first part in the execution."""
    used: float
    revisions: dict[str, int] = {}
    """The latest revision of each detection that the handlers were given."""


class Guard:
    """Callers only look up and assign single keys, which is atomic; the listening thread does the rest."""

    def __init__(self, feed: Feed, handlers: list[Handler], wait_seconds: float) -> None:
        self._feed = feed
        self._handlers = handlers
        self._wait_seconds = wait_seconds
        self._followed: dict[str, _Followed] = {}
        self._awaited: dict[str, float] = {}
        self._blocks: dict[str, dict[str, Detection]] = {}
        self._budgets: dict[str, Detection] = {}
        self._spent: dict[tuple[str, ...], list[Detection]] = {}
        """The budgets that block, by one of their tags with its value. It is replaced whole."""
        self._has_heard = False
        self._knows_every_block = False
        self._is_away = False
        self._stopped = False
        self._wake = threading.Event()
        self._unhandled: Queue[Detection | None] | None = None
        start_thread("guard", self._listen)

    def follow(self, execution_id: str, timestamp: float, *, may_have_a_past: bool = False) -> None:
        """Notes that this process takes part in the execution."""
        now = time.monotonic()
        if followed := self._followed.get(execution_id):
            followed.used = now
            return
        self._followed[execution_id] = _Followed(timestamp, now)
        # Even a new execution may belong to a budget that is spent.
        if (may_have_a_past or not self._has_heard) and not self._is_away and not self._knows_every_block:
            self._awaited[execution_id] = now + self._wait_seconds
            self._wake.set()

    def is_finding_out(self, execution_id: str) -> bool:
        """Whether a call should wait a little longer, to learn if its execution was blocked earlier."""
        deadline = self._awaited.get(execution_id)
        if deadline is None or self._is_away or self._knows_every_block:
            return False
        if time.monotonic() < deadline:
            return True
        # Until the feed answers, other calls need not wait in vain too.
        self._is_away = self._wait_seconds > 0
        return False

    def blocking(self, execution_id: str) -> Detection | None:
        """The detection that blocks the execution. None while the feed is away: a block could not be lifted then."""
        blocks = self._blocks.get(execution_id)
        if not blocks or self._is_away:
            return None
        return next((detection for detection in blocks.values() if _holds(detection)), None)

    def spent_budget(self, tags: Mapping[str, str]) -> Detection | None:
        """The detection of a budget that blocks calls with these tags. None while the feed is away."""
        spent, now = self._spent, time.time()
        if not spent or self._is_away:
            return None
        candidates = (budget for key in ((), *tags.items()) for budget in spent.get(key, ()))
        return next((b for b in candidates if b.tags.items() <= tags.items() and now < _lapses_at(b)), None)

    def stop(self) -> None:
        """Never blocks."""
        self._stopped = self._is_away = True

    def _listen(self) -> None:
        sweep_at = round_at = 0.0
        while not self._stopped:
            self._wake.clear()
            started, asked = time.monotonic(), list(self._awaited)
            whole_round = started >= round_at
            answered = self._fetch(list(self._followed) if whole_round and not self._feed.hears_everything else asked)
            for execution_id in asked:
                del self._awaited[execution_id]
            now = time.monotonic()
            if now >= sweep_at or len(self._followed) > _MAX_FOLLOWED:
                self._sweep()
                sweep_at = now + _SWEEP_SECONDS
            if not answered:
                round_at = 0
                time.sleep(_RETRY_SECONDS)
            elif whole_round:
                round_at = now + self._feed.pause(now - started)
            if round_at > now:
                self._wake.wait(round_at - now)
        self._feed.close()
        if self._unhandled:
            self._unhandled.put(None)

    def _fetch(self, execution_ids: list[str]) -> bool:
        try:
            found = list(self._feed.fetch(execution_ids))
            for detection in found:
                self._take(detection)
            if budgets := [d for d in found if d.rule == BUDGET and d.execution_id is None]:
                self._take_budgets(budgets)
        except Exception as error:
            if not self._is_away:
                log.warning("wastewatch cannot follow detections, and allows every call meanwhile: %s", error)
            self._is_away = True
            return False
        self._knows_every_block, self._is_away = self._feed.hears_everything, self._stopped
        self._has_heard |= self._feed.hears_everything or bool(execution_ids)
        return True

    def _take_budgets(self, budgets: list[Detection]) -> None:
        for budget in budgets:
            if budget.id not in self._budgets or budget.revision >= self._budgets[budget.id].revision:
                self._budgets[budget.id] = budget
        self._budgets = {name: budget for name, budget in self._budgets.items() if _is_recent(budget)}
        spent: dict[tuple[str, ...], list[Detection]] = {}
        for budget in self._budgets.values():
            if budget.blocks:
                spent.setdefault(min(budget.tags.items(), default=()), []).append(budget)
        self._spent = spent

    def _take(self, detection: Detection) -> None:
        if (execution_id := detection.execution_id) is None:
            return
        known = self._blocks.get(execution_id, {})
        earlier = known.get(detection.id)
        # A lifted block stays in the table, so that a message delivered twice cannot bring it back.
        if (detection.revision >= earlier.revision) if earlier else detection.blocks:
            self._blocks[execution_id] = known | {detection.id: detection}

        followed = self._followed.get(execution_id)
        if not (self._handlers and followed) or detection.updated_at.timestamp() < followed.since - 0.001:
            return
        if detection.revision > followed.revisions.get(detection.id, -1):
            followed.revisions[detection.id] = detection.revision
            if self._unhandled is None:
                unhandled = self._unhandled = Queue(_MAX_UNHANDLED)
                start_thread("handlers", lambda: self._run_handlers(unhandled))
            try:
                self._unhandled.put_nowait(detection)
            except Full:
                log.warning("wastewatch skipped detection %s: the handlers are too far behind", detection.id)

    def _run_handlers(self, unhandled: Queue[Detection | None]) -> None:
        while detection := unhandled.get():
            for handler in list(self._handlers):
                try:
                    handler(detection)
                except (Exception, SystemExit):
                    log.exception("A wastewatch detection handler failed")

    def _sweep(self) -> None:
        oldest = time.monotonic() - self._feed.memory_seconds
        if len(self._followed) > _MAX_FOLLOWED:
            oldest = max(oldest, sorted(f.used for f in self._followed.copy().values())[-_MAX_FOLLOWED // 2])
        for execution_id, followed in self._followed.copy().items():
            if followed.used < oldest:
                del self._followed[execution_id]
        for execution_id, blocks in self._blocks.copy().items():
            if not any(map(_is_recent, blocks.values())):
                del self._blocks[execution_id]


def _is_recent(detection: Detection) -> bool:
    return time.time() - detection.updated_at.timestamp() < BLOCK_SECONDS


def _holds(detection: Detection) -> bool:
    return detection.blocks and _is_recent(detection)


def _lapses_at(budget: Detection) -> float:
    lease, end = budget.updated_at.timestamp() + BUDGET_LEASE_SECONDS, budget.evidence.get("ends_at")
    return min(lease, end) if isinstance(end, int | float) else lease
