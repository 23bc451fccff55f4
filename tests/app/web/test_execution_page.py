"""What on-call learns from one execution's page."""

import html
import re
from decimal import Decimal
from pathlib import Path

from tests.app.web.shared_site import links, loop, words
from tests.streams.conversations import Talk
from tests.support.stored import NOON, call, detection, writer_for
from wastewatch.schemas.detection import Claim
from wastewatch.schemas.event import EventKey, ToolDefinitions
from wastewatch.services.scratch_database import load
from wastewatch.settings import Settings, load_settings
from wastewatch.sources.files.call_log import read_record


def shown(site, project, lines, settings):
    """The page of an execution that was read and judged with those settings."""
    load(site.database, [read_record(line, settings, project) for line in lines], settings)
    return site.open.get(f"/projects/{project}/execution?id=ticket-42")


def test_it_leads_with_the_problem_and_the_setting_that_it_offers_shows_the_arguments_and_result(site):
    Path("wastewatch.toml").write_text('[projects.pasted.rules]\nblock = ["loops"]\n')
    before = shown(site, "pasted", loop(), load_settings())
    assert "Warning stuck:read_file $1.56 wasted over 2 detections" in words(before)
    assert "/projects/pasted/problem?problem=stuck%3Aread_file" in links(before)
    assert "arguments and result are hidden" in words(before)
    assert "No such file" not in before.text

    setting = re.search(r'aria-label="Setting that keeps excerpts"><code>(.*?)</code>', before.text, re.DOTALL)[1]
    with Path("wastewatch.toml").open("a") as file:
        file.write(html.unescape(setting))
    settings = load_settings()
    assert not settings.rules_for("other").excerpts.keep
    load(site.database, [read_record(line, settings, "pasted") for line in loop(execution_id="next")], settings)
    after = words(site.open.get("/projects/pasted/execution?id=next"))
    assert "read_file was called with a: 1 and returned No such file" in after
    assert "hidden" not in after


def test_it_says_when_the_sender_keeps_the_text_to_itself(site):
    page = words(shown(site, "hashed", loop(), Settings(capture="hashes")))
    assert 'its events carry no text: their sender has capture = "hashes"' in page


def test_raw_arguments_are_shown_and_users_text_stays_text(site):
    run = Talk(capture="excerpts", tool_loop={"include_raw_args": True})
    found = run.times(6, lambda run, _: run.use("read_file", {"path": "<b>é</b>"}, "No")).detections
    odd = detection(found[0].execution_id, "newer", "0", problem="stuck:read_file", evidence={"excerpts": 3})
    for each in (*found, odd):
        each.project, each.execution_id = "raw", "run"
    writer_for(site.database).write_detections([*found, odd])
    reply = site.open.get("/projects/raw/execution?id=run")
    assert "read_file was called with path: <b>é</b> The tool's result is hidden" in words(reply)
    assert "<b>é" not in reply.text


def test_a_late_warning_begins_at_its_first_call_and_the_rows_add_up_on_any_screen(site):
    """Calls of $0.0035 waste $0.000833 each from the 120th on, which is a warning 601 calls later."""
    tools = ToolDefinitions(count=45, bytes=4001)
    events = [call(str(n), project="late", timestamp=NOON.timestamp() + n) for n in range(1, 751)]
    for event in events[119:]:
        event.tools = tools
    load(site.database, events, Settings())
    page = words(site.open.get("/projects/late/execution?id=run&page=2"))

    assert "The waste begins at call 120 ." in page
    # A phone has the amount under the cost, and a wide screen in a column of its own.
    rows = re.findall(r"\$0\.0035 \$([\d.]+) wasted tool_definition_bloat \$([\d.]+)", page)
    assert rows == [("0.000833", "0.000833")] * 81
    assert round(sum(Decimal(usd) for usd, _ in rows), 4) == Decimal("0.0675")
    assert (
        "This page $0.35 $0.0675 wasted $0.0675 Other pages $2.28 $0.46 wasted $0.46 Total $2.62 $0.53 wasted" in page
    )


def test_the_costliest_problem_leads_though_another_has_the_costliest_detection_and_an_earlier_call(site):
    def warning(signature, call_id, usd, problem=""):
        return detection("run", signature, usd, project="two", problem=problem, claims=[Claim(call_id, Decimal(usd))])

    writer = writer_for(site.database)
    writer.write_events([call(str(n), project="two", timestamp=NOON.timestamp() + n) for n in (1, 2, 3)])
    stuck = [warning("zombie", "2", "0.002", "stuck:fetch"), warning("loops:fetch", "3", "0.002", "stuck:fetch")]
    writer.write_detections([warning("cost_limit", "1", "0.003"), *stuck])
    page = words(site.open.get("/projects/two/execution?id=run"))
    assert re.search(r"Warning stuck:fetch \$0\.0040 wasted over 2 detections .*? begins at call 2 \.", page)


def test_the_link_to_an_execution_whose_calls_have_moved_shows_where_they_count(site):
    first = call(project="moved", execution_id="trace")
    revised = call(project="moved", execution_id="ticket-42", supersedes=[EventKey("trace", first.id)])
    writer_for(site.database).write_events([first, revised])
    page = site.open.get("/projects/moved/execution?id=trace")
    assert (page.status, "ticket-42" in words(page)) == (200, True)
