from collections.abc import Iterator, Mapping
from decimal import Decimal
from functools import lru_cache
from typing import Any

import msgspec
from pydantic import Field

from wastewatch.runtime.settings import Section
from wastewatch.schemas.event import PROMPT_CHARS, Prompt
from wastewatch.schemas.hashes import digest
from wastewatch.streams.engine.ledger import ZERO, share
from wastewatch.streams.engine.rule import CallContext, Finding, Memory, Rule
from wastewatch.streams.rules.common.repeats import Group, count_repeat
from wastewatch.streams.rules.common.similarity import jaccard

NEAR_JACCARD = 0.85
_SHINGLE = 8
_NEAR_CHARS = 4096
_NEAR_TEXTS = 12
_NEAR_BYTES = 26_000
_PROBES = 24


class Thresholds(Section):
    prefix_window_chars: int = Field(
        PROMPT_CHARS, ge=64, le=65536, description="How much of the last user message is compared."
    )
    min_repeats: int = Field(3, ge=2, le=100, description="Calls that must share it.")


class RecentPrompt(msgspec.Struct, array_like=True, gc=False):
    text: str
    group: str


class Prompts(Memory):
    prefixes: dict[bytes, Group] = {}
    requests: dict[bytes, Group] = {}
    near: dict[bytes, Group] = {}
    samples: list[RecentPrompt] = []
    exact: bool = False


class TokenWaste(Rule[Thresholds, Prompts]):
    """Several calls start their last user message with the same text.

    ## What it finds
    `min_repeats` successful calls that share the start of their last user message, in three layers:

    1. Drift is removed: a running number at the start, labels such as `Step 4`, UUIDs, ISO 8601 times, and request,
       trace and correlation ids. The rest is cut to `prefix_window_chars`.
    2. Exact: the texts have the same SHA-256.
    3. Near, only while there is no exact group: a text's 8-character shingles have a Jaccard index of 0.85 or more
       with those of a member, among the last 12 texts and over their first 4,096 characters.

    It is a warning only when the whole request repeats apart from drift, and is not cached. A growing history, a
    template, a near match or another system prompt is `info`. An event carries `prompt_chars` of the message; if
    the window is longer, the note says how much was compared.

    ## Why it costs
    The burn of a warning is every call but the first that brought an answer. For `info` it is what caching the prefix
    would save.

    ## Example
    A job sends one 3 KB prompt every 20 seconds, with only a new timestamp at its top.

    ## What to check
    If `semantic_loop` fires too, start here: ending the repeated prompt usually ends that loop. If this fires
    alone, look for a retry with no backoff, an unbounded loop, or a prefix worth caching.

    ## How to fix it
    If the whole request repeats, bound the loop or keep the answer. If only its start does, and is not read from the
    cache yet, put the shared text first and have it cached.

    ## When to ignore it
    The ids or times that were removed are the real content, as in a health probe.

    ## Where we differ
    Mesedi judges when an execution closes, removes drift only at the start, and caps the window by price plan. Like
    it, we fire on the last user message alone; the system prompt affects only severity.
    """

    name = "token_waste"
    rank = 50
    action = "cache_prompt_prefix_or_stop_repeating"
    sentence = "{repeat_count} calls share the first {compared_chars:,} characters of their last user message."
    Thresholds = Thresholds
    Remembers = Prompts

    def check(self, call: CallContext, memory: Prompts) -> Iterator[Finding]:
        event, prompt, needed = call.event, call.event.prompt, self.limits.min_repeats
        if not (prompt and (prompt.text or prompt.hash) and event.succeeded):
            return
        text, key, chars, short = _prefix(prompt, self.limits.prefix_window_chars)
        saving = (call.number, _cache_saving(call, chars))
        count, burn = count_repeat(memory.prefixes, key, saving, needed, delivered=True)
        request = event.stable_hash or event.request_hash
        whole = (call.number, call.cost)
        twins, repeats = (
            count_repeat(memory.requests, request, whole, needed, delivered=event.delivered) if request else (0, [])
        )

        label, match, excuse = key[:8], "exact", "the history grew, or the rest of the request differs"
        if count >= needed:
            memory.exact, memory.samples, memory.near = True, [], {}
            if call.mostly_cached:
                excuse = "the prefix is read from the cache"
            elif twins >= needed:
                excuse, burn = "", repeats
        elif memory.exact or len(text) < _SHINGLE:
            return
        else:
            key = _near_group(memory.samples, text[:_NEAR_CHARS], key)
            count, burn = count_repeat(memory.near, key, saving, needed, delivered=True)
            label, match, excuse = f"near_dup:{key[:8]}", "near", "the messages differ, as those of a template do"
        if count >= needed:
            evidence = {"match_type": match, "prefix_hash": key, "repeat_count": count, "compared_chars": chars}
            evidence |= {"same_request": twins >= needed, "healthy": call.mostly_cached and twins < needed}
            if short:
                evidence["prefix_window_chars"] = self.limits.prefix_window_chars
            problem = "" if excuse else call.problems.current
            yield Finding("", 0.95 if match == "exact" else 0.8, evidence, burn, excuse, label=label, problem=problem)

    @classmethod
    def sentence_for(cls, evidence: Mapping[str, Any]) -> str:
        sentence = (
            cls.sentence if evidence.get("match_type") == "exact" else cls.sentence.replace("share", "nearly share")
        )
        if "prefix_window_chars" in evidence:
            sentence += " The window is {prefix_window_chars:,}, but events carry no more: raise prompt_chars."
        return sentence

    @classmethod
    def advise(cls, evidence: Mapping[str, Any]) -> str:
        if evidence.get("same_request"):
            return "The whole request repeats. Bound the loop, or keep the answer and use it again."
        return super().advise(evidence)


def _prefix(prompt: Prompt, window: int) -> tuple[str, str, int, bool]:
    """The text, its hash, the characters that the hash covers, and whether the window wanted more."""
    text = prompt.text[:window]
    # Masking may have made the text longer than the message.
    chars = min(len(text), prompt.length or window) or min(prompt.length, PROMPT_CHARS)
    # The edge's hash covers the usual window, which lets events with and without text meet.
    key = prompt.hash if prompt.hash and (not text or window == PROMPT_CHARS) else digest(text)
    if key == prompt.hash:
        chars = max(chars, min(prompt.length, PROMPT_CHARS))
    return text, key, chars, chars < min(window, prompt.length)


def _cache_saving(call: CallContext, chars: int) -> Decimal:
    usage, price = call.event.usage, call.price
    if not (usage and price and usage.input_tokens):
        return ZERO
    uncached = min(chars // 4, usage.input_tokens) - usage.cache_read_tokens
    return share((price.input_rate - price.cache_read_rate) * uncached, 1) if uncached > 0 else ZERO


def _near_group(samples: list[RecentPrompt], text: str, key: str) -> str:
    """The group of the first recent text that this one is near, else a new one. The text joins the samples."""
    group = next((sample.group for sample in samples if _is_near(text, sample.text)), key)
    samples.append(RecentPrompt(text, group))
    while len(samples) > _NEAR_TEXTS or sum(len(sample.text.encode()) for sample in samples) > _NEAR_BYTES:
        del samples[0]
    return group


def _is_near(text: str, other: str) -> bool:
    if text == other:
        return True
    # Near texts share 85% of their shingles, so those that share under a quarter of a sample are passed over.
    probes = range(0, len(text) - _SHINGLE + 1, max(1, len(text) // _PROBES))
    if 4 * sum(text[start : start + _SHINGLE] in other for start in probes) < len(probes):
        return False
    return jaccard(_shingles(text), _shingles(other)) >= NEAR_JACCARD


@lru_cache(maxsize=64)
def _shingles(text: str) -> frozenset[str]:
    return frozenset([text[start : start + _SHINGLE] for start in range(len(text) - _SHINGLE + 1)])
