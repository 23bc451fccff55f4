"""Users' text on pages and in addresses."""

import html
import re

from msgspec.structs import replace

from tests.app.web.serving import call_line
from tests.app.web.shared_site import links, loop, words
from tests.support.stored import writer_for
from wastewatch.schemas.project_paths import path_segment, project_in
from wastewatch.schemas.visible import visible_lines
from wastewatch.sources.files.call_log import read_record

HOSTILE = "a\x1b\u202e\u2028\u200f"


def test_no_control_character_reaches_a_page_and_its_links_and_forms_still_name_the_same(site):
    site.store("odd", loop(tool=HOSTILE, tags={"team": f" {HOSTILE}\x85"}))
    site.store("odd", [call_line(execution_id="other", tags={"team": "cx"})])
    overview = site.open.get("/projects/odd/")
    team = site.open.get(next(link for link in links(overview) if "tag=team%3D%22" in link))
    problem = site.open.get(next(link for link in links(team) if "problem?" in link and "%1B" in link))
    assert r"a\x1b\u202e\u2028\x85" in words(overview)
    assert "Spend $2.08 8 calls" in words(team)
    assert all(reply.text == visible_lines(reply.text) for reply in (overview, team, problem))
    field = re.search(r'name="problem" value="([^"]*)"', problem.text)[1]
    # Python's own reader drops the reference of a control character, which a browser keeps.
    assert html.unescape(field.replace("&#27;", "\x1b")) == f"stuck:{HOSTILE}"
    assert "Spend $0.0035 1 call" in words(site.open.get("/projects/odd/?tag=+team+%3D+cx+"))


def test_every_stored_project_has_a_segment_that_a_browser_leaves_alone():
    names = [".", "..", "~..", "~", "..."]
    assert list(map(path_segment, names)) == ["~.", "~..", "~~..", "~", "..."]
    assert [project_in(path_segment(name)) for name in names] == names


def test_a_stored_project_named_with_dots_can_be_read_and_takes_no_new_calls(site):
    event = replace(read_record(call_line(), site.open.settings, None), project="..")
    writer_for(site.database).write_events([event])
    assert "/projects/~../" in links(site.open.get("/"))
    assert "Project .." in (text := words(site.open.get("/projects/~../")))
    assert "Spend $0.0035 1 call" in text
    assert site.open.get("/v1/report?project=..").json["cost_usd"] == 0.0035
    assert "a project's name" in site.open.post_lines([call_line(project="..")]).text
