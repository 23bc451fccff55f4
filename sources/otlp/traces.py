"""An OTLP export request as events."""

import logging
from collections.abc import Callable, Iterator
from contextlib import closing
from itertools import count
from pathlib import Path

from wastewatch.schemas.errors import InvalidEventError
from wastewatch.schemas.event import Event, Kind
from wastewatch.sources.json_values import parse_json
from wastewatch.sources.notices import Notice, Notify, Rejected
from wastewatch.sources.otlp.agent_entries import read_entries, span_entry
from wastewatch.sources.otlp.agent_sessions import Sessions, received
from wastewatch.sources.otlp.attribution import Descendant, descendant
from wastewatch.sources.otlp.calls import read_span
from wastewatch.sources.otlp.litellm_spans import is_litellm, read_litellm_span
from wastewatch.sources.otlp.model_spans import role_of
from wastewatch.sources.otlp.span_store import SpanStore, SpanStoreError
from wastewatch.sources.otlp.spans import Span, from_json, from_protobuf
from wastewatch.sources.otlp.tree import Member, place, span_key
from wastewatch.sources.settings import CaptureSettings

log = logging.getLogger(__name__)
_exports_without_store = count(1)


def read_traces(
    body: bytes,
    *,
    protobuf: bool,
    settings: CaptureSettings,
    project: str | None = None,
    notify: Notify | None = None,
    folder: Path | None = None,
) -> Iterator[Event | Rejected]:
    """An event for each model call, oldest first. A given project overrides the spans'.

    `notify` hears of usage that is not counted. In `folder`, the spans meet those of other exports.
    Raises InvalidEventError, at the call, if the body as a whole is unreadable.
    """
    spans = from_protobuf(body) if protobuf else from_json(parse_json(body))
    passed_over = (lambda span: notify(Notice("traces", 1, not_counted(span)))) if notify else None

    def read(folder: Path | None) -> Iterator[Event | Rejected]:
        with closing(SpanStore(folder)) as store:
            return iter(list(read_spans(spans, store, received, settings, project, passed_over=passed_over)))

    try:
        return read(folder)
    except SpanStoreError as error:
        # An exporter gives up after a few refusals, and its calls would be lost.
        if (number := next(_exports_without_store)).bit_count() == 1:
            log.error("Spans are read without those of other exports: %s (exports so far: %d)", error, number)
        return read(None)


def read_spans(
    spans: list[Span],
    store: SpanStore,
    sessions: Sessions,
    settings: CaptureSettings,
    project: str | None = None,
    origin: tuple[str, int] = ("traces", 1),
    passed_over: Callable[[Span], object] | None = None,
) -> Iterator[Event | Rejected]:
    """`origin` is the file and line that a rejection names. `passed_over` gets each span whose usage is not counted.

    The events include new versions of earlier exports' calls. Raises SpanStoreError, before it yields anything.
    """
    members: dict[bytes, Member] = {}
    faults: dict[bytes, str] = {}
    for number, span in enumerate(sorted(spans, key=lambda span: span.start)):
        key, role, call = span_key(project, span.trace_id, span.span_id), role_of(span), None
        if key in members:
            # Two spans with one id may still be two calls. If they are one, its event's id says so.
            key = span_key(project, span.trace_id, f"{span.span_id}/{number}")
        if role.kind and not span_entry(span):
            try:
                call = _read_call(span, role.kind, settings, project)
            except InvalidEventError as error:
                faults[key] = f"span {span.span_id[:32]!r}: {error}"
        members[key] = Member(span, role, call)
    events, repeats = place(members, store, project)
    own = {key: member for key, member in members.items() if key not in repeats}
    for span, role, _ in own.values():
        if passed_over and role.mentions_usage and not role.kind:
            passed_over(span)
    yield from (Rejected(*origin, reason) for key, reason in faults.items() if key in own)
    yield from events
    of_agents = (entry for member in own.values() if (entry := span_entry(member.span)))
    yield from read_entries(of_agents, sessions, settings, project, origin)


def _read_call(span: Span, kind: Kind, settings: CaptureSettings, project: str | None) -> Descendant:
    if is_litellm(span):
        return read_litellm_span(span, kind, settings, project)
    return descendant(read_span(span, kind, settings, project), span.attributes, span.resource)


def not_counted(span: Span) -> str:
    return (
        f"span {span.span_id[:32]!r} has usage that is not counted: it is not a call to a named model, and no span "
        "below it has usage. Instrument the model's client too"
    )
