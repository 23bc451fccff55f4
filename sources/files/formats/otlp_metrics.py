"""OTLP metrics, which a collector writes among its spans and logs. Those with token counts get a notice."""

from collections.abc import Iterable
from typing import Any

from wastewatch.schemas.event import Event
from wastewatch.sources.files.file_format import Format, Reader, Source
from wastewatch.sources.json_values import Json, canonical
from wastewatch.sources.notices import Notice
from wastewatch.sources.otlp.log_records import is_otlp_logs
from wastewatch.sources.otlp.logs import TOKEN_COUNTS
from wastewatch.sources.otlp.spans import is_otlp
from wastewatch.sources.otlp.wire_format import field


def _matches(fields: Json) -> bool:
    return field(fields, "resourceMetrics") is not None and not (is_otlp(fields) or is_otlp_logs(fields))


class _Metrics(Reader):
    def __init__(self, source: Source) -> None:
        super().__init__(source)
        self._notices: list[Notice] = []

    def read(self, document: Any, line: int) -> Iterable[Event]:
        if not self._notices and TOKEN_COUNTS.search(canonical(document)):
            text = "OTLP metrics with token counts start here. Only spans and logs are counted"
            self._notices.append(Notice(self.source.name, line, text))
        return ()

    def notices(self) -> list[Notice]:
        return self._notices


FORMAT = Format(_matches, _Metrics, has_calls=False)
