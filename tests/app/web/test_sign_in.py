"""Who sees what on the dashboard."""

import io
import re
from urllib.parse import parse_qs, urlsplit

import pytest

from tests.app.web.serving import bearer, multipart
from tests.app.web.shared_site import FORM, form_in, links, loop, words
from tests.support.spend import claude
from tests.support.stored import detection, writer_for
from wastewatch.services.importer import import_export

PAGES = [
    "",
    "problems",
    "problem?signature=tool_loop:read_file",
    "problem?signature=spend_spike",
    "executions",
    "execution?id=ticket-42",
    "upload",
    "problem?problem=stuck:read_file&tag=customer%3D",
]
EXPORT = multipart(("usage.csv", claude((0, "uploaded-model", 1)).encode()))


def test_another_projects_data_changes_no_page_even_with_the_same_ids_and_signatures(site):
    site.store("support", loop())
    session = site.session("support-both")
    paths = [
        f"/projects/support/{page}" for page in [*PAGES, "execution?id=private", "problem?signature=loops:private"]
    ]

    def everything():
        replies = {path: site.guarded.get(path, session) for path in ["/", *paths]}
        replies["api"] = site.guarded.get(
            "/v1/detections?execution_id=ticket-42&project=billing", bearer("support-read")
        )
        return {
            path: (reply.status, reply.headers["Location"], re.sub(r'name="as_of" value="[^"]*"', "", reply.text))
            for path, reply in replies.items()
        }

    before = everything()
    assert [status for status, *_ in before.values()] == [303, *[200] * len(PAGES), 404, 200, 200]
    site.store("billing", loop(30, model="gpt-4.1", start=-4, tags={"customer": "private"}))
    site.store("billing", loop(tool="private", execution_id="private", start=3 * 86_400))
    writer_for(site.database).write_detections([detection(None, "spend_spike", project="billing")])
    export = claude((-389, "private-model", 9))
    import_export(site.database, site.open.settings, io.BytesIO(export.encode()), "usage.csv", "billing")

    assert everything() == before
    assert "private" in words(site.guarded.get("/projects/billing/executions", site.session("billing-both")))


@pytest.mark.parametrize("cookie", [None, "wrong", "support-write", "metrics", "support-read", "billing-both"])
def test_every_page_and_upload_asks_for_a_token_that_reads_that_project(site, cookie):
    """A token is no cookie, not even the right one. Only billing is signed in to."""
    headers = {"Cookie": f"wastewatch={cookie}"} if cookie else {}
    if cookie == "billing-both":
        headers = site.session(cookie)
    replies = {path: site.guarded.get(path, headers) for path in [f"/projects/support/{page}" for page in PAGES]}
    replies["/projects/support/upload"] = site.guarded.post("/projects/support/upload", EXPORT[0], EXPORT[1] | headers)

    for path, reply in replies.items():
        address = urlsplit(reply.headers["Location"])
        assert (reply.status, reply.body, address.path, parse_qs(address.query)) == (
            303,
            b"",
            "/sign-in",
            {"next": [path]},
        )
    home = "/projects/billing/" if cookie == "billing-both" else "/sign-in"
    assert site.guarded.get("/", headers).headers["Location"] == home


def test_an_upload_needs_a_token_that_also_writes_and_goes_to_no_other_project(site):
    reader, writer = site.session("support-read"), site.session("support-both")
    elsewhere = multipart(("usage.csv", claude((0, "uploaded-model", 1)).encode()), project="billing")

    assert "Your token can only read" in words(site.guarded.get("/projects/support/upload", reader))
    for (body, headers), more in [(EXPORT, reader), (elsewhere, writer), (EXPORT, writer | {"Origin": "null"})]:
        assert site.guarded.post("/projects/support/upload", body, headers | more).status == 403
    stored = "SELECT project FROM imported_usage WHERE model = 'uploaded-model'"
    assert site.database.query(stored) == []
    assert site.guarded.post("/projects/support/upload", EXPORT[0], EXPORT[1] | writer).status == 200
    assert site.database.query(stored) == [{"project": "support"}]


def test_undoing_an_import_needs_a_token_that_writes_that_project(site):
    writer = site.session("support-both")
    body, headers = multipart(("usage.csv", claude((0, "undone-model", 1)).encode()))
    page = site.guarded.post("/projects/support/upload", body, headers | writer)
    form = "id=" + re.search(r'name="id" value="(\w+)"', page.text)[1]

    def undo(headers, project="support"):
        return site.guarded.post(f"/projects/{project}/undo-import", form, FORM | headers)

    reader = site.session("support-read")
    assert "usage.csv" in words(listing := site.guarded.get("/projects/support/upload", reader))
    assert "undo-import" not in listing.text
    refused = [undo({}), undo(reader), undo(writer | {"Origin": "null"}), undo(site.session("billing-both"), "billing")]
    assert [reply.status for reply in refused] == [303, 403, 403, 404]
    assert "Undid usage.csv" in words(undo(writer))
    assert site.database.query("SELECT project FROM imported_usage WHERE model = 'undone-model'") == []
    assert "undone already" in words(undo(writer))


def test_sign_in_says_why_a_token_does_not_do_and_never_repeats_it(site):
    for secret, reason in [("ww_mistyped", "not one of this server's"), ("support-write", "That is a write token")]:
        reply = site.sign_in(secret)
        assert (reply.status, reason in words(reply), secret in reply.text) == (403, True, False)
        assert "Set-Cookie" not in reply.headers
    assert site.sign_in("support-read", {"Origin": "https://other.example"}).status == 403
    assert "limit of 64 KB" in words(site.sign_in("x" * 70_000))


def test_sign_in_returns_to_the_notifications_link_but_never_to_another_site(site):
    link = "/projects/support/execution?id=a%2Fb"
    assert site.sign_in(" support-read\n", next=link).headers["Location"] == link
    for address in [
        "//other.example",
        "https://other.example/projects/support/",
        f"{link}\r\nX: y",
        "/projects/billing/",
    ]:
        assert site.sign_in("support-read", next=address).headers["Location"] == "/projects/support/"


def test_the_cookie_is_hidden_from_scripts_and_secure_behind_https(site):
    proxied = {"Origin": "https://waste.example", "Sec-Fetch-Site": "same-origin"}
    flags = set(site.sign_in("support-read", proxied).headers["Set-Cookie"].split("; "))
    assert flags >= {"HttpOnly", "SameSite=Lax", "Secure"}


def test_one_person_can_hold_several_projects_and_sees_only_those(site):
    site.store("secret", loop(1))
    site.store("other", loop(1))
    session = site.session("billing-both", site.session("support-read"))
    projects = [link for link in links(site.guarded.get("/", session)) if link.startswith("/projects/")]
    assert projects == ["/projects/billing/", "/projects/support/"]
    assert "/projects/secret/" in links(site.open.get("/"))


def test_a_token_for_all_projects_reads_each_of_them_and_changes_none(site):
    site.store("audited", loop(1))
    site.store("support", loop(1))
    session = site.session("finance")
    assert {"/projects/audited/", "/projects/support/"} <= set(links(site.guarded.get("/", session)))
    for address, back in [("", "/"), ("/?days=7", "/?days=7"), ("/projects/audited/upload",) * 2, ("/\\other", "/")]:
        assert site.sign_in("finance", next=address).headers["Location"] == back
    assert site.guarded.get("/v1/problems?project=audited", bearer("finance")).json["project"] == "audited"
    for page in "budgets", "upload", "undo-import", "problem-state":
        assert site.guarded.post(f"/projects/audited/{page}", "", FORM | session).status == 403
    for route in "calls", "traces", "logs", "litellm", "problems":
        assert site.guarded.post(f"/v1/{route}", "", bearer("finance")).status == 403
    assert site.guarded.get("/metrics", bearer("finance")).status == 403


def test_a_form_that_is_sent_after_the_session_has_ended_leads_back_to_its_page(site):
    page = "/projects/support/upload?days=7"
    browser = FORM | {"Accept": "text/html", "Referer": f"https://waste.example{page}", "Cookie": "wastewatch=ended"}
    for form in "undo-import", "budgets", "upload":
        asked = site.guarded.get(site.guarded.post(f"/projects/support/{form}", "id=a", browser).headers["Location"])
        assert "Nothing was changed, because you are no longer signed in" in words(asked)
        assert form_in(asked, "Sign in")["next"] == page


def test_opening_a_forms_address_leads_to_a_page_and_changes_nothing(site):
    session = site.session("support-both")
    for address, page in [
        ("/sign-out", "/"),
        ("/projects/support/undo-import", "/projects/support/upload"),
        ("/projects/support/problem-state", "/projects/support/"),
    ]:
        assert site.guarded.get(address, session).headers["Location"] == page
    assert site.guarded.get("/projects/support/upload", session).status == 200
    assert [site.guarded.post("/sign-out", b"", session).headers["Location"] for _ in range(2)] == ["/sign-in"] * 2
