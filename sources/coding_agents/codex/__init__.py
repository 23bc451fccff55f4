"""Codex: its log files, and its OpenTelemetry records."""

from wastewatch.sources.coding_agents.codex.log import FORMAT
from wastewatch.sources.coding_agents.codex.telemetry import AGENT

__all__ = ["AGENT", "FORMAT"]
