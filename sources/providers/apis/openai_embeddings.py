"""OpenAI embeddings, and the hosts that copy it: Azure, Voyage, Mistral..."""

from wastewatch.schemas.event import Usage
from wastewatch.sources.json_values import count, obj
from wastewatch.sources.providers.inputs import embedded, embedding_options
from wastewatch.sources.providers.openai_usage import reported_cost
from wastewatch.sources.providers.parsed_call import ParsedCall
from wastewatch.sources.providers.wire import Api, Wire


def read(wire: Wire) -> ParsedCall:
    usage = obj(wire.body.get("usage"))
    tokens = count(usage, "prompt_tokens", "input_tokens", "total_tokens")
    return ParsedCall(
        kind="embedding",
        id=wire.body.get("id"),
        model=wire.body.get("model"),
        usage=None if tokens is None else Usage(input_tokens=tokens, output_tokens=0),
        reported_cost_usd=reported_cost(usage),
        identity=wire.identity(),
        inputs=embedded(wire.request.get("input", wire.request.get("inputs")), embedding_options(wire.request)),
    )


API = Api("openai.embeddings", r"(?:/deployments/(?P<model>[^/]+))?/(?:multimodal|contextualized)?embeddings", read)
