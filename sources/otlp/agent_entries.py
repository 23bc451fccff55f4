"""The records of coding agents, which report a call and each tool step apart, read as events a session at a time."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from functools import cache
from typing import NamedTuple

from wastewatch.runtime.plugins import values_in
from wastewatch.schemas.errors import InvalidEventError
from wastewatch.schemas.event import MAX_TAGS, Event
from wastewatch.schemas.hashes import digest
from wastewatch.schemas.times import parse_timestamp
from wastewatch.sources.attribution import user_tag
from wastewatch.sources.json_values import Json, amount, canonical, label
from wastewatch.sources.notices import Rejected
from wastewatch.sources.otlp.agent_sessions import Call, Session, Sessions
from wastewatch.sources.otlp.attribution import EXECUTION, execution_in, named_in, project_in, tags_in
from wastewatch.sources.otlp.log_records import LogRecord
from wastewatch.sources.otlp.spans import Span
from wastewatch.sources.providers.events import complete, says_too_large
from wastewatch.sources.providers.parsed_call import ParsedCall
from wastewatch.sources.settings import CaptureSettings

_DEFAULT_SERVICE = re.compile(
    r"unknown_service.*|claude-code(-desktop)?"
    r"|codex([ _-](exec|cli|cli_rs|tui|vscode|desktop|sdk_ts|app.server|mcp.server))?",
    re.IGNORECASE,
)


class Context(NamedTuple):
    """What an entry is read in."""

    project: str
    session: Session
    settings: CaptureSettings
    passed_over: Callable[[str], object]


class Agent(NamedTuple):
    service: str
    api: str
    session_keys: tuple[str, ...]
    readers: dict[str, Callable[["Entry", Context], Call | None]]
    """By the name of the record. They raise InvalidEventError."""
    entry_of: Callable[[LogRecord], "Entry | None"]
    """None for a record that another program wrote."""
    entry_of_span: Callable[[Span], "Entry | None"] = lambda span: None


class Entry(NamedTuple):
    agent: Agent
    name: str
    record: LogRecord

    @property
    def fields(self) -> Json:
        return self.record.attributes

    @property
    def session_id(self) -> str:
        keys = self.agent.session_keys
        return execution_in(self.fields, *keys) or execution_in(self.record.resource, *keys)

    @property
    def at(self) -> float:
        """When it was written, which for a call is its end. Raises InvalidEventError."""
        # Codex leaves the record's own time at 0.
        time = self.record.time or self.fields.get("event.timestamp") or self.record.observed
        if not time:
            raise InvalidEventError("it needs a timeUnixNano or an event.timestamp")
        return parse_timestamp(time)

    @property
    def duration(self) -> float | None:
        milliseconds = amount(self.fields.get("duration_ms"))
        return None if milliseconds is None else milliseconds / 1000

    def text(self, *keys: str) -> str:
        return label(named_in(self.fields, *keys))

    def says_no(self, key: str) -> bool:
        """Both agents write some booleans as text."""
        return str(self.fields.get(key)).lower() == "false"

    def event(self, context: Context, event_id: str, duration: float | None) -> Event:
        """The envelope of a call that ended with this entry. Raises InvalidEventError."""
        attributes = self.record.resource | self.fields
        return Event(
            execution_id=execution_in(attributes, EXECUTION) or self.session_id or event_id,
            project=context.project,
            id=event_id,
            timestamp=parse_timestamp(round(max(self.at - (duration or 0), 0), 6)),
            duration_seconds=duration,
            tags=self._tags(attributes, context.settings),
            api=self.agent.api,
            model=self.text("model"),
            tool_results=[],
        )

    def failure(self, context: Context, event: Event, message_key: str) -> Call:
        """Completes the event of a failed call. No record has the request, so only its retries are known to match."""
        identity = {"after": [self.session_id, event.thread, context.session.advanced_at]}
        event = complete(event, ParsedCall(identity=identity), context.settings)
        event.too_large, event.failed_bytes = says_too_large(self.fields.get(message_key)), 0
        return Call(event, self.at, None)

    def _tags(self, attributes: Json, settings: CaptureSettings) -> dict[str, str]:
        service = named_in(attributes, "service.name")
        if not service or service == attributes.get("originator") or _DEFAULT_SERVICE.fullmatch(service):
            attributes = attributes | {"service.name": self.agent.service}
        tags = tags_in(attributes)
        account = named_in(attributes, "user.account_id", "user.account_uuid", "user.id")
        optional = user_tag(settings, account, attributes.get("user.email"))
        optional["agent_version"] = label(named_in(attributes, "app.version", "service.version"))
        for key, value in optional.items():
            if value and len(tags) < MAX_TAGS:
                tags.setdefault(key, value)
        return tags


def agent_entry(record: LogRecord) -> Entry | None:
    """None for a record that another program wrote.

    One agent may be started by another and inherit its service name, so a record goes to the agent that can read it.
    """
    entries = filter(None, (agent.entry_of(record) for agent in _agents()))
    return max(entries, key=lambda entry: entry.name in entry.agent.readers, default=None)


def span_entry(span: Span) -> Entry | None:
    """None unless the span repeats one of a coding agent's calls."""
    return next(filter(None, (agent.entry_of_span(span) for agent in _agents())), None)


@cache
def _agents() -> list[Agent]:
    return values_in("wastewatch.sources.coding_agents", "AGENT")


def read_entries(
    entries: Iterable[Entry],
    sessions: Sessions,
    settings: CaptureSettings,
    project: str | None,
    place: tuple[str, int],
    passed_over: Callable[[str], object] = lambda text: None,
) -> Iterator[Event | Rejected]:
    """Each session's calls come oldest first. `place` is the file and line that a rejection names."""

    def rejected(entry: Entry, error: InvalidEventError) -> Rejected:
        return Rejected(*place, f"{entry.agent.service}'s {entry.name}: {error}")

    by_session: defaultdict[tuple[str, str], list[tuple[float, Entry]]] = defaultdict(list)
    for entry in entries:
        if entry.name in entry.agent.readers:
            owner = project or named_in(entry.fields, "wastewatch.project") or project_in(entry.record.resource)
            try:
                at = entry.at
            except InvalidEventError as error:
                yield rejected(entry, error)
            else:
                by_session[owner, entry.session_id].append((at, entry))

    for (owner, session_id), timed in by_session.items():
        calls, rejections = [], []
        with sessions.open(digest(canonical([owner, session_id]), 32)) as session:
            context = Context(owner, session, settings, passed_over)
            for _, entry in sorted(timed, key=lambda pair: pair[0]):
                try:
                    if call := entry.agent.readers[entry.name](entry, context):
                        calls.append(call)
                except InvalidEventError as error:
                    rejections.append(rejected(entry, error))
            # Records that name no session may be anyone's, so their steps are given to no call.
            session.give_steps(calls if session_id else [])
        yield from rejections
        yield from (call.event for call in calls)
