"""What one call shows by itself about a cache miss. The rule `cache_miss` and storage both go by it."""

from wastewatch.pricing.cache_terms import CacheTerms, cache_terms, expected_lifetime
from wastewatch.schemas.event import Event, Prefix, Usage

NAMED_BY_PROVIDERS = {
    "model_changed": "model",
    "tools_changed": "tools",
    "system_changed": "system",
    "messages_changed": "history",
    "input_changed": "history",
    "prompt_cache_key_changed": "settings",
    "text_format_changed": "settings",
    "reasoning_effort_changed": "settings",
    "verbosity_changed": "settings",
    "service_tier_changed": "settings",
}
"""The cause for each `cache_miss_reason` that a provider gives."""
SEEN_IN_LOGS: dict[str, dict[str, dict[str, str]]] = {
    "log_tools_loaded": {"tools": {"change": "loaded"}},
    "log_tools_changed": {"tools": {}},
    "log_system_changed": {"system": {}},
}
"""The cause and its evidence, for each that a coding agent's log shows."""
_ESTIMATE_MARGIN = 1.5
"""For a part's tokens that are estimated from its bytes."""


def has_one_prompt(event: Event) -> bool:
    """Whether its counts are those of one prompt that the cache may have kept."""
    # Of the kind `other`, only a warm-up has a prompt. Passes add up several requests.
    has_prompt = event.kind == "chat" or (event.kind == "other" and event.prefix is not None)
    return has_prompt and not event.passes and event.succeeded


def is_compacted(event: Event) -> bool:
    return event.compacted or event.cache_miss_reason == "context_compacted"


def lacks_mark(prefix: Prefix | None, usage: Usage, terms: CacheTerms) -> bool:
    return terms.needs_mark and not (usage.cache_read_tokens or usage.cache_write_tokens or (prefix and prefix.marked))


def longer_lifetime(event: Event) -> int:
    """The seconds that the caller could ask for and count on, or 0. Codex has no setting for that."""
    lifetimes = cache_terms(event.model).lifetimes
    return 0 if event.api.startswith("codex.") or len(lifetimes) < 2 else expected_lifetime(max(lifetimes))


def share_up_to(prefix: Prefix, message_bytes: int) -> float:
    """Of a request that has links: the part that is its tools, its system prompt and so much of its messages."""
    return (prefix.start_bytes + message_bytes) / max(prefix.start_bytes + prefix.links[-1].bytes, 1)


def read_its_own_history(prefix: Prefix | None, usage: Usage) -> bool:
    """If so, its entry had not expired. Other conversations may keep the start and the first message in the cache."""
    if not (prefix and prefix.links) or prefix.stored_history:
        return False
    shared = share_up_to(prefix, prefix.links[0].bytes)
    return usage.cache_read_tokens > _ESTIMATE_MARGIN * shared * (usage.input_tokens or 0)
