"""Cohere embed, versions 1 and 2."""

from wastewatch.schemas.event import Usage
from wastewatch.sources.json_values import count, obj, part
from wastewatch.sources.providers.inputs import embedded, embedding_options
from wastewatch.sources.providers.parsed_call import ParsedCall
from wastewatch.sources.providers.wire import Api, Wire


def read(wire: Wire) -> ParsedCall:
    request = wire.request
    billed = obj(obj(wire.body.get("meta")).get("billed_units"))
    text, images = count(billed, "input_tokens"), part(billed, "image_tokens")
    usage = Usage(input_tokens=(text or 0) + images, output_tokens=0, input_image_tokens=images)
    contents = request.get("texts") or request.get("inputs") or request.get("images")
    return ParsedCall(
        kind="embedding",
        id=wire.body.get("id"),
        usage=usage if text is not None or images else None,
        identity=wire.identity(),
        inputs=embedded(contents, embedding_options(request)),
    )


API = Api("cohere.embed", r"/v[12]/embed", read)
