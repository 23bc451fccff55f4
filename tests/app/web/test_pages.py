"""What the pages say, over plain HTTP."""

import html
import re
import subprocess
from pathlib import Path

import pytest
from msgspec.structs import replace

from tests.app.web.serving import call_line, multipart
from tests.app.web.shared_site import links, loop, words
from tests.support.company import cron
from tests.support.conversations import Conversation, clock, events_of
from tests.support.spend import HAIKU, OPUS, M, claude
from tests.support.stored import detection, writer_for
from wastewatch.services.scratch_database import load
from wastewatch.settings import load_settings
from wastewatch.streams.engine.registry import RULES
from wastewatch.web import bodies
from wastewatch.web.dashboard import snippets

DAY = 86_400


def example(reply, label):
    return html.unescape(re.search(rf'aria-label="{label}"><code>(.*?)</code>', reply.text, re.DOTALL)[1])


def test_an_empty_project_says_how_to_send_a_first_call_and_the_example_works(site):
    for page in ["", "problems", "executions"]:
        reply = site.guarded.get(f"/projects/support/{page}", site.session("support-read"))
        assert "Send a first call" in words(reply)

    subprocess.run(["sh", "-c", "TOKEN=support-write\n" + example(reply, "curl example")], check=True)
    assert [(event.project, event.usage.input_tokens) for event in site.guarded.published()] == [("support", 1200)]


def test_periods_count_back_from_the_newest_day_and_waste_lies_on_the_day_of_its_calls(site):
    site.store("periods", loop())
    site.store("periods", [call_line(40 * DAY, execution_id="later")])

    assert "Spend $0.0035 1 call Avoidable $0.00 Wasted $0.00" in words(site.open.get("/projects/periods/"))
    whole = words(site.open.get("/projects/periods/?days=all"))
    assert "9 Oct 2025: $2.08 spent, $1.56 wasted" in whole
    assert "18 Nov 2025: $0.0035 spent, $0.00 wasted" in whole
    assert "no usage in this period" in words(site.open.get("/projects/periods/?since=0001-01-01&until=2020-01-01"))
    assert "No rule fired in this period" in words(site.open.get("/projects/periods/problems"))
    old_link = words(site.open.get("/projects/periods/problem?signature=tool_loop:read_file"))
    assert "All stored data" in old_link
    assert "ticket-42" in old_link


def test_problems_are_ranked_by_dollars_and_a_trend_shows_that_one_has_stopped(site):
    for execution, tool, calls in [("a", "small", 6), ("b", "small", 6), ("c", "large", 20)]:
        site.store("ranked", loop(calls, tool, execution_id=execution))
    site.store("ranked", [call_line(9 * DAY)])
    reply = site.open.get("/projects/ranked/problems")

    assert re.findall(r"tool_loop:(\w+) .*? (\d) executions? First", words(reply)) == [("large", "1"), ("small", "2")]
    assert "2 detections in the first half of the time, 0 in the second" in reply.text
    assert "9 Oct 2025, 08:53" in words(reply)
    assert "New detections per 6 hours" in words(site.open.get("/projects/ranked/problem?signature=tool_loop:small"))


def test_a_long_execution_is_paged_and_shows_cache_failures_and_unpriced_calls(site):
    usage = {"prompt_tokens": 1000, "completion_tokens": 100, "prompt_tokens_details": {"cached_tokens": 600}}
    last = [
        call_line(250, response={"usage": usage}),
        call_line(251, status=429, response={"error": {"type": "rate_limit_error"}}),
        call_line(252, request={"model": "house-model"}, response={"usage": usage}),
    ]
    site.store("long", [*map(call_line, range(250)), *last])
    first = site.open.get("/projects/long/execution?id=ticket-42")
    third = site.open.get(next(link for link in links(first) if link.endswith("page=3")))

    assert re.findall(r'id="call-(\d+)"', third.text) == [str(number) for number in range(201, 254)]
    assert "a bar is the mean of 3 calls" in words(first)
    for row in ["200 1,000 600 100 $0.00275", "429 rate_limit_error unknown $0.00", "1,000 600 100 unpriced"]:
        assert row in words(third)


def test_a_detection_whose_calls_are_gone_and_whose_rule_is_unknown_still_has_its_pages(site):
    writer_for(site.database).write_detections([detection("old", "retired:x", project="expired")])
    assert "None of its calls is stored" in words(site.open.get("/projects/expired/execution?id=old"))
    page = words(site.open.get("/projects/expired/problem?signature=retired:x"))
    assert "The latest to reach warning was old ." in page and "Wasted $0.00" in page


def test_a_signal_that_fired_says_what_drove_it(site):
    site.open.post("/projects/signals/upload", *multipart(("usage.csv", claude((0, OPUS, M, M)).encode())))
    page = words(site.open.get("/projects/signals/problem?signature=premium_concentration"))
    assert f"What drove it Models , by saving: {OPUS}" in page


@pytest.mark.parametrize("rule", RULES)
@pytest.mark.thorough
def test_the_settings_on_a_problems_page_load_and_mute_only_that_project(site, rule):
    assert "What to check" in words(site.open.get(f"/projects/any/problem?signature={rule}"))
    project, signature = 'a "b".c', f'{rule}:"\\\n\x7f'
    Path("wastewatch.toml").write_text('[rules]\nmute_signatures = ["zombie:old"]')
    before = load_settings()
    with Path("wastewatch.toml").open("a") as file:
        file.write(f"\n{snippets.mute(before, project, signature)}\n{snippets.rule_thresholds(before, project, rule)}")
    after = load_settings()

    assert list(after.rules_for(project).mute_signatures) == ["zombie:old", signature]
    assert getattr(after.rules_for(project), rule).model_dump() == getattr(before.rules, rule).model_dump()
    assert after.rules_for("other") == before.rules_for("other")


def test_a_wrong_address_gets_a_page_that_says_why(site):
    site.store("wrong", loop(1))
    for path, status, reason in [
        ("wrong/?days=2", 400, "Days must be one of"),
        ("wrong/?since=yesterday", 400, "must be dates"),
        ("wrong/?since=2026-02-01&until=2026-01-01", 400, "ends before it begins"),
        ("wrong/executions?page=0", 400, "a number from 1"),
        ("wrong/executions?page=2", 404, "that many pages"),
        ("wrong/executions?order=1;", 400, "Order must be one of"),
        ("wrong/execution", 400, "needs ?id="),
        ("wrong/execution?id=%ff%00'%5C", 404, "No execution with that id"),
        ("wrong/problem?signature=%ff%00'%5C", 404, "No problem has that signature"),
        ("wrong/other", 404, "nothing at this address"),
        ("a%2Fb/", 400, "no slash"),
        ("x" * 101, 400, "1 to 100 characters"),
    ]:
        reply = site.open.get(f"/projects/{path}")
        assert (reply.status, reason in words(reply)) == (status, True), path


def test_an_error_page_keeps_the_navigation_and_offers_the_way_on(site):
    site.store("lost", loop(1))
    reply = site.open.get("/projects/lost/problems?since=2026-02-01&until=2026-01-01&tag=a%3Db")
    assert set(links(reply)) >= {
        "/projects/lost/executions?tag=a%3Db",
        "/projects/lost/problems?tag=a%3Db",
        "/projects/lost/problems?tag=a%3Db&since=2026-01-01&until=2026-02-01",
    }
    assert "/projects/lost/?days=7" in links(site.open.get("/projects/lost/?days=7&tag=team"))
    assert "/projects/lost/" in links(site.open.get("/projects/a%2Fb/"))
    for path in ["a%2Fb/", "lost/other"]:
        offered = links(site.guarded.get(f"/projects/{path}", site.session("support-read")))
        assert [link for link in offered if "lost" in link] == []


def test_a_search_finds_an_execution_outside_the_period(site):
    site.store("searched", [call_line(0, execution_id="run-old"), call_line(40 * DAY, execution_id="run-new")])
    assert "run-old" not in words(site.open.get("/projects/searched/executions"))
    assert "run-old" in words(site.open.get("/projects/searched/executions?search=run&days=1"))


def test_a_file_with_only_a_header_is_not_called_imported(site):
    page = words(site.open.post("/projects/header/upload", *multipart(("usage.csv", claude().encode()))))
    assert "Nothing to import in usage.csv" in page
    assert "Imported" not in page


def test_an_upload_that_cannot_be_taken_says_why_and_stores_nothing(site, monkeypatch):
    good = ("good.csv", claude((0, OPUS, M)).encode())
    _, headers = multipart()
    for request, status, reason in [
        (multipart(("<b>.csv", b"name,age\nx,1\n")), 400, "Nothing was imported from <b>.csv"),
        (multipart(("bad.csv", claude((0, OPUS, M), (1, OPUS, "many")).encode())), 400, "many"),
        (multipart(), 400, "from 1 to 50 files"),
        (multipart(*[good] * 51), 400, "from 1 to 50 files"),
        (multipart(*[good] * 1001), 413, "too many fields"),
        ((b"--part\r\nbroken", headers), 400, "cannot be read"),
        ((None, headers | {"Content-Length": str(2**40)}), 413, "limit of 32 MB"),
        ((iter([multipart(("big.csv", bytes(33 * 2**20)))[0]]), headers), 413, "limit of 32 MB"),
    ]:
        reply = site.open.post("/projects/refused/upload", *request)
        assert (reply.status, reason in words(reply)) == (status, True), words(reply)

    monkeypatch.setattr(bodies, "FORM_SECONDS", 0.05)
    assert site.open.post("/projects/refused/upload", b"--", headers | {"Content-Length": "99"}).status == 408
    monkeypatch.setattr(bodies, "FORM_SECONDS", 60)
    monkeypatch.setattr(bodies, "MAX_HELD_BYTES", 10)
    assert site.open.post("/projects/refused/upload", *multipart(good)).headers["Retry-After"] == "2"
    assert "Nothing here yet" in words(site.open.get("/projects/refused/"))


def test_what_is_unknown_is_never_shown_as_no_dollars(site):
    site.store("unpriced", loop(model="acme-9"))
    body, headers = multipart(("usage.csv", claude((0, HAIKU, M)).encode()))
    site.open.post("/projects/exported/upload", body, headers)

    for page in ["", "problems", "problem?signature=tool_loop:read_file", "executions", "execution?id=ticket-42"]:
        text = words(site.open.get(f"/projects/unpriced/{page}"))
        assert "unknown" in text.lower(), page
        assert re.findall(r".{0,60}\$0\.00", text) == [], page
    projects = words(site.open.get("/"))
    assert "exported $1.00 unknown" in projects
    assert "unpriced unknown unknown" in projects


def test_an_unpriced_loop_leaves_the_waste_of_other_days_known(site):
    site.store("mixed", loop(model="acme-9"))
    site.store("mixed", loop(calls=1, start=3 * 86_400, execution_id="healthy"))
    assert "$0.26 spent, $0.00 wasted" in site.open.get("/projects/mixed/").text


def test_the_overview_sets_live_calls_against_the_export(site):
    site.store("billed", loop())
    export = "timestamp,model,n_context_tokens_total,n_generated_tokens_total\n2025-10-09,gpt-4o,1200000,8000\n"
    site.open.post("/projects/billed/upload", *multipart(("usage.csv", export.encode())))
    assert "Billed Difference Counted 9 Oct 2025 $2.08 $3.08 +$1.00" in words(site.open.get("/projects/billed/"))


def test_the_overview_opens_with_what_to_fix_and_each_line_leads_to_its_evidence(site):
    talk = Conversation("talk", service="<b>chat</b>").turns(4, hit=False, system=clock)
    digests = [replace(event, project="savings") for event in cron(9)]
    load(site.database, [*events_of(talk, project="savings"), *digests], load_settings())
    overview = site.open.get("/projects/savings/")
    text = words(overview)

    order = ["What to fix first", "repeated_request in digest", "Spend and waste"]
    assert [text.index(part) for part in order] == sorted(text.index(part) for part in order)
    savings = site.open.get("/projects/savings/savings")
    assert "A clock in the system prompt defeats the cache cache_miss:system in <b>chat</b>" in words(savings)
    assert "<b>chat" not in overview.text + savings.text
    assert any("problem=repeated_request%3Adigest" in link for link in links(overview))
    signal = site.open.get("/projects/savings/problem?signature=repeated_request:digest")
    assert "$2.00 spent on repeats" in words(signal)
    assert example(signal, "Setting that mutes it").endswith('problem = "repeated_request:digest"')
    timeline = words(site.open.get("/projects/savings/execution?id=talk"))
    amounts = re.findall(r"Cache miss \(system\): \$([\d.]+)", timeline)
    assert amounts == [f"{tokens * 3.45e-6:.4f}" for tokens in talk.missed[1:]]
