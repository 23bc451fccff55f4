"""Dollars in /metrics."""

from datetime import date

from prometheus_client.parser import text_string_to_metric_families

from tests.app.web.serving import call_line
from tests.app.web.shared_site import loop
from tests.support.processes import wait_for
from wastewatch.web import spend_monitor

DAY = 86_400


def test_a_scrape_starts_the_sums_and_projects_beyond_the_costliest_share_one_label(site, monkeypatch):
    site.store("a", loop())
    site.store("b", loop(2, start=DAY))
    site.store("c", [call_line(DAY), call_line(-30 * DAY)])
    read = spend_monitor.read_spend
    monkeypatch.setattr(spend_monitor, "read_spend", lambda *given: read(*given[:-1], date(2025, 10, 10)))
    monkeypatch.setattr(spend_monitor, "MAX_PROJECTS", 1)

    def dollars():
        families = text_string_to_metric_families(site.open.get("/metrics").text)
        samples = [sample for family in families if family.name.endswith("_dollars") for sample in family.samples]
        return {(s.name.split("_")[1], s.labels["project"], s.labels["period"]): s.value for s in samples if s.value}

    assert dollars() == {}
    wait_for(dollars)
    assert dollars() == {
        ("spent", "a", "month"): 2.08,
        ("wasted", "a", "month"): 1.56,
        ("spent", "/other", "day"): 0.5235,
        ("spent", "/other", "month"): 0.5235,
    }
