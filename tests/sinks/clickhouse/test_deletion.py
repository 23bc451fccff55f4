import time
from datetime import date
from decimal import Decimal

from tests.support.processes import wait_for
from tests.support.storage import database  # noqa: F401
from tests.support.stored import call, detection, running, writer_for
from wastewatch.analysis.refresh.rounds import refresh
from wastewatch.schemas.detection import Claim
from wastewatch.settings import Settings
from wastewatch.sinks.clickhouse.deletion import (
    PROJECT_TABLES,
    count_project,
    delete_before,
    delete_project,
    run_retention,
)

# ruff: noqa: F811


def fill(database, project):
    writer_for(database).write_events([call(project=project)])
    writer_for(database).write_detections([detection(project=project, claims=[Claim("1", Decimal(1))])])


STORED = ("claims", "detection_days", "detections", "event_days", "events", "waste", "problem_activity")
ALL = {f"stored_{name}": 1 for name in STORED}


def test_deleting_a_project_empties_every_table_and_spares_the_others(database):
    doomed = "it's' OR 1 = 1 --"
    fill(database, doomed)
    fill(database, "kept")
    refresh(database, Settings())
    assert count_project(database, doomed) == ALL
    delete_project(database, doomed)
    assert (count_project(database, doomed), count_project(database, "kept")) == ({}, ALL)


def test_retention_deletes_whole_earlier_days_from_every_table(database):
    fill(database, "default")
    refresh(database, Settings())
    assert delete_before(database, date(2026, 3, 2)) == 0
    assert delete_before(database, date(2026, 3, 3)) == len(ALL)
    assert count_project(database, "default") == {}


def test_a_users_own_table_is_left_alone(database):
    database.command("CREATE TABLE owners (project String, timestamp Date) ENGINE = MergeTree ORDER BY project")
    database.insert("owners", ["project", "timestamp"], [("default", date(2020, 1, 1))])
    assert count_project(database, "default") == {}
    assert delete_before(database, date(2026, 3, 3)) == 0
    delete_project(database, "default")
    assert database.query("SELECT project FROM owners") == [{"project": "default"}]


def test_every_table_that_the_migrations_make_is_declared(database):
    tables = database.query(
        "SELECT name FROM system.tables WHERE database = currentDatabase() AND engine NOT LIKE '%View'"
    )
    assert {row["name"] for row in tables} == {*PROJECT_TABLES, "migrations"}


def test_the_sink_applies_retention_when_it_starts(kafka, database):
    day = 86_400
    writer_for(database).write_events([call(str(age), timestamp=time.time() - age * day) for age in (29, 32)])
    with running(run_retention, kafka.model_copy(update={"retention_days": 30}), database):
        wait_for(lambda: database.query("SELECT id FROM calls") == [{"id": "29"}])
