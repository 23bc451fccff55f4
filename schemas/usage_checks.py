"""Keeping the counts of a hand-made event from being passed over, which would price its call too low."""

import re
from collections.abc import Collection, Mapping
from typing import Any

from msgspec.structs import asdict

from wastewatch.schemas.errors import InvalidEventError
from wastewatch.schemas.event import Event, ModelPass, Usage
from wastewatch.schemas.redaction import mask

_FIELDS = frozenset(Usage.__struct_fields__)
_PROVIDERS_NAMES = {
    "input_tokens": ("prompt_tokens", "inputTokens", "promptTokens", "promptTokenCount"),
    "output_tokens": ("completion_tokens", "outputTokens", "completionTokens", "candidatesTokenCount"),
    "cache_read_tokens": (
        *("cache_read_input_tokens", "cacheReadInputTokens", "cached_tokens", "cached_input_tokens"),
        *("prompt_cache_hit_tokens", "cachedContentTokenCount", "prompt_tokens_details", "input_tokens_details"),
    ),
    "cache_write_tokens": ("cache_creation_input_tokens", "cacheWriteInputTokens"),
    "cache_write_1h_tokens": ("cache_creation",),
    "reasoning_tokens": ("thoughtsTokenCount", "completion_tokens_details", "output_tokens_details"),
    "web_searches": ("server_tool_use",),
}
_OURS = {name: name for name in _FIELDS} | {name: ours for ours, names in _PROVIDERS_NAMES.items() for name in names}
_HOLDERS = frozenset({"usage_metadata", "usageMetadata", "token_usage", "tokens", "response", "event"})
"""Objects that may hold the counts of an event that has no `usage`."""
STRAY_NAMES = _HOLDERS.union(_OURS)
_TOTALS = ("input_tokens", "output_tokens")
_PARTS = (
    ("cache_write_tokens", ("cache_write_1h_tokens",)),
    ("input_tokens", ("cache_read_tokens", "cache_write_tokens")),
    ("output_tokens", ("reasoning_tokens",)),
)
_NAME = re.compile(r"[\w.-]{1,48}")
_MOST_NAMED = 6
_AS_A_CALL = "To have a provider's own usage read, send its reply with `url`, `request` and `response`"


def check_usage_names(fields: Mapping[str, Any]) -> None:
    """Takes an event as JSON gives it, of any shape. Raises InvalidEventError."""
    usage, passes = fields.get("usage"), fields.get("passes")
    _check_object(usage, "usage")
    check_no_counts_beside(fields, usage, "usage")
    for number, each in enumerate(passes if isinstance(passes, list) else ()):
        if isinstance(each, dict):
            _check_object(each.get("usage"), f"passes[{number}].usage")
            if unknown := _given(each, ModelPass.__struct_fields__):
                raise InvalidEventError(f"`passes[{number}]` has only `usage` and `model`, not {_listed(unknown)}")


def check_no_counts_beside(fields: Mapping[str, Any], usage: Any, place: str) -> None:
    """Raises InvalidEventError if the fields hold a count that the usage lacks. `place` is where that belongs."""
    counted = usage if isinstance(usage, dict) else {}
    stray = [
        name
        for name, value in fields.items()
        if (name in _HOLDERS and isinstance(value, dict) and not counted)
        or (name in _OURS and value and isinstance(value, int | float | dict) and counted.get(_OURS[name]) is None)
    ]
    if stray:
        raise InvalidEventError(f"counts are read only from `{place}`, not from {_listed(stray)}. {advice_on(stray)}")


def advice_on(names: Collection[str]) -> str:
    """How to send the counts that were given under these names."""
    renamed = [f"{name} as {_OURS[name]}" for name in names if _OURS.get(name, name) != name][:_MOST_NAMED]
    fields = f"Send {', '.join(renamed)}" if renamed else f"Its fields are {', '.join(Usage.__struct_fields__)}"
    return f"{fields}, where input_tokens includes the cache and output_tokens the reasoning. {_AS_A_CALL}"


def add_parts_left_out(event: Event) -> None:
    """Parts that exceed their total were not counted in it, as in Anthropic's input. So they are added to it."""
    for each in event.passes:
        _add_parts(each.usage)
    if (usage := event.usage) is None:
        return
    _add_parts(usage)
    if event.passes:
        _add_passes(usage, event.passes)


def _add_passes(usage: Usage, passes: list[ModelPass]) -> None:
    known = {name: count for name, count in asdict(usage).items() if type(count) in (int, float)}
    sums = {name: sum(getattr(each.usage, name) or 0 for each in passes) for name in known}
    if any(sums[name] > known[name] for name in _TOTALS if name in known):
        for name, count in known.items():
            setattr(usage, name, count + sums[name])


def _add_parts(usage: Usage) -> None:
    for name, parts in _PARTS:
        total, within = getattr(usage, name), 0
        for part in parts:
            within += getattr(usage, part) or 0
        if total is not None and within > total:
            setattr(usage, name, total + within)


def _check_object(usage: Any, place: str) -> None:
    if not isinstance(usage, dict):
        return
    if unknown := [name for name in _given(usage, _FIELDS) if not (name == "total_tokens" and _adds_up(usage))]:
        raise InvalidEventError(f"`{place}` has no field {_listed(unknown)}. {advice_on(unknown)}")


def _adds_up(usage: dict[str, Any]) -> bool:
    """A total that is just the input and the output hides nothing."""
    counts = [usage.get(name) or 0 for name in _TOTALS]
    return all(isinstance(count, int) for count in counts) and usage["total_tokens"] == sum(counts)


def _given(fields: dict[str, Any], known: Collection[str]) -> list[str]:
    """The other names that have a value."""
    return [name for name, value in fields.items() if name not in known and value is not None]


def _listed(names: list[str]) -> str:
    shown = [
        f"`{name}`" if _NAME.fullmatch(name) and mask(name) == name else "(name not shown)"
        for name in names[:_MOST_NAMED]
    ]
    return ", ".join(shown) + (f" and {len(names) - len(shown):,} more" if len(names) > len(shown) else "")
