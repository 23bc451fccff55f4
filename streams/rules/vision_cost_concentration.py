from collections.abc import Iterator

from pydantic import Field

from wastewatch.runtime.settings import Section
from wastewatch.streams.engine.rule import CallContext, Finding, Memory, Rule


class Thresholds(Section):
    image_share_threshold: float = Field(0.80, gt=0, le=1, description="The images' share of the input that fires.")
    max_completion_tokens: int = Field(50, ge=1, le=10**6, description="The output must be below this.")


class VisionCostConcentration(Rule[Thresholds, Memory]):
    """Images are nearly all of a call's input, and the answer is tiny.

    ## What it finds
    A chat call whose provider reports image tokens, as Gemini does, at or above the share of the input, with output
    below the limit. It warns once the burn in one execution reaches `warning_usd`.

    ## Why it costs
    The call pays for pixels that a short answer is unlikely to need. The burn is the image tokens.

    ## Example
    Eight frames of a video go with the question "Anything odd here?", and the answer is "No".

    ## What to check
    Try fewer or smaller images on past inputs, and compare the answers.

    ## How to fix it
    Crop or shrink the images, send fewer frames, or lower the media resolution.

    ## When to ignore it
    It is an inspection that needs every pixel.
    """

    name = "vision_cost_concentration"
    rank = 83
    action = "reduce_image_count_or_resolution"
    sentence = "Images were {image_share:.0%} of the input to {model}, for an answer of {completion_tokens} tokens."
    adds_up = True
    Thresholds = Thresholds

    def check(self, call: CallContext, memory: Memory) -> Iterator[Finding]:
        event, usage = call.event, call.event.usage
        if not (usage and usage.input_image_tokens and usage.input_tokens and usage.output_tokens is not None):
            return
        image_share = usage.input_image_tokens / usage.input_tokens
        if image_share >= self.limits.image_share_threshold and usage.output_tokens < self.limits.max_completion_tokens:
            evidence = {
                "model": event.model,
                "image_tokens": usage.input_image_tokens,
                "prompt_tokens": usage.input_tokens,
                "completion_tokens": usage.output_tokens,
                "image_share": round(image_share, 3),
            }
            tokens = usage.input_image_tokens
            burn, unpriced = (call.number, call.input_cost(tokens)), (call.number, call.unpriced_input(tokens))
            yield Finding(event.model, 0.65, evidence, [burn], unpriced=[unpriced], shares=call.input_share(tokens))
