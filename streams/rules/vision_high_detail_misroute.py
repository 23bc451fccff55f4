from collections.abc import Iterator

from pydantic import Field

from wastewatch.runtime.settings import Section
from wastewatch.schemas.keywords import CLASSIFICATION
from wastewatch.streams.engine.rule import CallContext, Finding, Memory, Rule, Words


class Thresholds(Section):
    max_completion_tokens: int = Field(50, ge=1, le=10**6, description="The output must be at or below this.")
    keywords: Words = Field(CLASSIFICATION, description="Phrases that mark a classification.")


class VisionHighDetailMisroute(Rule[Thresholds, Memory]):
    """An image is sent in high detail for a short classification.

    ## What it finds
    An OpenAI call with an image whose detail is `high`, `auto` or unset, a classification phrase, and output at or
    below the limit. It warns once the burn in one execution reaches `warning_usd`.

    ## Why it costs
    High detail is billed by the tile, and low detail at a small flat rate. The burn is the difference.

    ## Example
    "Is this a cat?" is asked of a full-size photo.

    ## What to check
    Can a person answer the question from a 512-pixel thumbnail?

    ## How to fix it
    Set `detail: "low"` on the image.

    ## When to ignore it
    The answer depends on small print or fine detail.
    """

    name = "vision_high_detail_misroute"
    rank = 82
    action = "use_image_detail_low_for_classification"
    sentence = "{model} got images in {detail_values} detail for a short classification ({image_count} in one call)."
    adds_up = True
    Thresholds = Thresholds

    def check(self, call: CallContext, memory: Memory) -> Iterator[Finding]:
        event = call.event
        if not event.images or call.output_tokens is None or call.output_tokens > self.limits.max_completion_tokens:
            return
        images = [image for image in event.images if image.detail in ("high", "auto")]
        if images and event.succeeded and (keywords := call.keywords(self.limits.keywords)):
            evidence = {
                "model": event.model,
                "image_count": len(images),
                "detail_values": sorted({image.detail for image in images}),
                "matched_keywords": keywords,
            }
            tokens = sum(max(image.tokens - image.low_detail_tokens, 0) for image in images)
            burn, unpriced = (call.number, call.input_cost(tokens)), (call.number, call.unpriced_input(tokens))
            yield Finding(event.model, 0.75, evidence, [burn], unpriced=[unpriced], shares=call.input_share(tokens))
