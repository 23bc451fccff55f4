"""An OTLP export of logs as events. Only Claude Code's and Codex's logs hold calls."""

import re
from collections.abc import Callable, Iterator

from wastewatch.schemas.event import Event
from wastewatch.sources.json_values import canonical, parse_json
from wastewatch.sources.notices import Notice, Notify, Rejected
from wastewatch.sources.otlp.agent_entries import agent_entry, read_entries
from wastewatch.sources.otlp.agent_sessions import Sessions, received
from wastewatch.sources.otlp.log_records import LogRecord, from_json, from_protobuf
from wastewatch.sources.settings import CaptureSettings

TOKEN_COUNTS = re.compile(rb"gen_ai\.usage|token[._](?:usage|count)|(?:in|out)put_tokens")
_NOT_COUNTED = "OTLP logs with token counts start here. Of logs, only Claude Code's and Codex's are counted"


def read_logs(
    body: bytes, *, protobuf: bool, settings: CaptureSettings, project: str | None = None, notify: Notify | None = None
) -> Iterator[Event | Rejected]:
    """An event for each model call. A given project overrides the records'.

    `notify` hears of usage that is not counted.
    Raises InvalidEventError, at the call, if the body as a whole is unreadable.
    """
    records = from_protobuf(body) if protobuf else from_json(parse_json(body))
    return read_records(
        records, received, settings, project, ("logs", 1), lambda text: notify and notify(Notice("logs", 1, text))
    )


def read_records(
    records: list[LogRecord],
    sessions: Sessions,
    settings: CaptureSettings,
    project: str | None,
    place: tuple[str, int],
    passed_over: Callable[[str], object],
) -> Iterator[Event | Rejected]:
    """`place` is the file and line that a rejection names. `passed_over` is told why some usage is not counted."""
    entries = [*map(agent_entry, records)]
    others = (record for record, entry in zip(records, entries, strict=True) if entry is None)
    if any(TOKEN_COUNTS.search(canonical([record.attributes, record.body])) for record in others):
        passed_over(_NOT_COUNTED)
    return read_entries(filter(None, entries), sessions, settings, project, place, passed_over)
