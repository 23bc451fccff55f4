"""The dashboard in headless Chromium."""

import os
import shutil
from contextlib import closing
from datetime import UTC, datetime, timedelta
from urllib.parse import urlsplit

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.app.web.serving import call_line
from tests.app.web.shared_site import loop
from tests.support.company import cron, outage
from tests.support.processes import wait_for
from tests.support.receiver import Receiver
from tests.support.simulated_agent import Setup, events, tasks
from tests.support.spend import HAIKU, Account, M, claude
from tests.support.stored import running, writer_for
from wastewatch.analysis.problems.lifecycle import Lifecycle
from wastewatch.analysis.refresh.live_signals import LiveSignals
from wastewatch.analysis.signals.publisher import send_detections
from wastewatch.analysis.totals import read_detections
from wastewatch.runtime.kafka.admin import ensure_topics
from wastewatch.runtime.kafka.offsets import GroupOffsets
from wastewatch.settings import load_settings
from wastewatch.sinks.notify.service import run_notifier
from wastewatch.web.dashboard.page_context import project_url

MARKUP = '<img src=x onerror=alert(1)><b id="injected">{{7*7}}\'\\&amp;'


@pytest.fixture(scope="module")
def browser():
    if not (path := shutil.which("chromium") or shutil.which("chromium-browser")):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("the dashboard's tests need chromium on the PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path)


@pytest.fixture
def page(browser):
    """Fails the test if a page loads anything from another host, or breaks its content security policy."""
    with browser.new_context() as context:
        page, hosts, messages = context.new_page(), set(), []
        page.set_default_timeout(90_000)
        page.on("request", lambda request: hosts.add(urlsplit(request.url).hostname))
        page.on("console", lambda message: messages.append(message.text))
        yield page
    assert hosts == {"127.0.0.1"}
    assert [text for text in messages if "Content Security Policy" in text] == []


def follow(page, role, name):
    with page.expect_navigation():
        page.get_by_role(role, name=name, exact=True).first.click()


def drained(settings):
    with closing(GroupOffsets(settings, "notify")) as offsets:
        return offsets.lag(settings.topics.detections) == 0


def stat(page, name):
    return page.locator(".stats > div", has=page.get_by_text(name, exact=True)).locator("dd").first.inner_text()


def test_on_call_signs_in_and_goes_from_the_overview_to_the_wasted_calls(site, page):
    notes = {found.id: found.note for found in site.store("support", loop(tags={"team": "cx"}))}
    page.goto(site.guarded.url)
    page.get_by_label("Token").fill("support-write")
    follow(page, "button", "Sign in")
    page.reload()
    expect(page.get_by_role("alert")).to_contain_text("That is a write token")
    page.get_by_label("Token").fill("support-read")
    follow(page, "button", "Sign in")
    assert (stat(page, "Spend"), stat(page, "Wasted")) == ("$2.08", "$1.56")

    follow(page, "link", "ticket-42")
    expect(page.get_by_role("heading", level=1)).to_have_text("Execution ticket-42")
    expect(page.get_by_label("Tags")).to_have_text("team=cx")
    assert page.locator("tr.wasted > th").all_inner_texts() == ["2", "3", "4", "5", "6", "7"]
    assert len(notes) > 1
    assert [page.text_content("main").count(note) for note in notes.values()] == [1] * len(notes)
    page.get_by_role("link", name="call 2", exact=True).click()
    expect(page.locator("tr:target")).to_contain_text("read_file")

    follow(page, "link", "Mute or tune")
    expect(page.get_by_label("Setting that mutes it")).to_contain_text('project = "support"')
    follow(page, "button", "Sign out")
    page.goto(site.guarded.url + "/projects/support/")
    expect(page.get_by_role("heading", level=1)).to_have_text("Sign in to support")


def test_on_call_follows_an_outage_from_its_first_message_to_its_end(site, page, kafka):
    account, now = Account(site.database, "outage"), datetime.now(UTC).replace(microsecond=0)
    began, hit = now.timestamp() - 100, {"billing": 3, "checkout": 4, "digest": 5, "mail": 6, "search": 30}
    calls = [call for name, n in hit.items() for call in outage(n, began, name, calls=6, request_hash="again")]
    account.judge(*outage(90, began - 7200, "older"), *calls)
    storms = [found for found in read_detections(site.database) if found.project == "outage"]
    assert len({found.execution_id for found in storms if found.severity == "warning"}) == sum(hit.values())

    def states():
        """Of the outage and its storms."""
        return {each["state"] for each in site.open.get("/v1/problems?project=outage").json["problems"]}

    with Receiver() as receiver, closing(Lifecycle(kafka, site.database)) as lifecycle:
        route = {"url": receiver.url, "send_resolved": True}
        settings = load_settings(routes=[route], dashboard_url=site.open.url, notify_gather_seconds=0)

        def rounds(minutes):
            at = now + timedelta(minutes=minutes)
            signals = [found for found in LiveSignals(settings, site.database).round(at) if found.project == "outage"]
            writer_for(site.database).write_detections(signals)
            lifecycle.round(at)

        ensure_topics(settings)
        rounds(0)
        send_detections(settings, storms)
        with running(run_notifier, settings):
            (first,) = wait_for(lambda: receiver.accepted)
            assert "of search (180), mail (36), digest (30) and 2 more" in first["text"]
            page.goto(first["url"])
            rows = [row.split()[:2] for row in page.locator("#outage tbody tr").all_inner_texts()]
            assert rows == [[name, str(6 * n)] for name, n in reversed(hit.items())]
            follow(page, "button", "Acknowledge")
            expect(page.locator("#state h2")).to_contain_text("Acknowledged")
            assert states() == {"acknowledged"}

            account.judge(*outage(1, began + 97, "search", calls=1))
            rounds(2)
            wait_for(lambda: drained(settings), what="the notifier")
            rounds(20)
            wait_for(lambda: receiver.accepted[1:])
    assert [body["title"] for body in receiver.accepted] == [
        "Warning: provider_errors:openai in outage",
        "Resolved: provider_errors:openai in outage, after 97 seconds",
    ]
    account.judge(*outage(99, began + 3600, "newer"))
    account.sums()
    page.goto(site.open.url + project_url("outage", "execution", id=storms[-1].execution_id))
    follow(page, "link", "This was part of an outage.")
    assert page.url.endswith(receiver.accepted[1]["url"].rpartition("&")[2])
    page.goto(receiver.accepted[1]["url"])
    expect(page.locator("#outage h2")).to_contain_text("97 seconds")
    expect(page.locator("#state h2")).to_contain_text("Resolved")
    expect(page.get_by_role("main")).to_contain_text("This outage is over")
    assert states() == {"resolved"}


def test_a_manager_goes_from_a_short_overview_to_a_what_if_and_to_why_an_execution_was_dear(site, page):
    Account(site.database, "agents").judge(*events(tasks(1), Setup()), *cron(20), *outage(30))
    page.set_viewport_size({"width": 1280, "height": 800})
    page.goto(site.open.url + "/projects/agents/")
    assert page.evaluate("document.documentElement.scrollHeight") <= 2 * 800
    follow(page, "link", "All savings and trade-offs")
    offer = page.locator("#trade-offs li", has_text="Compact the context")
    expect(offer).to_contain_text("compact_20260112")
    so_far = offer.locator(".quiet").inner_text().partition(" so far")[0]

    page.get_by_label("Cap tool results").fill("")
    follow(page, "button", "Replay")
    expect(page.get_by_role("heading", level=2).first).to_contain_text(f"{so_far} less")
    assert page.get_by_role("img", name="Cost at each limit").locator("rect.spared").count() > 2

    page.goto(site.open.url + "/projects/agents/execution?id=task-2")
    expect(page.locator("#why")).to_contain_text("Its context grew from 20,000 to")
    expect(page.locator("#why")).to_contain_text("What would have saved most: Compact the context at")
    assert "Fine" not in page.inner_text("main") and page.locator(".chart").count() == 1


def test_an_uploaded_export_shows_on_the_overview_and_counts_once(site, page, tmp_path):
    export = tmp_path / "november.csv"
    export.write_text(claude((0, HAIKU, 2 * M, M), (1, HAIKU, M), (1, "house-model", 5000)))
    page.goto(site.open.url + "/projects/finance/")
    follow(page, "link", "Upload an export")
    for outcome in ["3 new", "3 already stored"]:
        page.get_by_label("Export files").set_input_files(export)
        follow(page, "button", "Import")
        expect(page.get_by_role("status")).to_contain_text(outcome)

    follow(page, "link", "See these days on the overview")
    assert (stat(page, "Spend"), stat(page, "Wasted")) == ("$8.00", "Unknown")
    expect(page.locator("section", has_text="Unpriced usage")).to_contain_text("house-model")
    page.go_back()
    expect(page.get_by_role("status")).to_contain_text("3 already stored")


def test_the_navigation_stays_on_a_phone_with_large_text(site, page):
    page.set_viewport_size({"width": 320, "height": 640})
    page.goto(site.open.url + "/projects/large/upload")
    page.evaluate("document.body.style.fontSize = '28px'")
    links = page.get_by_role("navigation", name="Project").get_by_role("link").all()
    boxes = [link.bounding_box() for link in links]
    assert max(box["x"] + box["width"] for box in boxes) <= 320
    assert len({box["y"] for box in boxes}) > 1


def test_markup_in_names_and_tags_stays_text_and_long_ones_fit_a_phone(site, page):
    project, execution = f"{MARKUP}%2F?#", f"</title>{MARKUP}{'x' * 300}"
    common = {"execution_id": execution, "tags": {MARKUP: MARKUP}}
    marks = [
        {"execution_id": execution, "timestamp": 1_760_000_030, "checkpoint": {"name": MARKUP, "state": 1}},
        call_line(40, request={"model": MARKUP}, response={"usage": {"prompt_tokens": 5}}, **common),
        {"execution_id": execution, "timestamp": 1_760_000_050, "end": MARKUP},
    ]
    site.store(project, [*loop(tool=MARKUP, **common), *marks])
    page.set_viewport_size({"width": 360, "height": 740})

    def check(*shown):
        assert page.locator("#injected, main img, script").count() == 0
        assert [text for text in shown if text not in page.inner_text("main")] == []
        assert page.evaluate("document.documentElement.scrollWidth") == 360

    page.goto(site.open.url + project_url(project))
    check(execution, f"tool_loop:{MARKUP}")
    page.get_by_text("Spend by tag and by model").click()
    follow(page, "link", MARKUP)
    check(f"Only calls with {MARKUP}={MARKUP}", "$2.08")
    follow(page, "link", "Savings")
    check(execution, f"An agent gets stuck on {MARKUP}")
    page.get_by_label("Another model").fill(f"gpt-4o={MARKUP}")
    follow(page, "button", "Replay")
    check(f"Use {MARKUP} in place of gpt-4o")
    follow(page, "link", "Problems")
    check(f"tool_loop:{MARKUP}")
    follow(page, "link", f"stuck:{MARKUP}")
    check(execution)
    follow(page, "link", "Executions")
    page.get_by_role("searchbox").fill(MARKUP)
    follow(page, "button", "Search")
    check(execution)
    follow(page, "link", execution)
    check(f"{MARKUP}={MARKUP}", f"Checkpoint: {MARKUP}", f"End: {MARKUP}")
    assert page.locator("#call-1 code").inner_text() == MARKUP
    assert page.title() == f"{execution} · {project} · wastewatch"


def test_a_page_on_another_port_can_link_to_the_dashboard_but_not_post_to_it(site, page):
    target = site.open.url + "/projects/visited/upload"
    other = site.guarded.url + "/other"
    form = f'<form method=post enctype=multipart/form-data action="{target}"><button>Post</button></form>'
    page.route(other, lambda route: route.fulfill(content_type="text/html", body=f'{form}<a href="{target}">Link</a>'))

    page.goto(other)
    follow(page, "button", "Post")
    expect(page.get_by_role("main")).to_contain_text("Requests from a page on another origin are refused")
    page.goto(other)
    follow(page, "link", "Link")
    expect(page.get_by_role("heading", level=1)).to_have_text("Upload a usage export")
