"""Amazon Bedrock's InvokeModel. Each vendor has its own bodies, so their shape picks the reader."""

from msgspec.structs import replace

from wastewatch.schemas.event import Usage
from wastewatch.sources.json_values import Json, count, obj, objects, part, string
from wastewatch.sources.providers.apis import anthropic, bedrock, openai_chat
from wastewatch.sources.providers.inputs import embedded, embedding_options
from wastewatch.sources.providers.parsed_call import ChatMessage, Conversation, ParsedCall
from wastewatch.sources.providers.streamed import unwrapped
from wastewatch.sources.providers.wire import Api, Wire

_METRICS = "amazon-bedrock-invocationMetrics"
TIER_HEADERS = ("x-amzn-bedrock-service-tier", "x-amzn-bedrock-performanceconfig-latency")


def read(wire: Wire) -> ParsedCall:
    wire = replace(wire, chunks=[unwrapped(chunk) for chunk in wire.chunks])
    parts = wire.chunks or [wire.body]
    keys = {key for each in parts for key in each}
    if "anthropic_version" in wire.request or parts[0].get("type") in ("message", "message_start"):
        # Behind an inference profile or provisioned throughput, only the reply names the model.
        parsed = anthropic.read(wire)
    elif "choices" in keys:
        parsed = replace(openai_chat.read(wire), model="")
    elif "embed" in wire.path["model"] or keys & {"embedding", "embeddings"}:
        parsed = _embedding(wire)
    elif "messages" in wire.request or keys & {"output", "messageStart", "contentBlockDelta"}:
        parsed = bedrock.read(wire)
    else:
        parsed = _completion(wire)
    if parsed.usage is None or parsed.usage.output_tokens is None:
        parsed.usage = _metered(obj(parts[-1].get(_METRICS))) or parsed.usage
    parsed.identity = parsed.identity and parsed.identity | wire.path
    return parsed


def with_tier_headers(parsed: ParsedCall, headers: Json) -> ParsedCall:
    """The body is the vendor's, so only the reply's headers say on what tier and at what speed it was served."""
    found = {name.lower(): value for name, value in headers.items()}
    tier, speed = map(found.get, TIER_HEADERS)
    return replace(parsed, service_tier=tier or parsed.service_tier, speed=speed or parsed.speed)


def _embedding(wire: Wire) -> ParsedCall:
    tokens = count(wire.body, "inputTextTokenCount")
    return ParsedCall(
        kind="embedding",
        usage=None if tokens is None else Usage(input_tokens=tokens, output_tokens=0),
        identity=wire.identity(),
        inputs=embedded(wire.request.get("inputText", wire.request.get("texts")), embedding_options(wire.request)),
    )


def _completion(wire: Wire) -> ParsedCall:
    """Llama and Titan count their tokens in the body. Other models count them only in a stream."""
    body, results = wire.body, objects(wire.body.get("results"))
    made = sum(part(result, "tokenCount") for result in results) if results else count(body, "generation_token_count")
    prompt = string(wire.request.get("prompt") or wire.request.get("inputText"))
    return ParsedCall(
        kind="chat" if prompt else "other",
        usage=Usage(input_tokens=count(body, "prompt_token_count", "inputTextTokenCount"), output_tokens=made),
        identity=wire.identity() if prompt else None,
        conversation=Conversation(messages=[ChatMessage("user", prompt)]) if prompt else None,
    )


def _metered(metrics: Json) -> Usage | None:
    totals = {"inputTokens": metrics.get("inputTokenCount"), "outputTokens": metrics.get("outputTokenCount")}
    return bedrock.read_usage(metrics | totals) if metrics else None


API = Api(
    "bedrock.invoke", r"/model/(?:.*/)?(?P<model>(?![\w.-]*anthropic\.)[^/]+)/invoke(?:-with-response-stream)?", read
)
