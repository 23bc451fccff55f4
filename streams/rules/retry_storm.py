from collections.abc import Iterator, Mapping
from typing import Any

from pydantic import Field

from wastewatch.runtime.settings import Section
from wastewatch.schemas.event import CALL_KINDS
from wastewatch.streams.engine.rule import CallContext, Finding, Rule
from wastewatch.streams.rules.common.repeats import Sightings, burn_of_repeats


class Thresholds(Section):
    window_seconds: float = Field(30, gt=0, le=3600, description="How far back requests are counted.")
    min_retries: int = Field(5, ge=2, le=100, description="Identical requests needed in the window.")


class RetryStorm(Rule[Thresholds, Sightings]):
    """The same request is sent again and again within seconds.

    ## What it finds
    `min_retries` calls in the window with the same request: the whole body, apart from streaming flags and request
    metadata. Failed calls count. It is always a warning.

    ## Why it costs
    A retry that succeeds is billed in full, and one that fails prolongs the rate limit or outage. The burn is
    every call but the first that brought the answer, or but the first attempt while none has.

    ## Example
    A job gets status 429, and retries eight times in eight seconds.

    ## What to check
    Look at the calls' statuses. If they failed, look at the provider's status and your limits. If they succeeded,
    your own code rejects the reply, or times out before it comes.

    ## How to fix it
    Back off with jitter, and cap the attempts. Retry in one layer only: the SDK's retries multiply with yours.
    If every attempt was answered, find what sends the request again, such as a timeout that is too short.

    ## When to ignore it
    You sample one prompt several times on purpose. Give each sample its own seed, or ask for several choices.

    ## Where we differ
    TokenSentinel compares only the model, messages, tools and `max_tokens`, and does not see failed calls.
    """

    name = "retry_storm"
    rank = 10
    action = "add_backoff_or_check_upstream_health"
    sentence = "The same request went to {model} {retry_count} times within {window_seconds:g} s."
    kinds = CALL_KINDS
    Thresholds = Thresholds
    Remembers = Sightings

    def check(self, call: CallContext, memory: Sightings) -> Iterator[Finding]:
        event = call.event
        if not event.request_hash:
            return
        same = memory.add(call, event.request_hash, self.limits.window_seconds)
        if len(same) >= self.limits.min_retries:
            evidence = {
                "request_hash": event.request_hash,
                "retry_count": len(same),
                "answered_count": sum(bool(seen.delivered) for seen in same),
                "window_seconds": self.limits.window_seconds,
                "model": event.model,
            }
            label = event.model or "unknown"
            yield Finding(
                event.request_hash,
                0.9,
                evidence,
                burn_of_repeats(same),
                label=label,
                problem=call.problems.of_request(event),
            )

    @classmethod
    def advise(cls, evidence: Mapping[str, Any]) -> str:
        if evidence.get("answered_count", 0) == evidence.get("retry_count"):
            return "Every attempt was answered. Find what sends the request again, such as a timeout that is too short."
        return (
            "Back off with jitter, and cap the attempts. "
            "Retry in one layer only: the SDK's retries multiply with yours."
        )
