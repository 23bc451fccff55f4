from collections.abc import Iterator, Mapping
from typing import Any

from pydantic import Field

from wastewatch.runtime.settings import Section
from wastewatch.streams.engine.causes import is_refused
from wastewatch.streams.engine.rule import CallContext, Finding, Rule
from wastewatch.streams.rules.common.retries import Attempt, Retries

_LEAST_GROWTH = 8


class Thresholds(Section):
    min_refusals: int = Field(5, ge=2, le=100, description="Refusals in a row that make a loop.")


class RefusedRequests(Rule[Thresholds, Retries]):
    """A request is refused, usually for its size, and comes back as large or larger.

    ## What it finds
    `min_refusals` chat calls in a row, at any pace, that the provider refuses as too large or invalid: status 400,
    413 or 422, or an error that says so. Each has to be the last request again, or a larger one with at least as
    many messages. A client that trims its request until it fits is not counted, and neither are rate limits and
    outages. It is always a warning.

    ## Why it costs
    A refusal is seldom billed, so the burn is usually zero. But the execution cannot recover, and what it has spent
    so far is lost.

    ## Example
    A history outgrows the context window. The agent adds the error and "please go on" to it, 120 times.

    ## What to check
    Read the error, and find the last call that succeeded. A large tool result usually came just after it.

    ## How to fix it
    Never retry such an error unchanged. Drop or summarise history first, and cap the size of tool results.

    ## When to ignore it
    A test sends bad requests on purpose.
    """

    name = "refused_requests"
    rank = 44
    action = "shrink_request_or_stop_retrying"
    sentence = "{model} refused {refusal_count} requests in a row ({error}), and none was smaller than the one before."
    needs_order = True
    Thresholds = Thresholds
    Remembers = Retries

    def check(self, call: CallContext, memory: Retries) -> Iterator[Finding]:
        event = call.event
        if event.succeeded:
            memory.end(event)
        elif is_refused(event) and (series := memory.add(call, _is_no_smaller)).count >= self.limits.min_refusals:
            evidence = {
                "model": event.model,
                "error": event.error or f"http_{event.status}",
                "refusal_count": series.count,
                "first_messages": series.first.messages,
                "last_messages": series.latest.messages,
            }
            label, problem = event.model or "unknown", call.problems.of_request(event)
            yield Finding("", 0.9, evidence, series.take_burn(), label=label, problem=problem)

    @classmethod
    def sentence_for(cls, evidence: Mapping[str, Any]) -> str:
        grew = evidence["last_messages"] > evidence["first_messages"]
        return cls.sentence + (" They grew from {first_messages} to {last_messages} messages." if grew else "")


def _is_no_smaller(before: Attempt, now: Attempt) -> bool:
    if now.messages > before.messages:
        return now.size >= before.size
    is_same = bool(now.request) and now.request == before.request
    return is_same or (now.messages == before.messages and now.size >= before.size + _LEAST_GROWTH)
