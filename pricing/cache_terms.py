"""On what terms each model's provider keeps a prompt cache, and what a call would have cost with another use of it."""

import re
from decimal import Decimal
from functools import lru_cache
from typing import NamedTuple

from msgspec.structs import replace

from wastewatch.pricing.pricer import Pricer
from wastewatch.pricing.rates import Price
from wastewatch.schemas.event import Event
from wastewatch.schemas.model_names import base_model

HOUR = 3600
EXTENDED_RETENTION = 24 * HOUR
"""OpenAI's. It is a maximum, where every other lifetime is a minimum."""
LIFETIMES = {"5m": 300, "30m": 1800, "1h": HOUR, "12h": 12 * HOUR, "24h": EXTENDED_RETENTION}
_RETENTION_SETTING = 'prompt_cache_retention="24h"'
_CACHE_ONLY_MARKS = ("aws", "cohere")


class CacheTerms(NamedTuple):
    minimum_tokens: int = 1024
    lifetime_seconds: int = 300
    """From an entry's last use, unless the request asks for another. Providers may keep it longer."""
    needs_mark: bool = False
    slack_tokens: int = 1024
    """A healthy read may fall short by up to this, because providers keep whole blocks."""
    longer_seconds: int = 0
    """The lifetime that a request can buy with dearer writes, which `cache_write_1h_tokens` counts. 0 for none."""
    longer_setting: str = ""
    """What asks for a longer lifetime, in the provider's own terms. Empty if nothing does."""
    mark: str = "a cache mark"
    """What the provider calls one."""
    hint: str = ""
    """What makes a hit likelier, where nothing in the request is wrong."""

    @property
    def lifetimes(self) -> set[int]:
        """Those that a request can ask for."""
        longer = EXTENDED_RETENTION if self.longer_setting == _RETENTION_SETTING else self.longer_seconds
        return {self.lifetime_seconds, longer} - {0}

    @property
    def expected_seconds(self) -> int:
        return expected_lifetime(self.lifetime_seconds)


_CACHE_KEY = "Send one prompt_cache_key with the requests that start alike."
_CLAUDE = CacheTerms(
    needs_mark=True,
    longer_seconds=HOUR,
    longer_setting='"ttl": "1h" in the cache mark',
    mark='cache_control={"type": "ephemeral"} (a cachePoint block on Bedrock)',
)
_GEMINI = CacheTerms(
    longer_setting="an explicit cache (cachedContents) with a ttl of its own, which bills for storage",
    hint="Keep what the requests share in an explicit cache (cachedContents).",
)
_GPT = CacheTerms(hint=_CACHE_KEY)
_GPT_WITH_TTL = _GPT._replace(
    lifetime_seconds=1800,
    longer_seconds=12 * HOUR,
    longer_setting='prompt_cache_options={"ttl": "12h"} in the Responses API',
    mark='prompt_cache_breakpoint={"mode": "explicit"}',
)

# By `base_model`, which puts the words before the numbers. The first that matches applies.
_TERMS = [
    (re.compile(pattern), terms)
    for pattern, terms in [
        (r"claude-(opus-4-[56]|haiku-4)\b", _CLAUDE._replace(minimum_tokens=4096)),
        (r"claude-(opus-4-7|haiku-3|mythos-preview)\b", _CLAUDE._replace(minimum_tokens=2048)),
        (r"claude-(\w+-[34]\b|sonnet-5$)", _CLAUDE),
        (r"claude", _CLAUDE._replace(minimum_tokens=512, slack_tokens=512)),
        (r"nova", CacheTerms(needs_mark=True, mark="a cachePoint block")),
        (r"gemini\D*2\b", _GEMINI._replace(minimum_tokens=2048, slack_tokens=2048)),
        (r"gemini", _GEMINI._replace(minimum_tokens=4096, slack_tokens=4096)),
        (r"gpt-oss", CacheTerms()),
        (r"gpt\D*-(5-[6-9]|[6-9])\b", _GPT_WITH_TTL),
        (r"gpt\D*-5-5\b", _GPT._replace(lifetime_seconds=EXTENDED_RETENTION)),
        (r"gpt(?!.*(mini|nano))\D*-(5|4-1)\b", _GPT._replace(longer_setting=_RETENTION_SETTING)),
        (r"gpt|o\d", _GPT),
        (r"deepseek", CacheTerms(lifetime_seconds=HOUR)),
    ]
]


@lru_cache(4096)
def cache_terms(model: str) -> CacheTerms:
    name = base_model(model)
    return next((terms for family, terms in _TERMS if family.match(name)), CacheTerms())


def terms_of(event: Event) -> CacheTerms:
    """Those of its model, as its request has changed them."""
    terms = cache_terms(event.model)
    return terms._replace(needs_mark=True) if event.prefix and event.prefix.only_marks else terms


def lifetime_of(event: Event, otherwise: int = 0) -> int:
    """Of the entries that the call wrote or renewed. `otherwise` is that of its thread so far."""
    usage, terms = event.usage, cache_terms(event.model)
    if usage and usage.cache_write_1h_tokens:
        return terms.longer_seconds or HOUR
    asked = event.prefix.lifetime_seconds if event.prefix else 0
    # Where a longer lifetime has a price, the retention is only a cap on it.
    if asked and not (asked == EXTENDED_RETENTION and terms.longer_seconds):
        return asked
    return terms.lifetime_seconds if usage and usage.cache_write_tokens else otherwise or terms.lifetime_seconds


def expected_lifetime(lifetime: int) -> int:
    """How long an entry of that lifetime can be counted on. Of a maximum, an hour is assumed."""
    return HOUR if lifetime == EXTENDED_RETENTION else lifetime


def reads_cost_less(event: Event, price: Price | None) -> bool:
    """Whether reading the cache would lower the call's cost. Without rates, it does wherever there is a cache."""
    if price and not price.is_reported:
        return price.cache_read_rate < price.input_rate
    return event.provider not in _CACHE_ONLY_MARKS or cache_terms(event.model).needs_mark


def is_upper_bound(event: Event, price: Price | None) -> bool:
    """Whether the price takes input for fresh that may have been read from the cache. Storage has the same test."""
    usage = event.usage
    if not (usage and usage.cache_unknown and price and price.cache_read_rate < price.input_rate):
        return False
    return (usage.input_tokens or 0) >= cache_terms(event.model).minimum_tokens


def cost_with(pricer: Pricer, event: Event, *, read: int, written: int, for_an_hour: int = 0) -> Decimal | None:
    """The call's cost, had these parts of its input been read from the cache and written to it."""
    if event.usage is None:
        return None
    usage = replace(event.usage, cache_read_tokens=read, cache_write_tokens=written, cache_write_1h_tokens=for_an_hour)
    price = pricer.price_as(replace(event, usage=usage), event.model)
    return price.total if price else None
