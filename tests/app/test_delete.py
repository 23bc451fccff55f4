"""Deleting a project beside a worker and a sink that have their own Kafka."""

import pytest

from tests.streams.worker.workers import start_worker, storm, wait_until_read
from tests.support.processes import wait_for
from tests.support.storage import database  # noqa: F401
from tests.support.stored import running
from tests.support.topics import read_topic, send_events
from wastewatch.services.deletion import delete_everywhere
from wastewatch.services.local_pipeline import catch_up
from wastewatch.sinks.clickhouse.deletion import run_retention
from wastewatch.sinks.clickhouse.ingest.service import run_sink

# ruff: noqa: F811

pytestmark = pytest.mark.slow


def delete(kafka, database):
    delete_everywhere(kafka, database, storm()[0].project)


def expire(kafka, database):
    with running(run_retention, kafka.model_copy(update={"retention_days": 1}), database):
        wait_for(lambda: not database.query("SELECT 1 FROM calls"))


@pytest.mark.parametrize("remove", [delete, expire])
def test_calls_that_are_resent_at_once_after_a_delete_have_their_waste_again(kafka, database, tmp_path, remove):
    events = [event for number in range(8) for event in storm(f"run-{number}", 5)]
    totals = "SELECT sum(calls) AS calls, sum(wasted_usd) AS wasted FROM executions"

    def sent_and_stored():
        send_events(kafka, events)
        wait_until_read(kafka, worker)
        assert all(catch_up(kafka, "sink", topic) for topic in (kafka.topics.calls, kafka.topics.detections))
        return database.query(totals)[0]

    with start_worker(tmp_path / "log") as worker, running(run_sink, kafka, database):
        first = sent_and_stored()
        remove(kafka, database)
        assert database.query(totals) == [{"calls": 0, "wasted": 0}]
        assert sent_and_stored() == first
    assert (first["calls"], first["wasted"] > 0) == (40, True)
    assert read_topic(kafka, kafka.topics.dead) == []
