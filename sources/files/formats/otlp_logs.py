"""Logs as OTLP JSON, of which Claude Code's and Codex's hold calls."""

from collections.abc import Iterable
from functools import partial
from typing import Any

from wastewatch.schemas.event import Event
from wastewatch.sources.files.file_format import Format, Reader, Source
from wastewatch.sources.notices import Notice, Rejected
from wastewatch.sources.otlp.agent_sessions import Sessions
from wastewatch.sources.otlp.log_records import from_json, is_otlp_logs
from wastewatch.sources.otlp.logs import read_records
from wastewatch.sources.otlp.spans import is_otlp


class _OtlpLogs(Reader):
    def __init__(self, source: Source) -> None:
        super().__init__(source)
        self._sessions = Sessions()
        self._notices: dict[str, Notice] = {}

    def read(self, document: Any, line: int) -> Iterable[Event | Rejected]:
        records, place = from_json(document), (self.source.name, line)
        return read_records(records, self._sessions, self.source.settings, None, place, partial(self._note, line))

    def notices(self) -> list[Notice]:
        return list(self._notices.values())

    def _note(self, line: int, text: str) -> None:
        self._notices.setdefault(text, Notice(self.source.name, line, text))


FORMAT = Format(lambda fields: is_otlp_logs(fields) and not is_otlp(fields), _OtlpLogs)
