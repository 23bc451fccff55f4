"""Spans as OTLP JSON or as Jaeger's JSON."""

import weakref
from collections.abc import Iterable
from functools import partial
from typing import Any

from wastewatch.schemas.event import Event
from wastewatch.sources.files.collation import Collation
from wastewatch.sources.files.file_format import Format, Reader, Scope, Source
from wastewatch.sources.notices import Notice, Rejected
from wastewatch.sources.otlp.agent_sessions import Sessions
from wastewatch.sources.otlp.jaeger import from_jaeger, is_jaeger
from wastewatch.sources.otlp.span_store import SpanStore
from wastewatch.sources.otlp.spans import Span, from_json, is_otlp
from wastewatch.sources.otlp.traces import not_counted, read_spans
from wastewatch.sources.otlp.tree import has_usage_below, span_key

_stores: weakref.WeakKeyDictionary[Collation, SpanStore] = weakref.WeakKeyDictionary()


def _store_of(collation: Collation) -> SpanStore:
    """One for all the files that are read together. It lasts if their checkpoints do."""
    if collation not in _stores:
        _stores[collation] = SpanStore(collation.checkpoints.folder)
        weakref.finalize(collation, _stores[collation].close)
    return _stores[collation]


class _Traces(Reader):
    def __init__(self, source: Source) -> None:
        super().__init__(source)
        self._store = _store_of(source.collation)
        self._uncounted: dict[bytes, Notice] = {}
        self._sessions = Sessions()

    def read(self, document: Any, line: int) -> Iterable[Event | Rejected]:
        spans = from_json(document) if is_otlp(document) else from_jaeger(document)
        origin, note = (self.source.name, line), partial(self._note, line)
        return read_spans(spans, self._store, self._sessions, self.source.settings, None, origin, note)

    def notices(self) -> list[Notice]:
        """A span's children may come after it in a file, so this is known only at the end."""
        return [notice for key, notice in self._uncounted.items() if not has_usage_below(key, self._store)]

    def _note(self, line: int, span: Span) -> None:
        self._uncounted[span_key(None, span.trace_id, span.span_id)] = Notice(self.source.name, line, not_counted(span))


FORMAT = Format(lambda fields: is_otlp(fields) or is_jaeger(fields), _Traces, scope=Scope.ALL_FILES)
