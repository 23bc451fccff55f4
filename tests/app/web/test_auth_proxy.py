"""Signing in through a reverse proxy, which connects from 127.0.0.2."""

import http.client
import threading
from contextlib import closing, contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from tests.app.web.serving import TOKENS, Reply, Server, bearer, call_line, multipart, serving
from tests.app.web.shared_site import FORM, form_in, links, loop, words
from tests.support.spend import HAIKU, M, claude
from wastewatch.schemas.errors import SettingsError
from wastewatch.settings import Settings, load_settings

PROXY = {
    "addresses": ["127.0.0.2"],
    "user_header": "X-Forwarded-Email",
    "groups_header": "X-Forwarded-Groups",
    "grants": [
        {"group": "cx", "project": "support", "access": "read-write"},
        {"group": "cx", "project": "billing", "access": "read"},
        {"group": "finance", "all_projects": True, "access": "read"},
    ],
}
GROUPS = {"lead": "staff, cx", "finance": "finance", "guest": "staff,CX,cx-alumni"}
LEAD, FINANCE, GUEST = ({"Cookie": name} for name in GROUPS)
AS_LEAD = [("X-Forwarded-Email", "lead@example.com"), ("X-Forwarded-Groups", "cx")]


def send(server, source, method, path, headers, body=b""):
    """From that address. The headers are pairs, so one can come twice."""
    host = server.url.removeprefix("http://")
    with closing(http.client.HTTPConnection(host, timeout=600, source_address=(source, 0))) as connection:
        connection.putrequest(method, path)
        for name, value in [*headers, ("Content-Length", len(body))]:
            connection.putheader(name, value)
        connection.endheaders(body)
        reply = connection.getresponse()
        return Reply(reply.status, reply.headers, reply.read())


@contextmanager
def proxy_for(server):
    """Its cookie is a user's name. It replaces the two headers, and Host."""

    class Handler(BaseHTTPRequestHandler):
        def forward(self):
            dropped = ("host", "content-length", "x-forwarded-email", "x-forwarded-groups")
            headers = [(name, value) for name, value in self.headers.items() if name.lower() not in dropped]
            if (user := self.headers["Cookie"]) in GROUPS:
                headers += [("X-Forwarded-Email", f"{user}@example.com"), ("X-Forwarded-Groups", GROUPS[user])]
            body = self.rfile.read(int(self.headers["Content-Length"] or 0))
            reply = send(server, "127.0.0.2", self.command, self.path, headers, body)
            self.send_response_only(reply.status)
            for name, value in reply.headers.items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(reply.body)

        do_GET = do_POST = forward

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as proxy:
        threading.Thread(target=proxy.serve_forever, args=[0.02], daemon=True).start()
        yield Server(f"http://127.0.0.1:{proxy.server_port}", None)
        proxy.shutdown()


def behind_a_proxy(site, tokens):
    own = Settings(auth_proxy=PROXY, tokens=tokens, dashboard_url="http://waste.example")
    changes = {key: getattr(own, key) for key in own.model_fields_set}
    return serving(site.open.settings.model_copy(update=changes), site.database)


@pytest.fixture(scope="module")
def server(site):
    for project in "support", "billing", "secret":
        site.store(project, loop(1))
    with behind_a_proxy(site, []) as server:
        yield server


@pytest.fixture(scope="module")
def proxy(server):
    with proxy_for(server) as proxy:
        yield proxy


def projects_seen(proxy, user):
    return sorted({link.split("/")[2] for link in links(proxy.get("/", user)) if link.startswith("/projects/")})


def test_groups_decide_which_projects_a_user_sees_and_changes(proxy):
    assert projects_seen(proxy, LEAD) == ["billing", "support"]
    assert projects_seen(proxy, FINANCE) == ["billing", "secret", "support"]
    header = words(proxy.get("/projects/support/upload", LEAD))
    assert ("Signed in as lead@example.com" in header, "Sign out" in header) == (True, False)
    other = proxy.get("/projects/secret/", LEAD)
    assert (other.status, "No access to secret" in words(other)) == (403, True)

    asked = [("support", LEAD), ("billing", LEAD), ("secret", LEAD), ("support", FINANCE)]
    statuses = [proxy.post(f"/projects/{name}/budgets", "usd=5", FORM | user).status for name, user in asked]
    assert statuses == [303, 403, 403, 403]
    assert "Set here by lead@example.com" in words(proxy.get("/projects/support/budgets", FINANCE))


def test_an_import_and_its_undoing_name_the_user(proxy):
    export = ("usage.csv", claude((0, HAIKU, M)).encode())
    body, headers = multipart(export, project="billing")
    assert proxy.post("/projects/support/upload", body, headers | LEAD).status == 403
    body, headers = multipart(export)
    page = proxy.post("/projects/support/upload", body, headers | LEAD)
    assert words(page).count("by lead@example.com") == 1
    page = proxy.post("/projects/support/undo-import", f"id={form_in(page, 'Remove')['id']}", FORM | LEAD)
    assert words(page).partition("Undone imports")[2].count("by lead@example.com") == 2


def test_the_same_headers_from_another_address_open_nothing(server):
    claims = [*AS_LEAD, ("X-Forwarded-For", "127.0.0.2"), ("X-Real-IP", "127.0.0.2"), ("Forwarded", "for=127.0.0.2")]
    assert send(server, "127.0.0.2", "GET", "/projects/support/upload", claims).status == 200
    for source in "127.0.0.1", "127.0.0.3":
        for route in "GET /", "GET /projects/support/upload", "POST /projects/support/budgets":
            assert send(server, source, *route.split(), claims).headers["Location"].startswith("/sign-in"), route
        for route in ["GET /metrics", "GET /v1/problems", "GET /v1/detections", "GET /v1/what-if", "POST /v1/problems"]:
            assert send(server, source, *route.split(), claims).status == 401, route
        for route in "calls", "traces", "logs", "litellm":
            assert send(server, source, "POST", f"/v1/{route}", claims).status == 401, route
        last = send(server, source, "GET", "/sign-in", claims)
        assert (last.status, "opens only through its sign-in proxy" in words(last)) == (403, True)


def test_a_user_with_no_group_is_told_so_and_is_not_sent_round(proxy):
    for path in "/", "/projects/support/":
        reply = proxy.get(path, GUEST)
        assert reply.status == 403
        assert "guest@example.com , but none of your groups has access to any project" in words(reply)
    assert proxy.get("/sign-in", GUEST).headers["Location"] == "/"
    assert "did not say who you are" in words(proxy.get("/sign-in", dict(AS_LEAD)))


def test_a_header_that_comes_twice_is_refused_and_a_name_loses_its_control_characters(server):
    for twice in AS_LEAD:
        for path in "/projects/support/upload", "/v1/problems?project=support":
            reply = send(server, "127.0.0.2", "GET", path, [*AS_LEAD, twice])
            assert (reply.status, "more than once" in reply.text) == (400, True)
    odd = [("X-Forwarded-Email", "<Zoë>\u202e".encode() + b"\xff")]
    assert "signed in as <Zoë> ," in words(send(server, "127.0.0.2", "GET", "/", odd))


def test_another_sites_form_is_refused_though_the_proxy_signs_it_in(proxy):
    def status(headers):
        return proxy.post("/projects/support/budgets", "usd=5&period=day", FORM | LEAD | headers).status

    foreign = [{"Origin": "http://other.example"}, {"Origin": "null"}, {"Sec-Fetch-Site": "same-site"}]
    assert [status(headers) for headers in foreign] == [403] * 3
    assert proxy.post_lines([call_line()], LEAD | foreign[0]).status == 403
    assert status({"Origin": "http://waste.example"}) == 303


def test_the_routes_follow_the_same_groups(proxy, server):
    asked = [
        ("?project=billing", LEAD),
        ("?project=secret", LEAD),
        ("", LEAD),
        ("?project=secret", FINANCE),
        ("", GUEST),
    ]
    assert [proxy.get(f"/v1/problems{query}", user).status for query, user in asked] == [200, 403, 400, 200, 403]
    assert proxy.post("/v1/problems?project=support", "", FINANCE).status == 403
    assert proxy.get("/v1/detections?execution_id=a&project=secret", LEAD).status == 400
    assert [proxy.get("/metrics", LEAD).status, proxy.post_lines([call_line()], FINANCE).status] == [403, 403]
    assert proxy.post_lines([call_line(project="secret")], LEAD).status == 200
    assert [event.project for event in server.published()] == ["support"]


def test_tokens_work_beside_the_proxy(site):
    with behind_a_proxy(site, TOKENS) as server, proxy_for(server) as proxy:
        assert server.get("/projects/billing/upload", site.session("billing-both")).status == 200
        assert proxy.get("/v1/problems", LEAD | bearer("billing-both")).json["project"] == "billing"
        assert proxy.get("/v1/problems?project=support", LEAD | bearer("the-proxys-own")).status == 200
        assert [proxy.get("/", LEAD).status, proxy.get("/", GUEST).status] == [200, 403]


def test_an_address_matches_in_either_of_its_spellings(monkeypatch):
    monkeypatch.setenv("WASTEWATCH_AUTH_PROXY__ADDRESSES", "10.0.0.0/24, ::ffff:10.0.1.5,fd00::/64")
    for key in "user_header", "groups_header":
        monkeypatch.setenv(f"WASTEWATCH_AUTH_PROXY__{key.upper()}", PROXY[key])
    monkeypatch.setenv("WASTEWATCH_AUTH_PROXY__GRANTS", '[{"group": "cx", "project": "a", "access": "read"}]')
    settings = load_settings(host="0.0.0.0")
    settings.check_host()
    assert all(map(settings.auth_proxy.connects_from, ["10.0.0.9", "::ffff:10.0.0.9", "10.0.1.5", "fd00::1"]))
    assert not any(map(settings.auth_proxy.connects_from, ["10.0.1.6", "::10.0.0.9", "fd01::1", "", None]))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"addresses": []}, "also needs addresses"),
        ({"addresses": ["proxy.example"]}, "neither an address"),
        ({"addresses": ["0.0.0.0/0"]}, "would let anyone"),
        ({"groups_header": None}, "also needs groups_header"),
        ({"grants": [{"group": "cx", "access": "read"}]}, "no project is named"),
        ({"grants": [{"group": "cx", "access": "read", "project": ".."}]}, "a project's name has"),
    ],
)
def test_a_wrong_or_partial_setting_is_refused(change, message):
    with pytest.raises(SettingsError, match=message):
        load_settings(auth_proxy=PROXY | change)
