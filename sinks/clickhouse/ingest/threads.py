"""What is stored of a call's place in its thread. The refresh finds the cache misses after a pause from it."""

from typing import Any
from zlib import crc32

from wastewatch.pricing.cache_evidence import (
    NAMED_BY_PROVIDERS,
    SEEN_IN_LOGS,
    has_one_prompt,
    is_compacted,
    lacks_mark,
    longer_lifetime,
    read_its_own_history,
    share_up_to,
)
from wastewatch.pricing.cache_terms import CacheTerms, cache_terms, expected_lifetime, lifetime_of
from wastewatch.schemas.event import Event, Prefix, Usage
from wastewatch.schemas.model_names import base_model

THREAD_COLUMNS = (
    *("follows", "thread_hash", "messages_hash", "grew_from_hash", "links", "exchange", "answered", "setup_hash"),
    *(
        "previous",
        "cache_lifetime_seconds",
        "sets_lifetime",
        "cache_longer_seconds",
        "cache_slack_tokens",
    ),
    "may_have_expired",
)
MOST_SECONDS = 2**32 - 1

_NO_MESSAGES = (0, 0, (), (0, 0), (0, 0))
_NO_PREVIOUS = (0, "", 0, 0, 0)
_NO_PROMPT = ("no_prompt", 0, *_NO_MESSAGES, 0, _NO_PREVIOUS, 0, False, 0, 0, False)


def thread_values(event: Event, terms: CacheTerms) -> tuple[Any, ...]:
    """The values of THREAD_COLUMNS. `terms` are the call's own."""
    usage, prefix, given = event.usage, event.prefix, event.previous
    if not (usage and usage.input_tokens and has_one_prompt(event)):
        return _NO_PROMPT
    follows = "counts"
    previous: tuple[float, str, int, int, int] = _NO_PREVIOUS
    messages: tuple[Any, ...] = _NO_MESSAGES
    may_have_expired = _may_have_expired(event, usage, terms)
    if given:
        pause = event.timestamp - given.timestamp
        lifetime = min(given.lifetime_seconds or cache_terms(given.model).lifetime_seconds, MOST_SECONDS)
        follows, previous = "given", (pause, given.model, given.input_tokens, given.cached_tokens, lifetime)
        least = lifetime if event.cache_miss_reason in SEEN_IN_LOGS else expected_lifetime(lifetime)
        may_have_expired = may_have_expired and pause > least and base_model(given.model) == base_model(event.model)
    elif prefix and prefix.stored_history:
        follows = "stored_history"
    elif prefix and prefix.links:
        follows, messages = "messages", _message_values(prefix, usage.input_tokens)
    own_lifetime = lifetime_of(event, otherwise=-1)
    setup = f"{prefix.tools}/{prefix.system}/{sorted(prefix.options.items())}" if prefix else ""
    return (
        follows,
        crc32(event.thread.encode()),
        *messages,
        crc32(setup.encode()),
        previous,
        min(own_lifetime, MOST_SECONDS) if own_lifetime > 0 else terms.lifetime_seconds,
        own_lifetime > 0,
        longer_lifetime(event),
        terms.slack_tokens,
        may_have_expired,
    )


def _may_have_expired(event: Event, usage: Usage, terms: CacheTerms) -> bool:
    tokens = usage.input_tokens or 0
    return not (
        tokens - usage.cache_read_tokens < terms.slack_tokens
        or tokens < terms.minimum_tokens
        or usage.cache_unknown
        or event.cache_miss_reason in NAMED_BY_PROVIDERS
        or is_compacted(event)
        or lacks_mark(event.prefix, usage, terms)
        or read_its_own_history(event.prefix, usage)
    )


def _message_values(prefix: Prefix, tokens: int) -> tuple[Any, ...]:
    links, grew_from = prefix.links, 0
    last, kept = len(links) - 1, []
    for place, link in enumerate(links):
        if place == 0 or place >= last - 1 or link.messages == prefix.history:
            number = crc32(link.hash.encode())
            kept.append((number, min(int(tokens * share_up_to(prefix, link.bytes)), tokens)))
            if link.messages == prefix.history:
                grew_from = number
    exchange = crc32(prefix.last_message.encode()), crc32(prefix.reply.encode())
    answered = crc32(prefix.last_answered.encode()), crc32(prefix.last_reply.encode())
    return kept[-1][0], grew_from, kept, exchange, answered
