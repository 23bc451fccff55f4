"""When a session ends, and for whom."""

from datetime import timedelta

import pytest

from tests.app.web.serving import TOKENS, serving
from tests.app.web.shared_site import words
from wastewatch.sinks.clickhouse.connection.clients import DatabaseError
from wastewatch.sinks.clickhouse.database import Database
from wastewatch.web.records import Records

PAGE = "/projects/support/upload"


class ReadOnly:
    """The same database, for a user whom ClickHouse lets change nothing."""

    def __init__(self, connection):
        self._connection = connection

    def call(self, method, *arguments):
        if method != "query":
            raise DatabaseError("Cannot execute query in readonly mode", 164)
        return self._connection.call(method, *arguments)


def another(site, database=None, tokens=None):
    """A further server, which shares only the database and the settings with the site's."""
    settings = site.guarded.settings
    return serving(settings.model_copy(update={"tokens": tokens or settings.tokens}), database or site.database)


def test_signing_out_ends_every_copy_of_the_cookie_on_every_server_and_no_other_session(site):
    copied, other = site.session("support-read"), site.session("support-read")
    dropped = site.session("support-both")
    assert "support-read" not in copied["Cookie"]
    remaining = [token for token in site.guarded.settings.tokens if token.access != "read-write"]

    with another(site, tokens=remaining) as restarted:
        assert [restarted.get(PAGE, each).status for each in (copied, dropped)] == [200, 303]
        assert restarted.post("/sign-out", b"", copied).status == 303
        assert [server.get(PAGE, copied).status for server in (restarted, site.guarded)] == [303, 303]
    assert site.guarded.get(PAGE, other).status == 200
    stored = site.database.raw("SELECT * FROM stored_web_records").decode()
    assert [secret for secret in (other["Cookie"].partition("=")[2], TOKENS[1]["sha256"]) if secret in stored] == []


def test_adding_a_token_ends_the_cookie_from_before(site):
    before = site.session("support-read")
    after = site.session("billing-both", before)
    assert [site.guarded.get(PAGE, each).status for each in (before, after)] == [303, 200]


def test_a_second_click_on_sign_in_keeps_the_tokens_from_before_and_no_other_token_gains_them(site):
    before = site.session("support-read")
    clicks = [site.session("billing-both", before) for _ in range(2)]
    assert [site.guarded.get(PAGE, each).status for each in clicks] == [200, 200]
    assert site.guarded.get("/projects/billing/upload", site.session("support-both", before)).status == 303


def test_a_server_that_may_only_read_keeps_its_own_sessions(site):
    stored = site.session("support-read")
    with another(site, Database(ReadOnly(site.database.connection))) as reader:
        own = site._replace(guarded=reader).session("support-read")
        assert [reader.get(PAGE, each).status for each in (own, stored)] == [200, 200]
        reader.post("/sign-out", b"", own)
        assert reader.get(PAGE, own).status == 303
        assert "sign out where you signed in" in words(reader.post("/sign-out", b"", stored))


@pytest.mark.parametrize("read_only", [False, True])
def test_a_record_expires_and_belongs_to_one_project(site, read_only):
    records = Records(Database(ReadOnly(site.database.connection)) if read_only else site.database)
    records.add(f"old-{read_only}", "a", timedelta(seconds=-1), "one")
    records.add(f"new-{read_only}", "b", timedelta(hours=1), "one")
    asked = [("old", "one"), ("new", "one"), ("new", "two"), ("new", "")]
    assert [records.get(f"{secret}-{read_only}", project) for secret, project in asked] == [None, "b", None, None]
