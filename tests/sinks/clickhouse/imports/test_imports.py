"""Nothing is counted twice, and nothing is dropped."""

from datetime import date
from decimal import Decimal

import pytest

from tests.support.spend import HAIKU, Account, M, claude, day, noon, table
from wastewatch.schemas.errors import SettingsError
from wastewatch.sinks.clickhouse import deletion
from wastewatch.sinks.clickhouse.connection.clients import DatabaseError
from wastewatch.sinks.clickhouse.database import Database
from wastewatch.sinks.clickhouse.imports import manifest, store
from wastewatch.sources.exports import reader
from wastewatch.sources.exports.table import ExportError

MIDNIGHT = int(noon(0).timestamp()) - 12 * 3600
HOUR, DAY = 3600, 86_400


def openai(*rows):
    """Each row is start, length, key, model, batch and input."""
    header = "start_time,end_time,api_key_id,model,batch,input_tokens,output_tokens,num_model_requests"
    return table(header, *((MIDNIGHT + start, MIDNIGHT + start + length, *rest, 0, 9) for start, length, *rest in rows))


def console(*rows):
    """Each row is the time of day, key and input."""
    header = "usage_date_utc,model_version,api_key,workspace,usage_input_tokens_no_cache,usage_output_tokens,"
    header += "usage_input_tokens_cache_write_5m,usage_input_tokens_cache_write_1h,usage_input_tokens_cache_read"
    return table(header, *((f"{day(0)} {t}", f"{HAIKU}-20251001", key, "w", n, 0, 0, 0, 0) for t, key, n in rows))


def activity(*rows):
    header = "generation_id,created_at,model_permaslug,tokens_prompt,tokens_completion"
    return table(header, *((id, f"{day(0)} 10:00:00", "anthropic/claude-4.6-opus-20260205", n, 1) for id, n in rows))


def calls(*rows):
    header = "created_at,model,prompt_tokens,completion_tokens,total_cost"
    return table(header, *((f"{day(0)} {time}", "anthropic/claude-opus-4.6", n, 1, 0) for time, n in rows))


OVERLAPS = {
    "an unfinished day": (claude((0, HAIKU, 100), (1, HAIKU, 20)), claude((1, HAIKU, 70), (2, HAIKU, 5)), 175),
    "two keys": (console(("", "a", 100)), console(("", "b", 20)), 120),
    "two hours": (console(("00:00", "a", 100)), console(("01:00", "a", 20)), 120),
    "a day and its hours": (console(("", "a", 100)), console(("00:00", "a", 60), ("09:00", "a", 40)), 100),
    "hours fuller than the day": (console(("", "a", 50)), console(("08:00", "a", 60), ("09:00", "a", 40)), 100),
    "a day and another key's hours": (console(("", "a", 100)), console(("09:00", "b", 40)), 140),
    "two layouts": (claude((0, HAIKU, 100)), console(("", "a", 60), ("", "b", 40)), 100),
    "by key and not": (
        openai((0, DAY, "", "gpt-4o", "", 100)),
        openai((0, DAY, "a", "gpt-4o", "", 60), (0, DAY, "", "gpt-4o", "", 30)),
        100,
    ),
    "by model and not": (
        openai((0, DAY, "", "", "", 100)),
        openai((0, HOUR, "a", "gpt-4o", "", 60), (0, HOUR, "a", "o3", "", 40)),
        100,
    ),
    "by batch and not": (
        openai((0, DAY, "a", "gpt-4o", "", 100)),
        openai((0, DAY, "a", "gpt-4o", True, 60), (0, DAY, "a", "gpt-4o", False, 40)),
        100,
    ),
    "generations": (activity(("g1", 100), ("g2", 5), ("g2", 20)), activity(("g2", 10), ("g3", 3)), 123),
    "calls with no id": (
        calls(("10:00:00", 100), ("10:00:01", 20)),
        calls(("10:00:01", 20), ("10:00:01", 20), ("10:00:01", 3)),
        143,
    ),
    "calls that lost their seconds": (calls(("10:00:07", 100)), calls(("10:00", 100)), 100),
    "calls with and without ids": (activity(("g1", 100)), calls(("10:00:00", 100)), 100),
}


@pytest.mark.parametrize("overlap", OVERLAPS)
@pytest.mark.thorough
def test_overlapping_files_give_one_total_in_either_order(account, overlap):
    first, second, tokens = OVERLAPS[overlap]
    other = Account(account.database)
    for who, texts in (account, [first, second]), (other, [second, first]):
        for text in texts:
            who.load(text)
    assert account.total() == other.total() == tokens
    assert account.total("cost_usd") == other.total("cost_usd")
    assert account.total("cost_usd") > 0


def test_days_and_splits_that_take_several_statements_all_count_once(account, monkeypatch):
    monkeypatch.setattr(manifest, "_LIST_ITEMS", 2)
    account.load(claude(*((0, model, 1) for model in (HAIKU, "acme-8", "acme-9")), (1, HAIKU, 1), (2, HAIKU, 1)))
    rows = [(day(n), model, "a", "w", 10, 0, 0, 0, 0) for n in range(3) for model in (HAIKU, "acme-8", "acme-9")]
    account.load(table(console().strip(), *rows))
    assert account.total() == 90


def test_it_says_what_it_added_replaced_and_could_not_price(account):
    account.load(claude((0, HAIKU, M), (1, HAIKU, M)))
    text = claude((0, HAIKU, M), (1, HAIKU, M), (1, HAIKU, 2 * M), (2, HAIKU, M), (2, "acme-9", 7))
    first, again = account.load(text), account.load(text)
    assert (first.added, first.replaced, first.unchanged, first.cost_usd) == (2, 1, 1, 5)
    assert (first.unpriced_rows, first.unpriced_models, first.project_cost_change_usd) == (1, ["acme-9"], 3)
    assert (first.layout, first.first_day, first.last_day) == ("Anthropic usage", day(0), day(2))
    assert (again.added, again.replaced, again.unchanged, again.project_cost_change_usd) == (0, 0, 4, 0)
    assert account.total() == 5 * M + 7


def test_a_total_never_gets_the_long_context_rate_and_a_single_call_does(account):
    account.load(openai((0, DAY, "a", "gpt-5.4", "", M)))
    assert account.total("cost_usd") == Decimal("2.5")
    header = "created_at,model,prompt_tokens,completion_tokens,total_cost"
    account.load(table(header, (noon(0), "openai/gpt-5.4", 300_000, 0, 99)))
    assert (account.total("cost_usd"), account.total("reported_cost_usd")) == (4, 99)


def send_two_rows_at_a_time(monkeypatch):
    monkeypatch.setattr(reader, "_BLOCK_ROWS", 2)
    monkeypatch.setattr(store, "_INSERT_ROWS", 2)


def test_a_bad_last_row_leaves_nothing_behind(account, monkeypatch):
    send_two_rows_at_a_time(monkeypatch)
    with pytest.raises(ExportError, match="row 7"):
        account.load(claude(*[(n, HAIKU, M) for n in range(5)], (5, HAIKU, "many")))
    assert deletion.count_project(account.database, account.project) == {}


def test_rows_add_up_across_batches(account, monkeypatch):
    send_two_rows_at_a_time(monkeypatch)
    assert account.load(claude(*[(0, HAIKU, M)] * 5)).added == 1
    assert account.total("cost_usd") == 5


class LaggingReplica:
    """A connection on which every second insert shows only after some more statements."""

    def __init__(self, connection, statements):
        self.connection, self.statements, self.inserts, self.late = connection, statements, 0, []

    def call(self, method, *arguments):
        if method == "insert" and arguments[0] == "staged_usage":
            self.inserts += 1
            if self.inserts % 2 == 0:
                return self.late.append(arguments)
        elif self.late:
            self.statements -= 1
            while self.late and self.statements < 0:
                self.connection.call("insert", *self.late.pop())
        return self.connection.call(method, *arguments)


def test_an_import_waits_for_a_lagging_replica_or_stores_nothing(account, monkeypatch):
    send_two_rows_at_a_time(monkeypatch)
    real, text = account.database, claude(*[(n, HAIKU, M) for n in range(5)])
    account.database = Database(LaggingReplica(real.connection, 10**6))
    with monkeypatch.context() as patch, pytest.raises(DatabaseError, match="replica still lacks"):
        patch.setattr(store, "_REPLICA_SECONDS", 0)
        account.load(text)
    assert deletion.count_project(real, account.project) == {}

    account.database = Database(LaggingReplica(real.connection, 2))
    assert account.load(text).added == 5
    assert account.total("cost_usd") == 5


def test_a_project_needs_a_name_that_events_could_have(account):
    account.project = "a/b"
    with pytest.raises(SettingsError, match="no slash"):
        account.load(claude((0, HAIKU, 1)))


def test_retention_and_deletion_reach_imports(account):
    account.load(claude((-400, HAIKU, 100), (0, HAIKU, 20)))
    deletion.delete_before(account.database, date(2026, 1, 1))
    assert account.total() == 20
    assert account.load(claude((-400, HAIKU, 100), (0, HAIKU, 20))).added == 1
    assert account.total() == 120
    deletion.delete_project(account.database, account.project)
    assert account.total() == 0
