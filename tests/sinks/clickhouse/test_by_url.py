"""The commands with WASTEWATCH_CLICKHOUSE_URL set: on the server that TEST_CLICKHOUSE_URL names, else on a stand-in."""

import json
import re
import sys
import uuid
from contextlib import closing
from pathlib import Path
from urllib.parse import urlsplit

import pytest
from typer.testing import CliRunner

from tests.support.processes import Service, wastewatch
from tests.support.spend import OPUS, M, claude, noon
from tests.support.storage import SERVER
from tests.support.stored import call, writer_for
from wastewatch.cli.main import build_app
from wastewatch.schemas.errors import WastewatchError
from wastewatch.settings import load_settings
from wastewatch.sinks.clickhouse.connection import clients
from wastewatch.sinks.clickhouse.connection.clients import connect_to_server
from wastewatch.sinks.clickhouse.database import open_database
from wastewatch.sinks.clickhouse.migrate import views_script
from wastewatch.sinks.clickhouse.settings import StorageSettings


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    if SERVER:
        yield urlsplit(SERVER)
        return
    folder, script = tmp_path_factory.mktemp("front"), Path(__file__).with_name("http_front.py")
    with Service(folder / "log", folder / "data", command=[sys.executable, script]) as front:
        front.wait_for_output("http://tester")
        yield urlsplit(re.search(r"http://tester\S+", front.output)[0])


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


@pytest.mark.thorough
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


@pytest.mark.skipif(SERVER, reason="needs the stand-in's read-only user")
def test_a_read_only_user_in_another_time_zone_sees_the_same(server, name, tmp_path, monkeypatch):
    reader = server._replace(path=name, netloc=server.netloc.replace("tester", "reader")).geturl()
    questions = [
        ("report", "--json", "--since", "2026-11-02", "--until", "2026-11-02"),
        ("sql", "SELECT day FROM usage"),
    ]
    (tmp_path / "usage.csv").write_text(claude((0, OPUS, M, 1000, 10_000), (1, OPUS, M)))
    run("import", "usage.csv")
    with open_database(load_settings()) as database:
        writer_for(database).write_events([call(timestamp=noon(0).timestamp() + 11 * 3600)])
    expected = [sorted(run(*words).splitlines()) for words in questions]

    with monkeypatch.context() as patch:
        patch.setenv("WASTEWATCH_CLICKHOUSE_URL", reader)
        assert [sorted(run(*words).splitlines()) for words in questions] == expected
        with pytest.raises(WastewatchError, match="readonly"):
            run("import", "usage.csv")
    run("sql", "TRUNCATE TABLE migrations")
    refusal = pytest.raises(WastewatchError, match="may not bring the database up to date")
    with refusal, open_database(StorageSettings(clickhouse_url=reader)):
        pass


def test_every_view_answers_from_another_current_database(server, name):
    run("sql", "SELECT 1")
    script = views_script()
    views = dict(re.findall(r"CREATE OR REPLACE VIEW (\w+) AS(.*?);$", script, re.M | re.S))
    values = {"String": "'default'", "Date": "'2026-11-02'", "UInt64": "500", "Float64": "0.5"}
    values |= dict.fromkeys(["UInt8", "UInt16", "UInt32"], "5")
    assert len(views) > 15
    with closing(connect_to_server(StorageSettings(clickhouse_url=server._replace(path="default").geturl()))) as other:
        for view, text in views.items():
            parameters = dict(re.findall(r"\{(\w+):(\w+)\}", text))
            arguments = ", ".join(f"{key} = {values[kind]}" for key, kind in parameters.items())
            other.call("query", f"SELECT * FROM {name}.{view}{f'({arguments})' if arguments else ''}", {})


def test_a_server_that_is_too_old_is_refused_by_its_version(server, monkeypatch):
    monkeypatch.setattr(clients, "OLDEST_SERVER", "99.1")
    with pytest.raises(WastewatchError, match=r"server is \d+\.\d.*needs 99.1 or later"):
        connect_to_server(StorageSettings(clickhouse_url=server.geturl()))


def test_a_wrong_password_names_the_setting(server):
    settings = StorageSettings(clickhouse_url=server.geturl(), clickhouse_password="hunter2")
    refusal = pytest.raises(WastewatchError, match=r"check WASTEWATCH_CLICKHOUSE_URL.*Authentication failed")
    with refusal as caught, open_database(settings):
        pass
    assert "hunter2" not in str(caught.value)
