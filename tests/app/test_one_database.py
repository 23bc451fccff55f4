"""The calls of one topic prefix go to one database."""

import re
import shutil
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.processes import Service, wait_for, wastewatch
from tests.support.stored import call
from tests.support.topics import send_events
from wastewatch.runtime.kafka.database_claim import DatabaseClaim, bind_database
from wastewatch.runtime.kafka.offsets import GroupOffsets
from wastewatch.schemas.errors import SettingsError
from wastewatch.settings import load_settings
from wastewatch.sinks.clickhouse.database import claim_for, open_database

pytestmark = pytest.mark.slow


def holders(settings, claims):
    """Those of the claims that hold, when all are made at one moment."""
    together = threading.Barrier(len(claims))

    def holds(claim):
        together.wait()
        try:
            bind_database(settings, claim)
        except SettingsError:
            return False
        return True

    with ThreadPoolExecutor(len(claims)) as threads:
        return {claim.id for claim, held in zip(claims, threads.map(holds, claims), strict=True) if held}


def test_of_databases_that_start_or_move_at_one_moment_one_holds(kafka):
    (first,) = holders(kafka, [DatabaseClaim(name, name) for name in "abcd"])
    assert holders(kafka, [DatabaseClaim(name, "by another address") for name in "abcd" * 2]) == {first}
    (second,) = holders(kafka, [DatabaseClaim(name, name, replaces=first) for name in "xyz"])
    assert holders(kafka, [DatabaseClaim(name, name, replaces=first) for name in [first, *"xyz"]]) == {second}
    assert holders(kafka, [DatabaseClaim(first, first, replaces=second)]) == {first}


def test_the_refusal_says_where_the_calls_are_and_what_to_do(kafka, caplog):
    bind_database(kafka, DatabaseClaim("a1", "/old on one"))
    with pytest.raises(SettingsError, match=r"stored in /old on one.*/new on two.*TOPIC_PREFIX.*--move-from a1$"):
        bind_database(kafka, DatabaseClaim("b2", "/new on two", replaces="mistyped"))
    bind_database(kafka, DatabaseClaim("b2", "/new on two", replaces="a1"))
    assert caplog.messages == ["New calls now go to /new on two. Those stored until now stay in /old on one"]


def test_a_database_keeps_its_id_and_neither_a_copy_nor_a_successor_has_it(tmp_path):
    def identity(name, url=None):
        with open_database(settings := load_settings(data_dir=tmp_path / name)) as database:
            return claim_for(load_settings(clickhouse_url=url) if url else settings, database)

    first = identity("first")
    (tmp_path / "link").symlink_to(tmp_path / "first")
    assert identity("link") == first
    by_name, by_number = identity("first", "http://me:SECRET@localhost"), identity("first", "http://127.0.0.1")
    assert by_name.id == by_number.id and "SECRET" not in by_name.place
    shutil.move(tmp_path / "first", tmp_path / "copy")
    assert len({first.id, identity("copy").id, identity("first").id}) == 3


def test_a_second_up_is_refused_and_a_deliberate_move_stops_the_first_sink(kafka, tmp_path):
    other = {"WASTEWATCH_DATA_DIR": str(tmp_path / "other")}
    with Service(tmp_path / "first.log", "sink") as first:
        first.wait_for_output("The sink reads")
        refused = wastewatch("up", "--port", 0, env=other, timeout=120)
        assert (refused.returncode, refused.stderr.count("\n")) == (2, 1)
        assert f"stored in {kafka.data_dir}" in refused.stderr
        (old_id,) = re.findall(r"--move-from (\w+)", refused.stderr)

        with Service(tmp_path / "second.log", "sink", "--move-from", old_id, env=other) as second:
            second.wait_for_output("The sink reads")
            send_events(kafka, [call(execution_id=f"run-{number}") for number in range(40)])
            assert first.process.wait(120) == 2 and "only a part of the calls" in first.output
            offsets = GroupOffsets(kafka, "sink")
            wait_for(lambda: offsets.lag(kafka.topics.calls) == 0)
    # The second has had kill -9, and its database still holds the topics.
    with open_database(settings := load_settings(data_dir=tmp_path / "other")) as database:
        bind_database(settings, claim_for(settings, database))
        assert database.query("SELECT count() AS n FROM calls") == [{"n": 40}]
