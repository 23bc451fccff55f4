"""Every rule. Rules import the engine's terms, so the engine knows them only through this."""

from typing import Any

from wastewatch.runtime.plugins import namesakes_in
from wastewatch.streams.engine.rule import Rule

RULES: dict[str, type[Rule[Any, Any]]] = {
    rule.name: rule for rule in sorted(namesakes_in("wastewatch.streams.rules"), key=lambda rule: rule.rank)
}
"""By name, in the order in which they claim dollars: by rank, and then by name."""
