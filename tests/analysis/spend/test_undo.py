"""Listing imports, undoing one, and the warning about a renamed key."""

import io
import json
import signal
import threading
import time

import pytest
from typer.testing import CliRunner

from tests.analysis.spend.test_imports import OVERLAPS, console
from tests.support.spend import HAIKU, Account, M, claude, day, table
from wastewatch.cli.main import build_app
from wastewatch.jobs.importing import import_export
from wastewatch.pricing.pricer import Pricer
from wastewatch.settings import Settings
from wastewatch.sinks.clickhouse.import_list import UnknownImportError, list_imports, undo_import
from wastewatch.sinks.clickhouse.period import Period
from wastewatch.sinks.clickhouse.reprice import reprice
from wastewatch.sinks.clickhouse.statements import sql


def usage(account):
    query = "SELECT day, input_tokens, cost_usd FROM usage WHERE project = {project:String} ORDER BY ALL"
    return account.database.query(query, {"project": account.project})


@pytest.mark.parametrize("overlap", ["an unfinished day", "hours fuller than the day", "generations"])
def test_undoing_the_fuller_file_brings_back_the_other(account, overlap):
    first, second, _ = OVERLAPS[overlap]
    account.load(first)
    alone = usage(account)
    imported = account.load(second)
    account.database.command("OPTIMIZE TABLE stored_usage FINAL")
    assert usage(account) != alone
    undone = undo_import(account.database, account.project, imported.import_id)
    assert (usage(account), undone.project_cost_change_usd) == (alone, -imported.project_cost_change_usd)


@pytest.mark.parametrize("step", ["import_keep", "import_add", "count_splits"])
def test_an_import_that_is_interrupted_once_it_is_listed_counts_whole(account, monkeypatch, caplog, step):
    command = account.database.command

    def interrupted(statement, parameters=None):
        if statement == sql(step):
            time.sleep(0.1)
            signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
        command(statement, parameters)

    monkeypatch.setattr(account.database, "command", interrupted)
    with pytest.raises(KeyboardInterrupt):
        account.load(claude((0, HAIKU, M)))
    assert (len(list_imports(account.database, account.project)), account.total()) == (1, M)
    assert "Finishing usage.csv" in caplog.text


@pytest.mark.parametrize("call_id", ["", "gen-1"])
def test_a_wrong_date_order_is_undone_and_the_right_one_stays(account, call_id):
    header = "generation_id,created_at,model,prompt_tokens,completion_tokens,total_cost"
    text = table(header, (call_id, "02/11/2026 10:00:00", f"anthropic/{HAIKU}", 100_000, 0, 0.1)).encode()
    wrong, right = (
        import_export(account.database, account.settings, io.BytesIO(text), "usage.csv", account.project, order)
        for order in ("month-first", "day-first")
    )
    assert len(usage(account)) == (1 if call_id else 2)
    undo_import(account.database, account.project, wrong.import_id)
    assert [row["day"] for row in usage(account)] == [day(0)]
    assert [each.import_id for each in list_imports(account.database, account.project)] == [right.import_id]


def test_the_same_file_twice_is_one_import_and_other_projects_cannot_undo_it(account):
    first, again = account.load(claude((0, HAIKU, M))), account.load(claude((0, HAIKU, M)))
    assert first.import_id == again.import_id
    assert account.load(claude()).import_id == ""
    (listed,) = list_imports(account.database, account.project)
    assert (listed.file, listed.rows, listed.first_day, listed.cost_usd) == ("usage.csv", 1, day(0), 1)
    with pytest.raises(UnknownImportError):
        undo_import(account.database, Account(account.database).project, first.import_id)
    undo_import(account.database, account.project, first.import_id)
    assert (usage(account), list_imports(account.database, account.project)) == ([], [])


def test_rows_that_come_back_have_the_prices_of_the_last_repricing(account):
    account.load(claude((0, HAIKU, M)))
    fuller = account.load(claude((0, HAIKU, 2 * M)))
    dearer = Settings(prices=[{"model": HAIKU, "input_mtok": 7, "output_mtok": 7}])
    reprice(account.database, Pricer(dearer), account.project, Period())
    undo_import(account.database, account.project, fuller.import_id)
    assert account.total("cost_usd") == 7


def test_a_file_that_repeats_stored_rows_under_another_key_is_warned_of(account):
    assert account.load(console(("00:00", "old", M), ("01:00", "old", 2 * M))).repeats is None
    assert account.load(console(("00:00", "old", M), ("00:00", "twin", M), ("01:00", "other", 5))).repeats is None
    repeats = account.load(console(("01:00", "new", 2 * M), ("02:00", "new", M))).repeats
    assert (repeats.rows, repeats.cost_usd) == (1, 2)
    assert (repeats.stored_under, repeats.now_under) == (["api_key=old workspace=w"], ["api_key=new workspace=w"])


def test_the_commands_list_and_undo(account, tmp_path):
    def run(*words):
        return CliRunner().invoke(build_app(), [*words, "--project", account.project], catch_exceptions=False).stdout

    (tmp_path / "[red]march.csv").write_text(claude((0, HAIKU, 3 * M)))
    import_id = run("import", "[red]march.csv").partition("--undo ")[2].split()[0]
    assert [each["import_id"] for each in json.loads(run("imports", "--json"))["imports"]] == [import_id]
    assert all(text in run("imports") for text in (import_id, "[red]march.csv", "$3.00"))
    assert "changed by -$3.00" in run("imports", "--undo", import_id)
    assert "has no imports" in run("imports")
