"""Deleting a project from the database, and from all else that the data folder holds."""

import re
import threading

import msgspec

from wastewatch.analysis.budgets.alerts import end_alerts
from wastewatch.runtime.kafka.deletions import announce_deletion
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
    is_embedded = bool(settings.embedded_broker())
    if not (is_embedded or settings.kafka):
        delete_project(database, project)
        return
    # Workers stop publishing about it, and what is on its way is stored before the tables are emptied.
    announce_deletion(settings, project)
    end_alerts(settings, database, project)
    if is_embedded:
        if not _drain(settings, threading.Event()):
            raise WastewatchError("`up` has stopped reading, so some of the project may be left; run this again")
        erase_project(settings, project)
    else:
        # Workers or sinks may be down, and find the notice when they are back.
        gave_up = threading.Event()
        timer = threading.Timer(settings.kafka_timeout_seconds, gave_up.set)
        timer.start()
        try:
            _drain(settings, gave_up)
        finally:
            timer.cancel()
    delete_project(database, project)
    # Calls that came meanwhile have been deleted too.
    announce_deletion(settings, project)


def _drain(settings: Settings, stop: threading.Event) -> bool:
    calls, detections = settings.topics.calls, settings.topics.detections
    readers = ("worker", calls), ("sink", calls), ("sink", detections)
    return all(catch_up(settings, service, topic, [stop]) for service, topic in readers)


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
