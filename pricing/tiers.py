"""The quality tier: models that are too dear for simple work, each with a lighter one of its family.

Advice is for calls that are yet to be made, so the date of a call does not choose the model. The registry does: of
a family's light models it is the newest that is not deprecated, which is also the last to be shut down.
"""

import re
from collections.abc import Mapping

from wastewatch.pricing.registry import Registry
from wastewatch.schemas.model_names import clean_name, matches

_FAMILIES = [
    (re.compile(quality), vendor, re.compile(light))
    for quality, vendor, light in [
        (r"claude.*\b(opus|sonnet|fable|mythos)\b", "anthropic", r"claude-haiku-(\d+(?:-\d\d?)?)"),
        (r"gpt-([5-9]|4\.1|4-turbo)\b|(chat)?gpt-4o\b|o[1-9]\b", "openai", r"gpt-([\d.]+)-(?:luna|mini)"),
        (r"gemini-3\.5-flash\b|gemini.*\bpro\b", "google", r"gemini-([\d.]+)-flash-lite"),
        (r"deepseek-(chat|reasoner)\b", "deepseek", r"deepseek-flash()"),
        (r"command-(r-plus\b|r\+|a\b)", "cohere", r"command-r-\d\d-(\d{4})"),
        (r"mistral-large\b", "mistral", r"mistral-small-latest()"),
    ]
]
"""The quality models, their vendor, and the ids of its light models with the version as a group."""
_LIGHT = re.compile(r"\b(mini|nano|luna|haiku|flash-lite)\b")
_NOT_FOR_TEXT = re.compile(r"\b(audio|image|realtime|transcribe|tts)\b")


def lighter_model(registry: Registry, model: str, changes: Mapping[str, str]) -> str | None:
    """The lighter model of a quality-tier model, or None for any other. The last matching change wins."""
    for pattern, lighter in reversed(list(changes.items())):
        if matches(pattern, model):
            return lighter or None
    name = clean_name(model)
    if _LIGHT.search(name) or _NOT_FOR_TEXT.search(name):
        return None
    return next((_newest(registry, vendor, light) for quality, vendor, light in _FAMILIES if quality.match(name)), None)


def lighter_models(registry: Registry) -> dict[str, str | None]:
    """By vendor."""
    return {vendor: _newest(registry, vendor, light) for _, vendor, light in _FAMILIES}


def _newest(registry: Registry, vendor: str, light: re.Pattern[str]) -> str | None:
    versions = {
        name: [int(number) for number in re.findall(r"\d+", found[1])]
        for (provider, name), model in registry.models.items()
        if provider == vendor and not model.deprecated and (found := light.fullmatch(name))
    }
    return max(versions, key=versions.__getitem__, default=None)
