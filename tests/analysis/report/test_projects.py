"""`report FILE` over several projects."""

import csv
import json

import pytest
from typer.testing import CliRunner

from tests.support.spend import HAIKU, M, claude, noon
from wastewatch.analysis.refresh.rounds import fresh_sums
from wastewatch.analysis.report.csv_tables import report_csv
from wastewatch.analysis.report.projects import build_pooled_report, pool_calls
from wastewatch.cli.main import build_app
from wastewatch.cli.report_view import print_report
from wastewatch.schemas.codec import json_encoder
from wastewatch.services.scratch_database import load, scratch_database
from wastewatch.settings import Settings
from wastewatch.sources.files.call_log import read_record


def calls(project, count, execution="run", **fields):
    """They cost $1 each. Every project uses the same ids."""
    event = {"model": HAIKU, "provider": "anthropic", "usage": {"input_tokens": M, "output_tokens": 0}} | fields
    common = {"project": project, "execution_id": execution, "tags": {"team": "cx"}, "event": event}
    return [common | {"id": n, "timestamp": noon(0).timestamp() + 60 * n} for n in range(count)]


@pytest.fixture(scope="module")
def report():
    lines = [*calls("shop", 4, request_hash="same"), *calls("all", 3, request_hash="same")]
    lines += [*calls("all", 1, "job-1", request_hash="daily"), *calls("all", 1, "job-2", request_hash="daily")]
    settings = Settings()
    with scratch_database(settings) as database:
        projects = load(database, [read_record(line, settings) for line in lines], settings)
        pool = pool_calls(database, projects)
        return build_pooled_report(fresh_sums(database, settings, [pool, *projects]), settings, pool)


def test_totals_cover_all_and_executions_with_one_id_stay_apart(report):
    found = json.loads(json_encoder.encode(report))
    totals = [found[key] for key in ("project", "cost_usd", "calls", "wasted_usd", "avoidable_usd")]
    assert totals == ["all, shop", 9, 9, 5, 6]
    assert [(e["project"], e["execution_id"], e["cost_usd"], e["wasted_usd"]) for e in found["executions"][:2]] == [
        ("shop", "run", 4, 3),
        ("all", "run", 3, 2),
    ]


def test_a_request_is_repeated_only_within_its_project(report):
    (signal,) = [each for each in report.signals if each.signal == "repeated_request"]
    assert (signal.wasted_usd, [each.evidence["project"] for each in signal.findings]) == (1, ["all"])


@pytest.mark.parametrize(
    ("by", "column", "expected"),
    [
        *((by, "cost_usd", [("all, shop", "9")]) for by in (None, "day", "model", "tag")),
        ("billed", "cost_usd", []),
        ("project", "avoidable_usd", [("all", "3"), ("shop", "3")]),
        ("saving", "usd", [("shop", "3"), ("all", "2"), ("all", "1")]),
        ("problem", "wasted_usd", [("shop", "3"), ("all", "2")]),
        ("signature", "wasted_usd", [("shop", "3"), ("all", "2")]),
        ("execution", "cost_usd", [("shop", "4"), ("all", "3"), ("all", "1"), ("all", "1")]),
    ],
)
def test_every_table_covers_all_and_names_the_projects(report, by, column, expected):
    rows = csv.DictReader(report_csv(report, by).decode().splitlines())
    assert [(row["project"], row[column]) for row in rows] == expected


def test_the_text_names_the_project_of_each_row(report, capsys):
    print_report(report)
    text = " ".join(capsys.readouterr().out.split())
    assert text.startswith("Projects all, shop, 2026-11-02") and "shop $4.00 44% $3.00 $3.00" in text
    assert "loops:same_request, project shop" in text and "shop/run 4 $4.00 $3.00" in text


def test_an_export_is_set_against_the_calls_of_all_projects_and_a_project_still_narrows(tmp_path):
    (tmp_path / "calls.jsonl").write_text("\n".join(map(json.dumps, calls("shop", 4) + calls("support", 3))))
    (tmp_path / "usage.csv").write_text(claude((0, HAIKU, 10 * M)))

    def costs(*words):
        found = json.loads(CliRunner().invoke(build_app(), ["report", "--json", *map(str, words)]).stdout)
        return found["cost_usd"], {each["project"]: each["cost_usd"] for each in found["projects"]}

    assert costs(tmp_path) == (10, {"shop": 4, "support": 3})
    assert costs(tmp_path / "calls.jsonl", "--project", "support") == (3, {"support": 3})

    words = ["statement", str(tmp_path), "--month", "2026-11", "--by", "project,team", "--json"]
    rows = json.loads(CliRunner().invoke(build_app(), words).stdout)["rows"]
    assert [(*row["values"].values(), row["usd"]) for row in rows] == [
        ("shop", "cx", 4),
        ("support", "cx", 3),
        ("", "", 3),
    ]
