"""OpenAI image generation and editing. Only its usage is read."""

from wastewatch.sources.json_values import obj
from wastewatch.sources.providers.openai_usage import read_usage, reported_cost
from wastewatch.sources.providers.parsed_call import ParsedCall
from wastewatch.sources.providers.wire import Api, Wire


def read(wire: Wire) -> ParsedCall:
    body = wire.chunks[-1] if wire.chunks else wire.body
    usage = read_usage(obj(body.get("usage")), wire.provider)
    usage.output_image_tokens = usage.output_image_tokens or usage.output_tokens or 0
    # No identity: asking again for the same picture is how one gets another.
    return ParsedCall(kind="other", usage=usage, reported_cost_usd=reported_cost(obj(body.get("usage"))))


API = Api("openai.images", r"(?:/deployments/(?P<model>[^/]+))?/images/(?:generations|edits)", read)
