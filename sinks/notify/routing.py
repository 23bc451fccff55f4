"""Which receivers hear of a detection."""

from collections.abc import Mapping, Sequence

from wastewatch.schemas.detection import SEVERITY_RANK, Detection
from wastewatch.sinks.notify.settings import Route


class Router:
    def __init__(self, routes: Sequence[Route]) -> None:
        self._routes = [(route.destination, route) for route in routes]
        self.routes = dict(reversed(self._routes))
        """By destination. The first of a receiver's routes says how to reach it."""

    def least_severities(self, detection: Detection) -> dict[str, int]:
        """By the destinations that hear of it."""
        least: dict[str, int] = {}
        for tags in _audiences(detection):
            matching = [item for item in self._routes if item[1].matches(detection.project, tags)]
            rank = SEVERITY_RANK[detection.severity]
            has_owner = any(route.tags and rank >= SEVERITY_RANK[route.min_severity] for _, route in matching)
            for destination, route in matching:
                if not (has_owner and route.is_default):
                    own = SEVERITY_RANK[route.min_severity]
                    least[destination] = min(own, least.get(destination, own))
        return least

    def may_hear(self, destination: str, project: str) -> bool:
        return any(name == destination and route.covers(project) for name, route in self._routes)


def _audiences(detection: Detection) -> list[Mapping[str, str]]:
    """A signal can concern the calls of several teams, and then lists the tags of each."""
    listed = detection.evidence.get("audiences") if detection.execution_id is None else None
    audiences = [tags for tags in listed if isinstance(tags, dict)] if isinstance(listed, list) else []
    return list(audiences) or [detection.tags]
