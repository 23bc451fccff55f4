"""The rules over whole executions, with no broker: what a worker would publish for them."""

from collections.abc import Iterable, Iterator
from itertools import islice
from typing import NamedTuple

from wastewatch.pricing.rates import Price
from wastewatch.schemas.detection import Detection
from wastewatch.schemas.event import Event
from wastewatch.streams.engine.engine import Engine
from wastewatch.streams.engine.state import State

_LANES = 16
"""So many executions take turns, because the engine is quicker with several events at once."""


class Judged(NamedTuple):
    events: list[tuple[Event, Price | None]]
    detections: list[Detection]


def judge(executions: Iterable[Iterable[Event]], engine: Engine) -> Iterator[Judged]:
    """Takes each execution's events in their order, with no id twice. Nothing is published before its event."""
    waiting = ((State(), iter(events)) for events in executions)
    lanes: list[tuple[State, Iterator[Event]]] = []
    while lanes := lanes + list(islice(waiting, _LANES - len(lanes))):
        turn, going_on, ended = [], [], []
        for state, events in lanes:
            if event := next(events, None):
                turn.append((state, event, engine.pricer.price(event) if event.is_call else None))
                going_on.append((state, events))
            else:
                ended += engine.flush(state)
        lanes = going_on
        yield Judged([(event, price) for _, event, price in turn], ended + engine.apply(turn))


def by_execution(events: Iterable[Event]) -> Iterator[Iterable[Event]]:
    """For `judge`, in memory. Of events with one id, the first counts."""
    executions: dict[tuple[str, str], dict[str, Event]] = {}
    for event in events:
        executions.setdefault((event.project, event.execution_id), {}).setdefault(event.id, event)
    return (each.values() for each in executions.values())
