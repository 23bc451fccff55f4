"""The commands with WASTEWATCH_CLICKHOUSE_URL set: on the server that TEST_CLICKHOUSE_URL names, else on a stand-in."""

import json
import sys
import uuid
from pathlib import Path
from urllib.parse import urlsplit

import pytest
from typer.testing import CliRunner

from tests.support.processes import Service, wastewatch
from tests.support.spend import OPUS, M, claude
from tests.support.storage import SERVER
from wastewatch.cli.main import build_app
from wastewatch.schemas.errors import WastewatchError
from wastewatch.sinks.clickhouse.database import open_database
from wastewatch.sinks.clickhouse.settings import StorageSettings


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    if SERVER:
        yield urlsplit(SERVER)
        return
    folder, script = tmp_path_factory.mktemp("front"), Path(__file__).with_name("http_front.py")
    with Service(folder / "log", folder / "data", command=[sys.executable, script]) as front:
        front.wait_for_output("\n")
        yield urlsplit(front.output.split()[0])


@pytest.fixture
def name(server, isolated, monkeypatch):
    """Of a database that does not exist yet."""
    name = f"test_{uuid.uuid4().hex[:12]}"
    monkeypatch.setenv("WASTEWATCH_CLICKHOUSE_URL", server._replace(path=name).geturl())
    yield name
    run("sql", f"DROP DATABASE {name}")


def run(*words):
    result = CliRunner().invoke(build_app(), list(words), catch_exceptions=False)
    assert result.exit_code == 0, result.stderr
    return result.stdout


def test_a_missing_database_is_created_and_nothing_is_kept_locally(name, tmp_path):
    (tmp_path / "usage.csv").write_text(claude((0, OPUS, M, 1000, 10_000)))
    run("import", "usage.csv")
    assert json.loads(run("report", "--json"))["cost_usd"] == 5.03
    rows = json.loads(run("sql", "--json", "SELECT currentDatabase() AS name, input_tokens FROM usage"))
    assert rows == [{"name": name, "input_tokens": 1_010_000}]
    assert not (tmp_path / "data").exists()


def test_demo_works_in_a_database_of_its_own_and_drops_it(name, kafka, tmp_path):
    response = {"model": "gpt-4o", "choices": [], "usage": {"prompt_tokens": 1000, "completion_tokens": 100}}
    line = {"execution_id": "run", "timestamp": "2026-03-02T12:00:00Z", "status": 200, "response": response}
    line |= {"url": "https://api.openai.com/v1/chat/completions", "request": {"model": "gpt-4o", "messages": []}}
    (tmp_path / "calls.jsonl").write_text(json.dumps(line))
    before = run("sql", "SHOW DATABASES FORMAT TSV")
    demo = wastewatch("demo", "calls.jsonl", "--json")
    assert demo.returncode == 0, demo.stderr
    assert json.loads(demo.stdout)["cost_usd"] == 0.0035
    assert run("sql", "SHOW DATABASES FORMAT TSV") == before
    assert run("sql", "SELECT count() FROM calls FORMAT TSV") == "0\n"


def test_a_wrong_password_names_the_setting(server):
    settings = StorageSettings(clickhouse_url=server.geturl(), clickhouse_password="hunter2")
    refusal = pytest.raises(WastewatchError, match=r"check WASTEWATCH_CLICKHOUSE_URL.*Authentication failed")
    with refusal as caught, open_database(settings):
        pass
    assert "hunter2" not in str(caught.value)
