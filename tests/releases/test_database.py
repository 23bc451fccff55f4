"""A database that a release wrote opens whole."""

import json
from unittest.mock import ANY

import pytest

from tests.releases.frozen_database import frozen, thawed
from tests.releases.frozen_streams import RELEASES
from tests.support.spend import report_of
from tests.support.stored import call, writer_for
from wastewatch.analysis.budgets.store import stored_budgets
from wastewatch.analysis.problems.store import read_statuses
from wastewatch.schemas.codec import json_encoder
from wastewatch.sinks.clickhouse.connection import clients
from wastewatch.sinks.clickhouse.database import open_database
from wastewatch.sinks.clickhouse.imports.history import list_imports, undo_import
from wastewatch.web.records import Records

_WORDING = {"note", "advice", "title", "why", "fix"}


def within(old, new):
    """The part of `new` that has the keys of `old`. Wording is free to change."""
    if isinstance(old, dict):
        return {key: ANY if key in _WORDING else within(value, new[key]) for key, value in old.items()}
    if isinstance(old, list):
        return [within(*pair) for pair in zip(old, new, strict=True)]
    return pytest.approx(new) if isinstance(new, float) else new


def as_json(value):
    return json.loads(json_encoder.encode(value))


def assert_whole(database, settings, sample):
    report = as_json(report_of(database, settings, "shop"))
    for view, rows in sample["views"].items():
        lines = database.raw(f"SELECT {', '.join(rows[0])} FROM {view} FORMAT JSONStringsEachRow").splitlines()
        assert sorted(map(json.loads, lines), key=str) == sorted(rows, key=str), view
    # Later releases list more signals after these.
    del report["signals"][len(sample["report"]["signals"]) :]
    for signal in sample["report"]["signals"]:
        # The second release took a cancelled copy of a call for a second day of traffic.
        signal |= {"judged": False} if signal["signal"] == "spend_rate" else {}
        # It also called most estimates avoidable, even a spike's.
        signal |= {"dollars_are": ANY} if signal.get("dollars_are") == "avoidable" else {}
    if savings := sample["report"].get("savings"):
        # And it scaled two minutes to a month, and ranked by that.
        savings[:] = sorted((each | {"usd_per_month": 0} for each in savings), key=lambda each: each["problem"])
        report["savings"].sort(key=lambda each: each["problem"])
    assert within(sample["report"], report) == sample["report"]
    assert database.raw("SELECT * FROM stored_signal_states").decode() == sample["rows"]["stored_signal_states"]
    assert [budget.model_dump(mode="json") for budget in stored_budgets(database)] == sample.get("budgets", [])
    statuses = [status | {"actor": ""} for status in sample.get("statuses", [])]
    assert sorted(as_json([*read_statuses(database).values()]), key=str) == sorted(statuses, key=str)
    assert Records(database).get("made-up") == ("a session" if "stored_web_records" in sample["rows"] else None)


@pytest.mark.parametrize(
    ("release", "rows_by_import", "tokens_after_undoing"),
    [("v1", [2, 2], 9500), ("v2", [1, 2, 2, 2], 9500 + 9_000_000 + 1_005_000)],
)
def test_every_view_and_the_report_say_what_they_said_and_life_goes_on(release, rows_by_import, tokens_after_undoing):
    sample = frozen(release)
    with open_database(settings := thawed(sample)) as database:
        assert_whole(database, settings, sample)
        assert database.query("SHOW TABLES LIKE '%\\_v_'") == []

        writer_for(database).write_events([call("1", project="shop", execution_id="loop")])
        assert database.query("SELECT calls FROM executions WHERE execution_id = 'loop'") == [{"calls": 8}]
        listed = list_imports(database, "shop")
        assert sorted(each.rows for each in listed) == rows_by_import
        undo_import(database, "shop", next(each.import_id for each in listed if str(each.first_day) == "2026-11-01"))
        left = database.query("SELECT sum(input_tokens) AS tokens FROM imported_usage WHERE project = 'shop'")
        assert left == [{"tokens": tokens_after_undoing}]


@pytest.mark.parametrize("release", RELEASES)
@pytest.mark.thorough
def test_an_upgrade_that_is_cut_short_again_and_again_loses_and_doubles_nothing(release, monkeypatch):
    """Each start fails after the first statement that changes rows or names, and has not failed before."""
    settings = thawed(sample := frozen(release))
    real, failed = clients.ClientPool.call, set()

    def failing(pool, method, *arguments):
        answer = real(pool, method, *arguments)
        statement = arguments[0]
        if (
            statement.startswith(("RENAME", "INSERT INTO stored", "DROP TABLE IF EXISTS st"))
            and statement not in failed
        ):
            failed.add(statement)
            raise clients.DatabaseError("cut short")
        return answer

    monkeypatch.setattr(clients.ClientPool, "call", failing)
    while True:
        try:
            with open_database(settings) as database:
                assert len(failed) > 10 or release != "v1"
                return assert_whole(database, settings, sample)
        except clients.DatabaseError as error:
            assert str(error) == "cut short"
