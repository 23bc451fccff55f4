"""Problems' states and budgets, changed on the pages and over HTTP."""

import json
import time
from urllib.parse import urlencode

import pytest

from tests.app.web.serving import bearer, call_line
from tests.app.web.shared_site import FORM, form_in, loop, words
from tests.support.stored import fresh_detection, writer_for

JSON = {"Content-Type": "application/json"}
STUCK = "stuck:read_file"
CHANGES = {
    "problem-state": {"problem": STUCK, "state": "not_waste"},
    "budgets": {"usd": "1", "period": "day", "block": "on"},
}


def submit(server, project, page, headers=None, **fields):
    return server.post(f"/projects/{project}/{page}", urlencode(fields), FORM | (headers or {}))


def test_the_page_keeps_each_change_with_its_note_and_claims_no_saving_for_one_incident(site):
    site.store("life", loop())
    assert submit(site.open, "life", "problem-state", problem=STUCK, state="snoozed", until="4h").status == 303
    assert "Snoozed until" in words(site.open.get("/projects/life/problems"))
    done = submit(site.open, "life", "problem-state", problem=STUCK, state="resolved", until="4h", note="<b>v2</b>")
    page = site.open.get(done.headers["Location"].partition("#")[0])
    assert "2 changes" in words(page) and "&lt;b&gt;v2" in page.text and "No saving is claimed" in words(page)
    assert submit(site.open, "life", "problem-state", problem="stuck:other", state="resolved").status == 400


@pytest.mark.parametrize("page", CHANGES)
def test_only_this_site_and_this_projects_writer_may_change_anything(site, page):
    site.store("support", loop())
    own, fields = site.session("support-both"), CHANGES[page]
    refused = [
        own | {"Origin": "http://localhost:1"},
        own | {"Sec-Fetch-Site": "same-site"},
        site.session("support-read"),
    ]
    assert [submit(site.guarded, "support", page, headers, **fields).status for headers in refused] == [403] * 3
    for stranger in {}, site.session("billing-both"):
        assert submit(site.guarded, "support", page, stranger, **fields).headers["Location"].startswith("/sign-in")
    assert site.guarded.get("/v1/problems", bearer("support-read")).json["problems"][0]["changed_at"] is None
    assert "has no budget" in words(site.guarded.get("/projects/support/budgets", own))


def test_the_api_keeps_projects_apart(site):
    def post(secret, headers=JSON, **fields):
        body = json.dumps({"problem": "stuck:pay", "state": "acknowledged"} | fields)
        return site.guarded.post("/v1/problems", body, headers | bearer(secret)).status

    site.store("billing", loop(tool="pay"))
    assert [post("support-both"), post("support-both", project="billing")] == [404, 403]
    assert [post("support-write"), post("support-read")] == [403, 403]
    assert [
        post("billing-both", FORM),
        post("billing-both", state="gone"),
        post("billing-both", note="x" * 20_000),
    ] == [415, 400, 413]
    assert post("billing-both", note="On it.") == 200
    assert site.guarded.get("/v1/problems?problem=stuck:pay", bearer("support-read")).status == 404
    (listed,) = site.guarded.get("/v1/problems", bearer("billing-both")).json["problems"]
    assert (listed["state"], listed["note"], listed["wasted_usd"]) == ("acknowledged", "On it.", 1.56)


def test_a_budget_is_set_changed_and_removed_on_its_page(site):
    def shown():
        return site.open.get("/projects/capped/budgets")

    site.store("capped", [call_line(timestamp=time.time(), tags={"customer": "<i>a"})])
    submit(site.open, "capped", "budgets", usd="$0.007", per="customer", period="month")
    assert "<i>a" in words(shown()) and "<i>a" not in shown().text and "50% $0.0035" in words(shown())
    assert 'used_ratio{budget="each customer",period="month",project="capped"} 0.5' in site.open.get("/metrics").text
    assert "no budget for that tag" in words(site.open.get("/projects/capped/budgets?tag=customer%3Db"))
    name = shown().text.partition('name="id" value="')[2][:12]
    assert submit(site.open, "elsewhere", "budgets", id=name, remove="yes").status == 400
    submit(site.open, "capped", "budgets", **form_in(shown(), "Change") | {"usd": "0.001", "block": "on"})
    assert "Blocked until" in words(shown())
    submit(site.open, "capped", "budgets", **form_in(shown(), "Remove"))
    assert "has no budget" in words(shown())


def test_not_waste_lifts_a_block_that_no_worker_remembers(site):
    def blocks():
        return site.open.get("/v1/detections?project=held&execution_id=run").json["detections"][0]["blocks"]

    writer_for(site.database).write_detections([fresh_detection(project="held", problem=STUCK, blocks=True)])
    assert blocks()
    submit(site.open, "held", "problem-state", problem=STUCK, state="not_waste")
    assert not blocks()


def test_a_row_of_the_savings_page_is_resolved_for_its_service_alone(site):
    for service in "a", "b":
        site.store("two", loop(execution_id=service, tags={"service": service}))
    done = submit(site.open, "two", "problem-state", problem=STUCK, service="a", state="resolved", fixed_at="")
    page = words(site.open.get(done.headers["Location"]))
    assert f"{STUCK} in a Resolved" in page and f"{STUCK} in b Resolved" not in page


def test_the_what_if_route_answers_for_its_tokens_project_and_names_what_is_wrong(site):
    def get(query, secret="billing-both"):
        return site.guarded.get(f"/v1/what-if?{query}", bearer(secret))

    site.store("billing", loop(tool="pay"))
    found = get("tier=batch&days=all").json
    assert (found["cost_usd"], found["saving_usd"], found["services"][0]["saving_usd"]) == (2.08, 1.04, 1.04)
    assert "did you mean 'compact_at'" in get("compact-at=200k").json["error"]
    assert [get("tier=gold").status, get("project=billing", "support-read").status] == [400, 403]
