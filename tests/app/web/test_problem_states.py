"""A problem reads the same everywhere, and a second click or a stale tab changes nothing."""

import html
import re
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta
from urllib.parse import urlencode

import pytest

from tests.app.web.serving import bearer, serving
from tests.app.web.shared_site import FORM, loop, words
from tests.support.company import stuck
from tests.support.conversations import DAY
from tests.support.spend import Account
from wastewatch.analysis.problems.store import following, read_history, store_changes
from wastewatch.analysis.savings.resolves import read_service_decisions
from wastewatch.services.problem_actions import Decision, change_problem
from wastewatch.streams.engine.settings import Mute

STUCK = "stuck:read_file"


def form_on(site, project, page=f"problem?problem={STUCK}"):
    """A function that presses a button of the page as it is now."""
    text = site.open.get(f"/projects/{project}/{page}").text
    form = re.search(r'action="[^"]*problem-state.*?</form>', text, re.DOTALL)[0]
    hidden = {name: html.unescape(value) for name, value in re.findall(r'hidden" name="(\w+)" value="([^"]*)"', form)}
    return lambda **fields: site.open.post(f"/projects/{project}/problem-state", urlencode(hidden | fields), FORM)


def states(site, project):
    return [change.state for change in read_history(site.database, project, STUCK)]


def after(site, reply):
    assert reply.status == 303
    return words(site.open.get(reply.headers["Location"].partition("#")[0]))


@pytest.mark.parametrize("state", ["snoozed", "resolved"])
def test_a_second_click_is_no_second_change(site, state):
    site.store(state, loop())
    press = form_on(site, state)
    with ThreadPoolExecutor(2) as threads:
        replies = list(threads.map(lambda _: press(state=state, until="4h"), range(2)))
    assert "Nothing was changed" not in after(site, replies[0]) + after(site, replies[1])
    assert states(site, state) == [state]
    assert len(read_service_decisions(site.database, state, STUCK)) == (state == "resolved")


def test_a_stale_tab_changes_nothing_and_keeps_its_note(site):
    site.store("stale", loop())
    old = form_on(site, "stale")
    form_on(site, "stale")(state="resolved")
    reply = old(state="acknowledged", note="Looking & <b>")
    assert "Resolved" in after(site, reply) and "Nothing was changed" in after(site, reply)
    assert 'value="Looking &amp; &lt;b&gt;"' in site.open.get(reply.headers["Location"].partition("#")[0]).text

    (status,), now = read_history(site.database, "stale", STUCK), datetime.now(UTC)
    store_changes(site.database, [following(status.key, status, "regressed", now, now)])
    assert "Nothing was changed" in after(site, old(state="resolved"))
    assert states(site, "stale") == ["regressed", "resolved"]


def test_a_services_row_is_resolved_once_and_its_page_says_so(site):
    Account(site.database, "two").judge(*stuck("a", time.time() - 900, "a"), *stuck("b", time.time() - 900, "b"))
    press = form_on(site, "two", "savings")
    assert [press(state="resolved").status for _ in range(2)] == [303, 303]
    page = after(site, press(state="open"))
    assert "Nothing was changed" in page and re.search("Resolved for [ab] ,", page)
    assert len(read_service_decisions(site.database, "two", STUCK)) == 1


def test_a_change_records_who_made_it(site):
    site.store("billing", loop())
    body, headers = f'{{"problem": "{STUCK}", "state": "acknowledged"}}', {"Content-Type": "application/json"}
    actor = site.guarded.post("/v1/problems", body, headers | bearer("billing-both")).json["actor"]
    page = site.guarded.get(f"/projects/billing/problem?problem={STUCK}", site.session("billing-both"))
    assert actor and f"by {actor}" in words(page)


def test_a_problem_that_the_settings_mute_says_so(site):
    site.store("muted", loop())
    settings = site.open.settings.model_copy(update={"mutes": [Mute(problem="stuck:*")]})
    with serving(settings, site.database) as server:
        page = words(server.get(f"/projects/muted/problem?problem={STUCK}"))
        assert "Muted The settings mute it" in page and "On-call hears" not in page
        assert f"{STUCK} Muted" in words(server.get("/projects/muted/problems"))
        assert server.get("/v1/problems?project=muted").json["problems"][0]["state"] == "muted"


def test_a_job_that_came_back_after_its_fix_reads_regressed_everywhere_also_between_its_runs(site):
    account, now = Account(site.database, "nightly"), datetime.now(UTC)
    account.judge(*(event for n in range(4) for event in stuck(f"night-{n}", now.timestamp() + (n - 3.5) * DAY)))
    fix = change_problem(site.database, account.settings, "nightly", Decision(STUCK, "resolved"))
    account.judge(*stuck("back", now.timestamp() + 60))
    later = now + timedelta(minutes=5)
    back = following(fix.key, fix, "regressed", later, later)
    store_changes(site.database, [back, following(fix.key, back, "resolved", later, later)])
    for page in "savings", "problems", f"problem?problem={STUCK}":
        text = site.open.get(f"/projects/nightly/{page}").text
        assert re.search(r'class="badge \w*">(Regressed|Resolved|Open)', text)[1] == "Regressed"
    assert site.open.get("/v1/problems?project=nightly").json["problems"][0]["state"] == "regressed"
