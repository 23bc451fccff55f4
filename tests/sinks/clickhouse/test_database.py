import os
import socket
import stat
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from datetime import date
from decimal import Decimal

import pytest

from tests.support.processes import Service, wait_for, wastewatch
from tests.support.receiver import Receiver
from tests.support.schema import tables_of
from tests.support.storage import database  # noqa: F401
from wastewatch.runtime.settings import load
from wastewatch.schemas.errors import SettingsError, WastewatchError
from wastewatch.sinks.clickhouse import migrate
from wastewatch.sinks.clickhouse.connection import locks
from wastewatch.sinks.clickhouse.connection import sql as connection_sql
from wastewatch.sinks.clickhouse.database import open_database
from wastewatch.sinks.clickhouse.settings import StorageSettings

# ruff: noqa: F811

HOLDER = """
import time
from wastewatch.runtime.settings import load
from wastewatch.sinks.clickhouse.database import open_database
from wastewatch.sinks.clickhouse.settings import StorageSettings
with open_database(load(StorageSettings)) as database:
    database.command("CREATE TABLE kept ENGINE = MergeTree ORDER BY n AS SELECT 42 AS n")
    print("holding", flush=True)
    time.sleep(200)
"""


@pytest.mark.skipif("TEST_ENGINE" not in os.environ, reason="for make test-engines")
def test_the_engine_is_the_one_that_was_asked_for(database):
    assert database.raw("SELECT version()").decode().startswith(f"{os.environ['TEST_ENGINE']}.")


def test_a_guest_works_through_the_holder_and_takes_over_when_it_is_killed(tmp_path, monkeypatch):
    monkeypatch.setenv("WASTEWATCH_DATA_DIR", str(tmp_path / ("a long name é " * 12)))
    settings = load(StorageSettings)
    with Service(tmp_path / "log", HOLDER, command=[sys.executable, "-c"]) as holder:
        holder.wait_for_output("holding")
        assert stat.S_IMODE((settings.data_dir / "database").stat().st_mode) == 0o700
        with open_database(settings) as guest:
            guest.command("CREATE TABLE staging (day Date, usd Decimal(38, 12), note String) ENGINE = Memory")
            rows = ((date(2026, 1, 2), Decimal("1E-9"), "x" * 100) for _ in range(200_000))
            guest.insert("staging", ["day", "usd", "note"], rows)
            assert guest.query("SELECT sum(usd) AS usd FROM staging") == [{"usd": Decimal("0.0002")}]
            with pytest.raises(WastewatchError, match="UNKNOWN_TABLE"):
                guest.query("SELECT * FROM missing")

            holder.kill()
            assert guest.query("SELECT n FROM kept") == [{"n": 42}]
            with open_database(settings) as next_guest:
                assert next_guest.query("SELECT n FROM kept") == [{"n": 42}]


def test_commands_that_start_and_end_at_once_each_run_exactly_once():
    settings = load(StorageSettings)

    def command(number):
        with open_database(settings) as opened:
            opened.command("CREATE TABLE IF NOT EXISTS seen (n UInt8) ENGINE = MergeTree ORDER BY n")
            for _ in range(number):
                opened.insert("seen", ["n"], [(number,)])

    with ThreadPoolExecutor(4) as threads:
        list(threads.map(command, [1, 2, 3, 4]))
    with open_database(settings) as opened:
        assert opened.query("SELECT sum(n) AS total FROM seen") == [{"total": 1 + 4 + 9 + 16}]


def test_migrations_run_once_when_several_processes_start_together(database, tmp_path):
    for file in migrate.MIGRATIONS.iterdir():
        (tmp_path / file.name).write_bytes(file.read_bytes())
    (tmp_path / "9000_count.sql").write_text(
        "-- A comment;\nCREATE TABLE IF NOT EXISTS runs (n UInt8) ENGINE = Memory;\n"
        "INSERT INTO runs SELECT sleep(0.3);\n"
    )
    with ThreadPoolExecutor(3) as threads:
        list(threads.map(lambda _: migrate.migrate(database.connection, folder=tmp_path), range(3)))
    assert len(database.query("SELECT * FROM runs")) == 1

    refusal = pytest.raises(WastewatchError, match=r"newer release .*migration 9000.*upgrade wastewatch")
    with refusal, open_database(load(StorageSettings)):
        pass


def test_a_long_migration_keeps_its_turn(database, monkeypatch):
    def is_older_than_a_second(table):
        return database.query(connection_sql("lock_abandoned"), {"table": table, "seconds": 1})

    monkeypatch.setattr(locks, "_RENEWALS", 600)
    with locks.table_lock(database.connection, "migration_lock"):
        database.command("CREATE TABLE made_later (unused UInt8) ENGINE = Null")
        wait_for(lambda: is_older_than_a_second("made_later"))
        wait_for(lambda: not is_older_than_a_second("migration_lock"))


@pytest.mark.parametrize("zone", ["UTC0", "JST-9", "Asia/Tokyo"])
def test_the_engine_starts_under_any_time_zone_and_works_in_utc(zone):
    done = wastewatch("sql", "SELECT toDateTime(0) FORMAT TSV", env={"TZ": zone})
    assert done.stdout == "1970-01-01 00:00:00\n"


def test_every_table_that_keeps_rows_syncs_them_to_disk(database):
    tables = database.query(
        "SELECT name, engine_full LIKE '%fsync_after_insert = 1%' AS syncs FROM system.tables "
        "WHERE database = currentDatabase() AND match(name, '^(stored|summed)')"
    )
    assert len(tables) > 5
    assert [table["name"] for table in tables if not table["syncs"]] == []


def test_a_migration_that_was_cut_short_is_finished_by_the_next_start(database, monkeypatch):
    database.command("TRUNCATE TABLE migrations")
    database.command("DROP VIEW executions")
    database.command("CREATE TABLE migration_lock (unused UInt8) ENGINE = Null")
    monkeypatch.setattr(locks, "ABANDONED_SECONDS", 0)
    with open_database(load(StorageSettings)) as opened:
        assert opened.query("SELECT * FROM executions") == []


@pytest.mark.parametrize(
    ("server", "cause"), [("closed", "Connection refused"), ("silent", "timed out"), ("not ClickHouse", "404")]
)
def test_an_unusable_server_is_one_line_with_the_setting_and_no_password(server, cause, caplog):
    with ExitStack() as stack:
        listener = stack.enter_context(socket.socket())
        listener.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{listener.getsockname()[1]}"
        if server == "silent":
            listener.listen()
        if server == "not ClickHouse":
            address = stack.enter_context(Receiver(status=404)).url.split("/")[2]
        seconds = 0.3 if server == "silent" else 60
        settings = StorageSettings(clickhouse_url=f"http://me:hunter2@{address}", clickhouse_timeout_seconds=seconds)
        with pytest.raises(WastewatchError) as caught, open_database(settings):
            pass
    assert f"{address} (check WASTEWATCH_CLICKHOUSE_URL)" in str(caught.value)
    assert "hunter2" not in str(caught.value)
    assert "\n" not in str(caught.value)
    assert cause in str(caught.value).partition("_URL)")[2]
    assert caplog.messages == []


@pytest.mark.parametrize("url", ["localhost:8123", "tcp://me:hunter2@db:9000", "http://me:hunter2/x@db", "http://"])
def test_a_malformed_url_is_refused_without_being_repeated(url):
    with pytest.raises(SettingsError, match="should look like") as caught:
        load(StorageSettings, clickhouse_url=url)
    assert "hunter2" not in str(caught.value)


@pytest.mark.parametrize("folder", ["what?", f"{os.devnull}/data"])
def test_an_unusable_data_folder_names_its_setting(folder):
    with pytest.raises(WastewatchError, match="WASTEWATCH_DATA_DIR"), open_database(StorageSettings(data_dir=folder)):
        pass


def test_a_new_database_has_the_tables_that_the_migrations_make(database):
    from_the_schema = tables_of(database)
    for row in database.query("SELECT name FROM system.tables WHERE database = currentDatabase()"):
        database.command("DROP TABLE {name:Identifier}", row)
    migrate.migrate(database.connection, schema=None)
    assert tables_of(database) == from_the_schema, "run `make schema`"


def test_a_first_start_that_was_cut_short_begins_again(database):
    whole = tables_of(database)
    database.command("ALTER TABLE migrations DELETE WHERE number > 0 SETTINGS mutations_sync = 2")
    database.command("DROP TABLE mark_events")
    database.command("ALTER TABLE stored_budgets DROP COLUMN block")
    migrate.migrate(database.connection)
    assert tables_of(database) == whole
