import json
import re
import socket
import threading
from pathlib import Path

import pytest
from typer.testing import CliRunner

from tests.app.web.serving import TOKENS, bearer, call_line
from tests.support.processes import Service
from wastewatch.cli.main import build_app
from wastewatch.schemas.errors import SettingsError, WastewatchError
from wastewatch.settings import load_settings
from wastewatch.web.server import run_server
from wastewatch.web.tokens import find_token


def test_only_a_write_token_sends_calls_and_it_decides_the_project(guarded):
    line = call_line(project="billing")
    missing = guarded.post_lines([line])

    assert (missing.status, missing.headers["WWW-Authenticate"].split()[0]) == (401, "Bearer")
    assert guarded.post_lines([line], {"Cookie": "wastewatch=support-both"}).status == 401
    statuses = {
        secret: guarded.post_lines([line], bearer(secret)).status
        for secret in ["wröng", guarded.settings.tokens[0].sha256, "support-read", "metrics", "support-write"]
    }
    assert list(statuses.values()) == [401, 401, 403, 403, 200]
    assert [event.project for event in guarded.published()] == ["support"]


def test_without_tokens_a_page_on_another_origin_is_refused_but_its_links_work(server):
    port = server.url.rpartition(":")[2]
    for headers in [
        {"Origin": "https://other.example"},
        {"Origin": "null"},
        {"Origin": "http://127.0.0.1:1"},
        {"Sec-Fetch-Site": "cross-site"},
        {"Sec-Fetch-Site": "same-site"},
        {"Host": f"rebound.example:{port}", "Origin": f"http://rebound.example:{port}"},
        {"Host": f"127.0.0.1.rebound.example:{port}", "Sec-Fetch-Site": "same-origin"},
    ]:
        assert server.post_lines([call_line()], headers).status == 403, headers
        assert server.get("/v1/detections?execution_id=a", headers).status == 403, headers
    assert server.published() == []

    link = {"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": "document"}
    assert server.get("/healthz", link).status == 200
    assert server.post_lines([call_line()], link).status == 403
    for headers in [{"Origin": server.url}, {"Host": f"localhost:{port}"}, {"Host": f"[::1]:{port}"}]:
        assert server.post_lines([call_line()], headers).status == 200, headers


def test_with_tokens_it_answers_to_any_name(guarded):
    assert guarded.post_lines([call_line()], bearer("support-write") | {"Host": "waste.example"}).status == 200


def test_it_will_not_listen_beyond_loopback_without_tokens():
    with pytest.raises(SettingsError, match=r"refusing to listen on 0\.0\.0\.0 with no tokens"):
        run_server(load_settings(host="0.0.0.0"), threading.Event(), None)


def test_a_port_that_is_taken_is_named():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        with pytest.raises(WastewatchError, match=f"port {port} .*already in use"):
            run_server(load_settings(port=port), threading.Event(), None)


@pytest.mark.parametrize("project", ["support", "*", 'a "b", c:d %41 \\ é 🦉'])
def test_a_new_token_works_from_the_file_and_from_the_variable(project, monkeypatch):
    made = CliRunner().invoke(build_app(), ["token", project, "--access", "write", "--name", project])
    secret = next(word for word in made.stderr.split() if word.startswith("ww_"))
    Path("wastewatch.toml").write_text("port = 1" + made.stdout)

    assert secret not in made.stdout
    token = find_token(load_settings().tokens, secret)
    assert (token.project, token.access, token.label, token.covers("other")) == (project, "write", project, False)

    other = json.loads(CliRunner().invoke(build_app(), ["token", "--access", "metrics", "--json"]).stdout)
    variable = next(word for word in made.stderr.split() if word.startswith("WASTEWATCH_TOKENS="))
    monkeypatch.setenv("WASTEWATCH_TOKENS", f"{variable.partition('=')[2]}, {other['variable']}")
    assert find_token(load_settings().tokens, secret) == token
    assert find_token(load_settings().tokens, other["token"]).access == "metrics"


def test_a_token_for_all_projects_only_reads(monkeypatch):
    made = CliRunner().invoke(build_app(), ["token", "--all-projects"])
    Path("wastewatch.toml").write_text(made.stdout)
    (token,) = load_settings().tokens
    assert (token.covers("any"), token.access, token.label) == (True, "read", f"token {token.sha256[:8]}")
    monkeypatch.setenv("WASTEWATCH_TOKENS", re.search(r"WASTEWATCH_TOKENS=(\S+)", made.stderr)[1])
    assert load_settings().tokens == [token]


def test_only_read_write_access_changes_anything():
    tokens = load_settings(tokens=TOKENS).tokens
    assert {token.access for token in tokens if token.allows("change")} == {"read-write"}


@pytest.mark.parametrize(
    ("variable", "words"),
    [
        ("ww_pasted", "PROJECT:ACCESS:SHA256"),
        ("support:write:ww_pasted", "not the token itself"),
        (f"support:wirte:{'0' * 64}", "did you mean 'write'"),
        (f":read:{'0' * 64}", "needs one"),
        (f"*:read-write:{'0' * 64}", "only a read token"),
        (f"a:read:{'0' * 64},b:read:{'0' * 64}", "two projects"),
    ],
)
def test_a_wrong_token_entry_is_explained_and_not_echoed(variable, words, monkeypatch):
    monkeypatch.setenv("WASTEWATCH_TOKENS", variable)
    with pytest.raises(SettingsError, match=words) as error:
        load_settings()
    assert "ww_pasted" not in str(error.value)


def test_the_serve_command_says_where_it_listens_and_that_it_is_open_and_stops_cleanly(kafka, tmp_path):
    with Service(tmp_path / "serve.log", "serve", "--port", "0") as service:
        service.wait_for_output("This server is open")
        assert re.search(r"^Serving on http://127.0.0.1:\d+\n.*This server is open", service.output, re.MULTILINE)
        assert service.stop() == 0
