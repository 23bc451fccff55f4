from collections.abc import Iterator, Mapping
from typing import Any

from pydantic import Field

from wastewatch.runtime.settings import Section
from wastewatch.streams.engine.rule import CallContext, Finding, Rule
from wastewatch.streams.rules.common.retries import Attempt, Retries

_MOST_ADDED_MESSAGES = 4
_FEW_TOKENS = 16
"""A reply with fewer did not run into an output limit."""


class Thresholds(Section):
    min_replies: int = Field(4, ge=2, le=100, description="Empty replies in a row that make a loop.")


class EmptyReplies(Rule[Thresholds, Retries]):
    """Replies bring nothing, and are asked for again.

    ## What it finds
    `min_replies` replies in a row with no text and no tool call, such as those that are cut off while the model is
    still reasoning. Each request has to ask for the last again: it ends alike, or adds a few messages such as a
    nudge. A reply with an image, audio or work by the provider's own tools is not empty. Failed calls between them
    change nothing. It is always a warning.

    ## Why it costs
    Each attempt pays for all of the input and any reasoning. The burn is the empty replies after the first.

    ## Example
    A reasoning model spends its 4,000 output tokens on thinking. The agent says "go on", and it does so again.

    ## What to check
    Look at the calls' output tokens. If they equal your limit, reasoning used them up. If they are near zero, the
    model holds its turn to be over, or a filter removed the reply.

    ## How to fix it
    If reasoning used up the output, raise the limit or lower the effort. Try once more at most, then change the model
    or give up.

    ## When to ignore it
    Silence is an answer in your protocol, as for a bot that listens to a group's chat.
    """

    name = "empty_replies"
    rank = 42
    action = "raise_output_limit_or_stop_retrying"
    sentence = "{model} gave {reply_count} replies in a row with no text and no tool call."
    needs_order = True
    Thresholds = Thresholds
    Remembers = Retries

    def check(self, call: CallContext, memory: Retries) -> Iterator[Finding]:
        event = call.event
        if not event.succeeded:
            return
        if not event.empty_reply:
            memory.end(event)
            return
        series = memory.add(call, _asks_again)
        if series.count >= self.limits.min_replies:
            evidence = {"model": event.model, "reply_count": series.count, "output_tokens": call.output_tokens}
            label, problem = event.model or "unknown", call.problems.of_request(event)
            yield Finding("", 0.9, evidence, series.take_burn(), label=label, problem=problem)

    @classmethod
    def advise(cls, evidence: Mapping[str, Any]) -> str:
        if (tokens := evidence.get("output_tokens")) is not None and tokens < _FEW_TOKENS:
            return (
                "The model holds its turn to be over, or a filter removed the reply. "
                "Try once more at most, then change the prompt or give up."
            )
        return super().advise(evidence)


def _asks_again(before: Attempt, now: Attempt) -> bool:
    if now.messages == before.messages:
        return now.ending == before.ending
    # New tool results show that the last reply asked for tools, though its source left them out.
    return 0 < now.messages - before.messages <= _MOST_ADDED_MESSAGES and now.results in (b"", before.results)
