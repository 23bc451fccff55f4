"""Deleting a project from the database, and from all else that the data folder holds."""

import re

import msgspec

from wastewatch.schemas.errors import WastewatchError
from wastewatch.schemas.topics import execution_key
from wastewatch.services.embedded_broker import open_log
from wastewatch.services.local_pipeline import catch_up
from wastewatch.settings import Settings
from wastewatch.sinks.clickhouse.database import Database
from wastewatch.sinks.clickhouse.deletion import delete_project
from wastewatch.sinks.notify.journal import journal_topic
from wastewatch.sinks.notify.records import Changes
from wastewatch.sources.otlp.tree import erase_waiting_calls


def delete_everywhere(settings: Settings, database: Database, project: str) -> None:
    """Blocks. Raises WastewatchError, and can then be run again."""
    erase_waiting_calls(settings.data_dir, project)
    erase_project(settings, project)
    if settings.embedded_broker():
        # A running `up` may have fetched events already, and would store them after the tables were emptied.
        calls, detections = settings.topics.calls, settings.topics.detections
        if not all(catch_up(settings, *each) for each in (("worker", calls), ("sink", calls), ("sink", detections))):
            raise WastewatchError("`up` has stopped reading, so some of the project may be left; run this again")
        erase_project(settings, project)
    delete_project(database, project)


def erase_project(settings: Settings, project: str) -> None:
    """Deletes its events, detections, dead letters, state and notifications from the embedded broker's log."""
    if not settings.log_file.exists():
        return
    topics, start, quoted = settings.topics, execution_key(project, ""), msgspec.json.encode(project)
    state_key = re.compile(rb'\["\d+/\w+/' + re.escape(quoted[1:-1]) + b"/")
    with open_log(settings) as log:
        for topic in (topics.calls, topics.detections, topics.dead):
            log.erase(topic, lambda key, _: key.startswith(start))
        log.erase(topics.state, lambda key, _: bool(state_key.match(key)))
        log.erase(journal_topic(settings), lambda _, value: project in _projects_in(value))


def _projects_in(entry: bytes) -> set[str]:
    changes = msgspec.json.decode(entry, type=Changes)
    tables = changes.groups, changes.quiet_periods, changes.alerts, changes.outbox
    return {record.project for table in tables for record in table.values() if record}
