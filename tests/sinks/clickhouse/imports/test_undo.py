"""Listing imports, undoing one, and renamed keys."""

import io
import json

import pytest
from msgspec.structs import replace
from typer.testing import CliRunner

from tests.sinks.clickhouse.imports.test_imports import OVERLAPS, console
from tests.support.spend import HAIKU, Account, M, claude, day, table
from wastewatch.analysis.sums import list_projects
from wastewatch.cli.main import build_app
from wastewatch.pricing.pricer import Pricer
from wastewatch.services.importer import import_export
from wastewatch.settings import Settings
from wastewatch.sinks.clickhouse import deletion
from wastewatch.sinks.clickhouse.imports.history import UnknownImportError, list_imports, undo_import
from wastewatch.sinks.clickhouse.imports.manifest import changing, commit
from wastewatch.sinks.clickhouse.period import Period
from wastewatch.sinks.clickhouse.reprice import reprice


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


def calls_on(date, call_id, extra=""):
    header = "generation_id,created_at,model,prompt_tokens,completion_tokens,total_cost"
    return table(header, (call_id, f"{date} 10:00:00", f"anthropic/{HAIKU}", 100_000, 0, 0.1)) + extra


def load_as(account, text, order):
    return import_export(account.database, account.settings, io.BytesIO(text.encode()), "a.csv", account.project, order)


@pytest.mark.parametrize(
    ("call_id", "resaved"), [("", ""), ("gen-1", ""), ("gen-1", "\n")], ids=["no ids", "ids", "ids in another file"]
)
def test_importing_again_with_the_other_date_order_moves_the_usage_and_can_be_undone(account, call_id, resaved):
    wrong = load_as(account, calls_on("02/11/2026", call_id), "month-first")
    right = load_as(account, calls_on("02/11/2026", call_id, resaved), "day-first")
    assert [row["day"] for row in usage(account)] == [right.first_day] == [day(0)]
    assert (right.unchanged, right.project_cost_change_usd) == (0, 0)
    assert right.replaces == ([] if resaved else [wrong.import_id])
    undo_import(account.database, account.project, right.import_id)
    assert [row["day"] for row in usage(account)] == [wrong.first_day] != [day(0)]


@pytest.mark.parametrize(("date", "days"), [("02/11/2026", 1), ("02/10/2026", 2)], ids=["that file", "another"])
def test_the_other_date_order_also_replaces_an_import_that_has_no_hash_of_its_file(account, date, days):
    load_as(account, calls_on("02/11/2026", ""), "month-first")
    with changing(account.database, account.project) as manifest:
        commit(account.database, manifest, [replace(entry, file_hash="", rows_hash="") for entry in manifest.imports])
    load_as(account, calls_on(date, ""), "day-first")
    assert len(usage(account)) == days


def test_a_generation_that_lost_to_another_days_copy_stays_out_when_its_own_day_changes(account):
    account.load(calls_on(day(0), "gen-1"))
    account.load(calls_on(day(1), "gen-1"))
    account.load(calls_on(day(0), "gen-2"))
    assert [row["day"] for row in usage(account)] == [day(0), day(1)]


@pytest.mark.parametrize("undone_first", [0, 1])
def test_the_same_file_twice_counts_once_until_both_imports_are_undone(account, undone_first):
    both = [account.load(claude((0, HAIKU, M))) for _ in range(2)]
    assert (both[1].same_as, both[1].project_cost_change_usd) == (both[0].import_id, 0)
    assert deletion.count_project(account.database, account.project)["stored_import_rows"] == 1
    undone = undo_import(account.database, account.project, both.pop(undone_first).import_id)
    assert (account.total(), undone.overlapping_imports) == (M, [both[0].import_id])
    (listed,) = list_imports(account.database, account.project)
    assert (listed.file, listed.rows, listed.first_day, listed.cost_usd) == ("usage.csv", 1, day(0), 1)
    undo_import(account.database, account.project, listed.import_id)
    assert (usage(account), list_imports(account.database, account.project)) == ([], [])
    assert account.project not in list_projects(account.database)


def test_an_empty_file_is_no_import_and_other_projects_cannot_undo_one(account):
    assert account.load(claude()).import_id == ""
    with pytest.raises(UnknownImportError):
        undo_import(account.database, Account(account.database).project, account.load(claude((0, HAIKU, M))).import_id)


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


def by_day(*rows):
    """Each row is a day's number, key, workspace and input."""
    header = console().strip()
    return table(header, *((day(n), HAIKU, key, space, tokens, tokens // 7, 0, 0, 0) for n, key, space, tokens in rows))


def owners(account):
    query = "SELECT tags['api_key'] AS key, sum(input_tokens) AS n FROM usage WHERE project = {p:String} GROUP BY key"
    return {row["key"]: row["n"] for row in account.database.query(query, {"p": account.project})}


@pytest.mark.parametrize(("key", "space"), [("new", "w"), ("old", "moved")], ids=["key", "workspace"])
def test_usage_under_a_renamed_key_counts_once_in_either_order(account, key, space):
    same = [(0, "same", "v", 5), (2, "same", "v", 6)]
    earlier = by_day((0, "old", "w", 1000), (1, "old", "w", 2000), (2, "old", "w", 300), *same)
    later = by_day(*((n, key, space, 1000 * (n + 1)) for n in range(4)), *same)
    account.load(earlier)
    imported = account.load(later)
    assert (owners(account), imported.repeats) == ({key: 10_000, "same": 11}, None)
    assert "stored under api_key=old workspace=w, so it counts once" in imported.remarks[0]
    other = Account(account.database)
    other.load(later)
    other.load(earlier)
    assert other.total() == 10_011

    undo_import(account.database, account.project, imported.import_id)
    assert owners(account) == {"old": 3300, "same": 11}


def test_keys_that_differ_on_a_day_or_are_in_one_file_are_two_keys(account):
    def days(key, *tokens):
        return [(n, key, "w", count) for n, count in enumerate(tokens)]

    account.load(by_day(*days("a", 1000, 2000, 3000, 4000)))
    account.load(by_day(*days("b", 1000, 2000, 3001, 4000)))
    account.load(by_day(*days("a", 1000, 2000, 3000, 4000), *days("twin", 1000, 2000, 3000, 4000)))
    assert owners(account) == {"a": 10_000, "b": 10_001, "twin": 10_000}


def test_the_commands_list_and_undo_and_name_their_user(account, tmp_path, monkeypatch):
    def run(*words):
        return CliRunner().invoke(build_app(), [*words, "--project", account.project], catch_exceptions=False).stdout

    monkeypatch.setenv("LOGNAME", "importer")
    (tmp_path / "[red]march.csv").write_text(claude((0, HAIKU, 3 * M)))
    import_id = run("import", "[red]march.csv").partition("--undo ")[2].split()[0]
    assert [each["import_id"] for each in json.loads(run("imports", "--json"))["imports"]] == [import_id]
    assert all(text in run("imports") for text in (import_id, "[red]march.csv", "$3.00", "importer"))
    monkeypatch.setenv("LOGNAME", "undoer")
    assert "changed by -$3.00" in run("imports", "--undo", import_id)
    assert all(text in run("imports") for text in ("has no imports", "by importer", "by undoer"))
