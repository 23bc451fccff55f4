"""What the second release stored wrongly is mended by the upgrade, or named, and then mended by importing it again."""

from tests.releases.frozen_database import frozen, thawed
from tests.support.spend import HAIKU, Account, M, claude
from wastewatch.sinks.clickhouse.database import open_database
from wastewatch.sinks.clickhouse.imports.history import list_imports


def dollars(database):
    rows = database.query("SELECT project, sum(cost_usd) AS usd, sum(input_tokens) AS n FROM usage GROUP BY project")
    assert all(row["n"] == row["usd"] * M for row in rows)
    return {row["project"]: row["usd"] for row in rows}


def test_doubled_lost_and_half_stored_imports(caplog):
    sample = frozen("v2", "damaged")
    doubled = ("calls doubled", "calls doubled while stored", "days doubled", "days doubled by halves")
    assert sample["tokens"] == {"whole": 3 * M, "undo killed": 3 * M} | dict.fromkeys(doubled, 6 * M)
    with open_database(thawed(sample)) as database:
        mended = ("whole", *doubled[:2], "killed before import_add", "killed before count_splits")
        # Nothing tells doubled totals of days from true ones. An import that is still listed counts.
        assert dollars(database) == dict.fromkeys(mended, 3) | dict.fromkeys(doubled[2:], 6) | {"undo killed": 4}
        calls = database.query("SELECT calls, reported_cost_usd AS usd FROM usage WHERE project LIKE 'calls%'")
        assert calls == [{"calls": 1, "usd": 1.5}] * 6

        def named(words):
            return sorted(message.split("'")[1] for message in caplog.messages if words in message)

        altered = ["days doubled by halves", "days lost while stored", "killed before import_keep"]
        assert (named("They now count once"), named("Import it again")) == (list(doubled[:2]), altered)
        assert "Import it again" in list_imports(database, altered[0])[0].remark

        account = Account(database)
        for account.project in (*altered, "days doubled"):
            assert len(account.load(claude(*((n, HAIKU, M) for n in range(3)))).replaces) == 1
            assert [each.remark for each in list_imports(database, account.project)] == [""]
        assert [dollars(database)[project] for project in (*altered, "days doubled")] == [3] * 4
