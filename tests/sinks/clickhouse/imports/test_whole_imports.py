"""An import is whole or absent, whatever runs beside it and wherever it stops."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.spend import HAIKU, Account, M, claude, day
from wastewatch.pricing.pricer import Pricer
from wastewatch.settings import Settings
from wastewatch.sinks.clickhouse import deletion
from wastewatch.sinks.clickhouse.connection.clients import DatabaseError
from wastewatch.sinks.clickhouse.connection.locks import BusyError
from wastewatch.sinks.clickhouse.database import Database
from wastewatch.sinks.clickhouse.imports import manifest, sql
from wastewatch.sinks.clickhouse.imports.history import list_imports, undo_import
from wastewatch.sinks.clickhouse.period import Period
from wastewatch.sinks.clickhouse.reprice import reprice

FIRST = claude((0, HAIKU, M), (1, HAIKU, M))
SECOND = claude((1, HAIKU, 2 * M), (2, HAIKU, 4 * M))


class Killed(BaseException):
    pass


def seen(account):
    """The dollars, and the number of imports."""
    query = """SELECT
        (SELECT ifNull(sum(cost_usd), 0) FROM imported_usage WHERE project = {project:String}) AS usd,
        (SELECT count() FROM imports WHERE project = {project:String}) AS listed"""
    return tuple(account.database.query(query, {"project": account.project})[0].values())


def before_each_write(monkeypatch, database, act):
    call = database.connection.call

    def acting(method, *arguments):
        if method != "query":
            act(arguments[0])
        return call(method, *arguments)

    monkeypatch.setattr(database.connection, "call", acting)


def load_until(account, text, statement):
    """As if it were killed there: no later statement runs either."""
    reached = []

    def die(next_statement):
        if reached or next_statement == statement:
            reached.append(next_statement)
            raise Killed

    with pytest.MonkeyPatch.context() as patch, pytest.raises(Killed):
        before_each_write(patch, account.database, die)
        account.load(text)


CHANGES = {
    "import": (lambda account, _: account.load(claude((0, HAIKU, 3 * M), (3, HAIKU, M))), (10, 3)),
    "undo": (lambda account, second: undo_import(account.database, account.project, second), (2, 1)),
    "delete": (lambda account, _: deletion.delete_project(account.database, account.project), (0, 0)),
    "retention": (lambda account, _: deletion.delete_before(account.database, day(2)), (4, 1)),
    "reprice": (
        lambda account, _: reprice(
            account.database, Pricer(Settings(prices=[{"model": HAIKU, "input_mtok": 2}])), account.project, Period()
        ),
        (14, 2),
    ),
}


@pytest.mark.parametrize("name", CHANGES)
@pytest.mark.thorough
def test_between_any_two_statements_a_change_is_whole_or_absent(account, monkeypatch, name):
    account.load(FIRST)
    second, (change, after), states = account.load(SECOND).import_id, CHANGES[name], []
    before_each_write(monkeypatch, account.database, lambda _: states.append(seen(account)))
    change(account, second)
    states.append(seen(account))
    assert states == [(7, 2)] * states.count((7, 2)) + [after] * states.count(after)
    assert (states[0], states[-1]) == ((7, 2), after)


@pytest.mark.parametrize("statement", [sql("import_keep"), sql("usage_copy"), "stored_manifests"], ids=range(3))
def test_what_a_killed_import_leaves_reaches_no_later_one_and_is_deleted(account, statement):
    load_until(account, FIRST, statement)
    assert seen(account) == (0, 0)
    other = Account(account.database)
    for who in (other, account):
        assert who.load(FIRST).project_cost_change_usd == 2
        assert seen(who) == (2, 1)
    left = deletion.count_project(account.database, account.project)
    assert (left["stored_import_rows"], left["stored_usage"], "staged_usage" in left) == (2, 2, False)


def test_projects_that_stage_the_same_file_at_once_each_get_all_of_it(account, monkeypatch):
    accounts, staged = [Account(account.database) for _ in range(3)], threading.Barrier(3, timeout=200)
    before_each_write(monkeypatch, account.database, lambda step: step == sql("import_keep") and staged.wait())
    with ThreadPoolExecutor(3) as threads:
        list(threads.map(lambda who: who.load(FIRST), accounts))
    assert [seen(who) for who in accounts] == [(2, 1)] * 3


@pytest.mark.parametrize("lock", ["file", "table"])
def test_imports_and_an_undo_in_one_project_take_turns(account, lock):
    if lock == "table":
        account.database = Database(account.database.connection)
    wrong = account.load(claude((1, HAIKU, 9 * M))).import_id
    with ThreadPoolExecutor(3) as threads:
        changes = [threads.submit(account.load, text) for text in (FIRST, SECOND)]
        changes.append(threads.submit(undo_import, account.database, account.project, wrong))
    assert (seen(account), sum(change.result().project_cost_change_usd for change in changes)) == ((7, 2), 7 - 9)
    with manifest.changing(account.database, account.project), pytest.raises(BusyError):
        manifest.tidy(account.database, account.project)


def test_a_process_that_has_lost_its_turn_changes_nothing(account):
    stale = manifest.read_manifest(account.database, account.project)
    account.load(FIRST)
    with pytest.raises(DatabaseError, match="another process changed"):
        manifest.commit(account.database, stale, [])
    assert seen(account) == (2, 1)


def test_a_query_that_began_before_a_change_still_finds_its_rows_and_then_they_are_deleted(account, monkeypatch):
    account.load(FIRST)
    undo_import(account.database, account.project, list_imports(account.database, account.project)[0].import_id)
    manifest.tidy(account.database, account.project)
    assert deletion.count_project(account.database, account.project)["stored_usage"] == 2
    monkeypatch.setattr(manifest, "RETIRED_SECONDS", 0)
    manifest.tidy(account.database, account.project)
    assert deletion.count_project(account.database, account.project).keys() == {"stored_manifests"}
