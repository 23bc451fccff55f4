"""Keeping a call's further copies from the rules, which would take them for repeats.

What is stored does not depend on this: the sink finds copies by itself, and keeps the claims on the one that counts.
"""

import struct
from collections.abc import Callable, Iterable

from wastewatch.schemas.copies import AGENT_WAYS, GAP_SECONDS, Copies, Sighting, kept_of, sighting_of
from wastewatch.schemas.detection import Detection
from wastewatch.schemas.event import MAX_TAGS, Event
from wastewatch.schemas.model_names import comparable_model
from wastewatch.streams.engine.state import REMEMBERED_EVENTS, State
from wastewatch.streams.engine.windows import packed

RECENT_CALLS = 20_000
_MOST_COPIES = 16
_FORMER_EXECUTIONS = 16
# A hash of the way, the model and the counts; then the start and the length, in seconds.
_UNPAIRED = struct.Struct(">4sIH")


class CopyFilter:
    """Remembers the worker's latest calls, since copies may come under different executions."""

    def __init__(self) -> None:
        self._recent = Copies()
        self._projects: set[str] = set()
        """Those that it may have calls of."""

    def forget(self, is_deleted: Callable[[str], bool]) -> None:
        """Drops the calls of some projects."""
        if any(map(is_deleted, self._projects)):
            calls = [call for call in self._recent.forget() if not is_deleted(call[0].project)]
            self._projects = {call[0].project for call in calls}
            for call in calls:
                for copy in call:
                    self._recent.add(copy, known_as=[call[0].key])

    def admits(self, state: State, event: Event) -> bool:
        """Whether the engine is to have the event. If not, the state has taken all that it needs of it."""
        if not event.is_call:
            return True
        new = sighting_of(event)
        is_agents = new.way in AGENT_WAYS
        call = [new] if is_agents else self._remember(new)
        if not (is_agents or new.supersedes or len(call) > 1):
            return True
        judged = {copy.key for copy in call if copy is not new and not copy.is_withdrawn} | {*new.supersedes}
        here = {new.id, *(id_ for _, execution, id_ in judged if execution == new.execution_id)}
        is_copy = any(packed(id_) in state.seen for id_ in here)
        if is_agents:
            is_copy = is_copy or _pair(state.unpaired, new)
        elif not is_copy and kept_of(call).execution_id != new.execution_id:
            is_copy = new.is_withdrawn = True
        if is_copy:
            state.is_new(event)
            _add_tags(state, event)
        else:
            formers = sorted({execution for _, execution, _ in judged} - {new.execution_id})
            state.former_executions = [*dict.fromkeys(state.former_executions + formers)][-_FORMER_EXECUTIONS:]
        return not is_copy

    def _remember(self, new: Sighting) -> list[Sighting]:
        if len(self._recent) >= RECENT_CALLS:
            list(self._recent.forget(RECENT_CALLS - 100))
        self._projects.add(new.project)
        call = self._recent.call_of(new.key)
        return call if len(call) >= _MOST_COPIES else self._recent.add(new)


def with_former_executions(detections: list[Detection], states: Iterable[State]) -> list[Detection]:
    """Tells the notifier which other executions it may have heard the same of."""
    if detections:
        formers = {(state.project, state.execution_id): state.former_executions for state in states}
        for detection in detections:
            detection.former_executions = formers.get((detection.project, detection.execution_id or ""), [])
    return detections


def _pair(unpaired: bytearray, new: Sighting) -> bool:
    """Takes the call's copy off the list, or else adds the call to it.

    An agent's file may be sent long after its telemetry, so this list is in the execution's state.
    """
    if new.counts is None:
        return False
    marks = {way: packed(way, comparable_model(new.model), str(new.counts))[:4] for way in AGENT_WAYS}
    own = marks.pop(new.way)
    (other,) = marks.values()
    place = -1
    while (place := unpaired.find(other, place + 1)) >= 0:
        if place % _UNPAIRED.size == 0:
            _, start, length = _UNPAIRED.unpack_from(unpaired, place)
            if max(start - new.end, new.start - start - length) <= GAP_SECONDS:
                del unpaired[place : place + _UNPAIRED.size]
                return True
    unpaired += _UNPAIRED.pack(own, int(new.start), min(int(new.end - new.start), 0xFFFF))
    del unpaired[: -REMEMBERED_EVENTS * _UNPAIRED.size]
    return False


def _add_tags(state: State, copy: Event) -> None:
    """Detections take a copy's further tags, and the values that a revision corrects."""
    run = state.run
    if run is None:
        return
    tags = run.tags | copy.tags if copy.supersedes else run.tags | copy.tags | run.tags
    if (tags := dict(list(tags.items())[:MAX_TAGS])) != run.tags:
        run.tags = tags
        run.events += 1
        for detection in run.detections:
            detection.revision = run.events
