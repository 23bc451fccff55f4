from collections.abc import Iterator, Mapping
from typing import Any

from pydantic import Field

from wastewatch.runtime.settings import Section
from wastewatch.schemas.detection import Share
from wastewatch.schemas.keywords import CLASSIFICATION
from wastewatch.streams.engine.ledger import ZERO
from wastewatch.streams.engine.rule import CallContext, Finding, Memory, Rule, Words


class Thresholds(Section):
    max_prompt_tokens: int = Field(500, ge=1, le=10**7, description="All input, cached or not, must be below this.")
    max_completion_tokens: int = Field(50, ge=1, le=10**6, description="The output must be below this.")
    keywords: Words = Field(CLASSIFICATION, description="Phrases that mark a classification.")


class ModelMisroute(Rule[Thresholds, Memory]):
    """A quality-tier model is used for a short classification.

    ## What it finds
    A call to a quality-tier model whose input and output are both known and below their limits, with a
    classification phrase in the system prompt or last user message. It warns once the burn in one execution reaches
    `warning_usd`.

    ## Why it costs
    The family's lighter model usually gives the same label for a fraction of the price. The burn is that saving.

    ## Example
    "Classify this ticket as billing or technical" goes to a flagship model, which answers with one word.

    ## What to check
    Add it up by signature across executions. Try the lighter model on a few hundred past inputs.

    ## How to fix it
    Send that step to the recommended model.

    ## When to ignore it
    You have measured that the lighter model is wrong too often.

    ## Where we differ
    TokenSentinel's phrases are fixed. Ours are a setting, and a model is recommended only if it is priced and cheaper.
    """

    name = "model_misroute"
    rank = 80
    action = "route_to_lighter_model"
    sentence = "{model} answered a {prompt_tokens}-token classification with {completion_tokens} tokens."
    adds_up = True
    Thresholds = Thresholds

    def check(self, call: CallContext, memory: Memory) -> Iterator[Finding]:
        event, limits, tokens_in, tokens_out = call.event, self.limits, call.input_tokens, call.output_tokens
        if tokens_in is None or tokens_in >= limits.max_prompt_tokens:
            return
        if tokens_out is None or tokens_out >= limits.max_completion_tokens or not event.succeeded:
            return
        lighter = call.pricer.lighter_model(event.model)
        if lighter is None or not (keywords := call.keywords(limits.keywords)):
            return
        other = call.pricer.price_as(event, lighter)
        saving = max(call.cost - other.total, ZERO) if other else ZERO
        evidence = {
            "model": event.model,
            "prompt_tokens": tokens_in,
            "completion_tokens": tokens_out,
            "matched_keywords": keywords,
            "recommended_alternative": lighter if saving else None,
        }
        yield Finding(
            event.model,
            0.7,
            evidence,
            [(call.number, saving)],
            action=f"route_to_{lighter}" if saving else "",
            shares={call.number: Share(above_lighter=1.0)},
        )

    @classmethod
    def sentence_for(cls, evidence: Mapping[str, Any]) -> str:
        return cls.sentence + (
            " {recommended_alternative} costs less." if evidence.get("recommended_alternative") else ""
        )

    @classmethod
    def advise(cls, evidence: Mapping[str, Any]) -> str:
        lighter = evidence.get("recommended_alternative") or "a lighter model"
        return f"Send this classification to {lighter}. Try it on a few hundred past inputs first."
