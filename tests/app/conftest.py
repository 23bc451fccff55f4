import json

import pytest

from wastewatch.services.sample_traffic import sample_lines


@pytest.fixture
def call_log(tmp_path):
    """A few healthy executions and every problem of the sample traffic."""
    path = tmp_path / "calls.jsonl"
    path.write_text("".join(json.dumps(line) + "\n" for line in sample_lines(healthy=10, now=1_772_452_800)))
    return path
