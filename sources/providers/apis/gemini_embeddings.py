"""Gemini embeddings: embedContent, batchEmbedContents, and Vertex AI's predict."""

from typing import Any

from wastewatch.schemas.event import Usage
from wastewatch.sources.json_values import Json, count, obj, objects, part
from wastewatch.sources.providers.inputs import embedded_each, embedding_options
from wastewatch.sources.providers.parsed_call import ParsedCall
from wastewatch.sources.providers.wire import Api, Wire


def read(wire: Wire) -> ParsedCall:
    request = wire.request
    entries = objects(request.get("requests") or request.get("instances")) or [request]
    shared = embedding_options(obj(request.get("parameters")))
    tokens = count(obj(wire.body.get("usageMetadata")), "promptTokenCount") or sum(
        part(obj(obj(prediction.get("embeddings")).get("statistics")), "token_count")
        for prediction in objects(wire.body.get("predictions"))
    )
    return ParsedCall(
        kind="embedding",
        usage=Usage(input_tokens=tokens, output_tokens=0) if tokens else None,
        identity=wire.identity(),
        inputs=embedded_each((_content(entry), shared | embedding_options(entry)) for entry in entries),
    )


def _content(entry: Json) -> Any:
    content = entry.get("content")
    match obj(content).get("parts"):
        case [{"text": str(text)}]:
            return text
    return content


API = Api("gemini.embed", r"/models/(?=[^/:]*embed)(?P<model>[^/:]+):(?:embedContent|batchEmbedContents|predict)", read)
