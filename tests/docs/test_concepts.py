"""The figures on the page of concepts are those that the engine gives."""

import re
from pathlib import Path

from tests.app.web.shared_site import loop
from wastewatch.schemas.money import dollars
from wastewatch.services.scanner import scan
from wastewatch.settings import Settings
from wastewatch.sources.files.call_log import read_record

PAGE = Path(__file__).parents[2] / "docs" / "concepts.md"


def test_the_loop_goes_as_the_page_says():
    rows = re.findall(r"^\| (\d+) \| (\S+) \| `?(\w*)`? ?\| (\S*) ?\|", PAGE.read_text(), re.M)
    assert len(rows) == 4
    for calls, *said in rows:
        result = scan([read_record(line, Settings()) for line in loop(int(calls))], Settings())
        found = [[each.severity, dollars(each.wasted_usd)] for each in result.detections if each.rule == "tool_loop"]
        assert [dollars(result.total("cost_usd")), *(found[0] if found else ["", ""])] == said
