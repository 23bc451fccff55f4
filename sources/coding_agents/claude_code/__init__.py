"""Claude Code: its log files, and its OpenTelemetry records."""

from wastewatch.sources.coding_agents.claude_code.log import FORMAT
from wastewatch.sources.coding_agents.claude_code.telemetry import AGENT

__all__ = ["AGENT", "FORMAT"]
