from wastewatch.services.sample_traffic import sample_lines
from wastewatch.services.scanner import scan
from wastewatch.settings import load_settings
from wastewatch.sources.files.call_log import read_record


def test_sample_traffic_is_mostly_healthy_with_a_few_clear_problems():
    settings = load_settings()
    result = scan((read_record(line, settings) for line in sample_lines(now=1_798_200_000)), settings)
    warnings = [found for found in result.detections if found.severity != "info"]
    cost, wasted = (sum(row[key] for row in result.executions) for key in ("cost_usd", "wasted_usd"))

    assert 0.05 < wasted / cost < 0.2
    assert len({found.execution_id for found in warnings}) == 9, "the wasteful ones, and none of the healthy"
    assert len({found.rule for found in warnings}) >= 6
    assert len({found.execution_id for found in warnings if found.severity == "critical"}) == 1
