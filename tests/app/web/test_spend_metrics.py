"""Dollars in /metrics."""

import threading
from collections import Counter
from datetime import date

import pytest
from prometheus_client.parser import text_string_to_metric_families

from tests.app.web.serving import call_line
from tests.app.web.shared_site import loop
from tests.support.processes import wait_for
from wastewatch.analysis.refresh.rounds import fresh_sums
from wastewatch.analysis.report import gauges
from wastewatch.analysis.report.report import build_report
from wastewatch.analysis.tag import Tag
from wastewatch.sinks.clickhouse.period import Period
from wastewatch.streams.engine.settings import Mute
from wastewatch.web import spend_monitor

DAY = 86_400
TODAY = date(2025, 10, 10)
ODD = 'a"b\\\n}\u202e'


def test_a_scrape_starts_the_sums_and_what_is_beyond_the_costliest_shares_one_label(site, monkeypatch):
    site.store("a", loop(tags={"team": ODD, "service": "desk"}))
    site.store("a", loop(2, execution_id="b", tags={"team": "cx"}, start=DAY, model="gpt-4o-2024-08-06"))
    site.store("a", [call_line(DAY, execution_id="c", tags={"service": "mail"})])
    site.store("b", loop(2, start=DAY, tags={"team": "cx"}))
    site.store("c", [call_line(DAY), call_line(-30 * DAY)])
    monkeypatch.setattr(spend_monitor, "utc_today", lambda: TODAY)
    monkeypatch.setattr(gauges, "MAX_PROJECTS", 1)
    monkeypatch.setattr(gauges, "MAX_VALUES", 1)

    def dollars():
        families = text_string_to_metric_families(site.open.get("/metrics").text)
        samples = [sample for family in families if family.name.endswith("_dollars") for sample in family.samples]
        found = {
            (s.name[11:-8], *(value for _, value in sorted(s.labels.items(), key=order))): s.value for s in samples
        }
        assert len(found) == len(samples)
        return {key: value for key, value in found.items() if value}

    def order(label):
        return label[0] != "period", label[0] != "project"

    assert dollars() == {}
    wait_for(lambda: {"spent", "avoidable"} <= {name for name, *_ in dollars()})
    found, odd = dollars(), r'a"b\\n}\u202e'
    assert {key: usd for key, usd in found.items() if len(key) == 3 and key[0] != "avoidable"} == {
        ("spent", "month", "a"): 2.6035,
        ("spent", "day", "a"): 0.5235,
        ("wasted", "month", "a"): 1.56,
        ("spent", "day", "/other"): 0.5235,
        ("spent", "month", "/other"): 0.5235,
    }
    assert {(key[0], *key[2:]): usd for key, usd in found.items() if key[1] == "month" and "_spent" in key[0]} == {
        ("team_spent", "a", odd): 2.08,
        ("team_spent", "a", "/other"): 0.52,
        ("team_spent", "a", "/untagged"): 0.0035,
        ("team_spent", "/other", "/other"): 0.52,
        ("team_spent", "/other", "/untagged"): 0.0035,
        ("service_spent", "a", "desk"): 2.08,
        ("service_spent", "a", "/other"): 0.0035,
        ("service_spent", "a", "/untagged"): 0.52,
        ("service_spent", "/other", "/untagged"): 0.5235,
        ("model_spent", "a", "gpt-4o"): 2.6035,
        ("model_spent", "/other", "/other"): 0.5235,
    }
    assert found["team_wasted", "month", "a", odd] == 1.56 <= found["model_avoidable", "month", "a", "gpt-4o"]
    for by in gauges.DIMENSIONS:
        added = Counter()
        for (name, period, project, *_), usd in found.items():
            if name.startswith(f"{by}_"):
                added[name.removeprefix(f"{by}_"), period, project] += usd
        assert added == pytest.approx({key: usd for key, usd in found.items() if len(key) == 3})


def test_what_is_avoidable_is_what_the_savings_list_has_without_what_is_muted(site):
    site.store("d", loop(tags={"team": "cx"}))
    site.store("d", loop(execution_id="b", model="gpt-4.1", tags={"team": "ml"}))
    site.store("d", loop(execution_id="c", tool="search", tags={"team": "muted"}))
    settings = site.open.settings.model_copy(update={"mutes": [Mute(problem="*:search")]})
    sums = fresh_sums(site.database, settings, ["d"], Period(TODAY.replace(day=1), TODAY))
    found = gauges.Gauges(sums, TODAY).avoidable(settings, threading.Event())
    month = {(each.dimension, each.value): usd for each, usd in found.items() if each.period == "month"}
    whole, cx = (build_report(sums.for_tag(tag), settings).avoidable_usd for tag in (None, Tag("team", "cx")))
    assert 1 < cx < whole - 1
    assert month == {
        ("project", ""): whole,
        ("service", "/untagged"): whole,
        ("team", "cx"): cx,
        ("team", "ml"): whole - cx,
        ("team", "muted"): 0,
        ("model", "gpt-4o"): cx,
        ("model", "gpt-4.1"): whole - cx,
    }
