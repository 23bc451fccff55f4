"""The changes that a replay can make. Each has a module."""

from collections.abc import Iterable

from wastewatch.pricing.replay.change import Change
from wastewatch.runtime.plugins import namesakes_in
from wastewatch.schemas.errors import SettingsError

CHANGES: dict[str, type[Change]] = {change.name: change for change in namesakes_in(__name__)}
_MOST_MODELS = 20


def parse_changes(values: Iterable[tuple[str, str]]) -> list[Change]:
    """From names and values. Empty values and other names are passed over. Raises SettingsError."""
    given = [(name, text) for name, text in values if name in CHANGES and text.strip()]
    names = [name for name, _ in given]
    if name := next((name for name in names if names.count(name) > (_MOST_MODELS if name == "model" else 1)), ""):
        raise SettingsError(f"{name.replace('_', '-')} is given too often")
    return [CHANGES[name].parse(text) for name, text in given]
