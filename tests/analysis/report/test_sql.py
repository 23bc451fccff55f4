import json
import signal

import pytest
from typer.testing import CliRunner

from wastewatch.cli.main import build_app
from wastewatch.cli.query_output import TABLE_ROWS, run_statement


@pytest.fixture
def sql(account, monkeypatch):
    monkeypatch.setattr(signal, "signal", lambda *_: None)
    return lambda *words: CliRunner().invoke(build_app(), ["sql", *words], catch_exceptions=False)


def test_a_table_stops_reading_an_endless_result_and_json_has_every_row(sql):
    shown = sql("SELECT number FROM system.numbers")
    assert shown.stdout.split()[-1] == str(TABLE_ROWS - 1)
    assert "The first 1,000 rows are shown" in shown.stderr
    assert sql(f"SELECT number FROM numbers({TABLE_ROWS})").stderr == "1,000 rows\n"
    assert len(json.loads(sql("--json", "SELECT number FROM numbers(200000)").stdout)) == 200_000


@pytest.mark.parametrize(
    "statement",
    [
        "SELECT count() FROM (SELECT number FROM numbers(300000) ORDER BY -number)",
        "SELECT count() FROM numbers(300000) WHERE number IN (SELECT number FROM numbers(300000))",
        "SELECT count() FROM numbers(300000) AS a JOIN (SELECT number FROM numbers(300000)) AS b USING number",
        "WITH n AS (SELECT * FROM numbers(100000) UNION ALL SELECT * FROM numbers(200000)) SELECT count() FROM n",
        "SELECT count() FROM view(SELECT * FROM numbers(300000)) SETTINGS max_threads = 1 -- all of them",
    ],
)
def test_the_limit_of_a_table_does_not_reach_into_subqueries(account, statement):
    assert run_statement(account.database, statement, all_rows=False).rows == [[300_000]]


def test_a_total_over_a_view_counts_more_rows_than_a_table_shows(account):
    account.store(*(account.call(0, "acme-9", 1) for _ in range(5000)))
    statement = f"SELECT sum(input_tokens) FROM usage WHERE project = '{account.project}' SETTINGS max_block_size = 100"
    assert run_statement(account.database, statement, all_rows=False).rows == [[5000]]


@pytest.mark.parametrize(("statement", "word"), [("SHOW TABLES;", "daily_usage"), ("DESCRIBE usage", "cost_usd")])
def test_it_lists_views_and_columns(sql, statement, word):
    assert word in sql(statement).stdout


def test_a_semicolon_in_text_is_not_a_second_statement(sql):
    assert sql("SELECT 'a;b%' FORMAT CSV").stdout == '"a;b%"\n'
    assert sql("SELECT 1; SELECT 2").exit_code == 2


@pytest.mark.parametrize(
    ("name", "wanted"),
    [
        ("CSVWithNames", """"'=a","b","c","d"\n"'=1+1","say ""hi"";'@x",-5,"'-2+3"\n"""),
        ("`csv`", """"'=1+1","say ""hi"";'@x",-5,"'-2+3"\n"""),
        ("TSV", """'=1+1\tsay "hi";'@x\t-5\t'-2+3\n"""),
        ("TSVRaw", """=1+1\tsay "hi";@x\t-5\t-2+3\n"""),
    ],
)
def test_text_is_no_formula_in_the_formats_that_spreadsheets_open(sql, name, wanted):
    assert sql(f"""SELECT '=1+1' AS `=a`, 'say "hi";@x' AS b, -5 AS c, '-2+3' AS d FORMAT {name}""").stdout == wanted
