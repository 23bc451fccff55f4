"""The real Claude Code and Codex, set up by the recipes. TEST_AGENTS names the folder that has both programs."""

import base64
import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.app.web.shared_site import site  # noqa: F401
from tests.frameworks.coding_agent import CALLS
from tests.frameworks.environment import ROOT
from tests.support.spend import shared_storage  # noqa: F401
from wastewatch.cli.inputs import read_inputs
from wastewatch.services.scanner import scan

AGENTS = os.environ.get("TEST_AGENTS")
LOOPBACK_ONLY = ["unshare", "--map-root-user", "--net", "sh", "-c", 'ip link set lo up && exec "$@"', "-"]

pytestmark = [pytest.mark.frameworks, pytest.mark.skipif(not AGENTS, reason="TEST_AGENTS is not set")]


def run(agent, server, home):
    """The agent cannot reach the server from its namespace, so its requests are made again from here."""
    words = [sys.executable, "-m", "tests.frameworks.coding_agent", agent, Path(AGENTS) / agent, home]
    subprocess.run([*LOOPBACK_ONLY, *words], cwd=ROOT, check=True)
    for sent in sorted(json.loads((home / "exports.json").read_text()), key=lambda sent: sent["path"]):
        assert server.post(sent["path"], base64.b64decode(sent["body"]), sent["headers"]).status == 200
    return [event for event in server.published() if event.api.startswith(agent)]


@pytest.mark.parametrize(("agent", "service"), [("claude", "claude-code"), ("codex", "codex")])
def test_the_logs_cost_what_the_log_files_do_and_show_the_loop(site, tmp_path, agent, service):  # noqa: F811
    settings = site.guarded.settings
    events = run(agent, site.guarded, tmp_path)
    from_files = list(read_inputs([tmp_path / f".{agent}"], settings))

    counts = [(event.usage.input_tokens, event.usage.cache_read_tokens) for event in events[:CALLS]]
    assert counts == [(1000 * number + 310, 1000 * number) for number in range(1, CALLS + 1)]
    assert {(e.project, e.tags["service"], e.tags["team"]) for e in events} == {("support", service, "search")}
    result = scan(events, settings)
    [live], [saved] = result.executions, scan(from_files, settings).executions
    assert all(live[key] == saved[key] for key in ("execution_id", "calls", "cost_usd"))
    assert live["cost_usd"] > 0
    assert "loops" in {found.rule for found in result.detections}
    if agent == "claude":
        # Its log records, then its beta spans.
        assert [event.id for event in events] == [event.id for event in from_files] * 2
