"""Rerank, which Cohere bills by the search and Voyage by the token."""

from wastewatch.schemas.event import Usage
from wastewatch.sources.json_values import count, obj, part
from wastewatch.sources.providers.inputs import reranked
from wastewatch.sources.providers.parsed_call import ParsedCall
from wastewatch.sources.providers.wire import Api, Wire


def read(wire: Wire) -> ParsedCall:
    billed = obj(obj(wire.body.get("meta")).get("billed_units") or wire.body.get("usage"))
    tokens = count(billed, "total_tokens", "input_tokens")
    searches = part(billed, "search_units")
    return ParsedCall(
        kind="rerank",
        id=wire.body.get("id"),
        model=wire.body.get("model"),
        usage=Usage(input_tokens=tokens, output_tokens=None if tokens is None else 0, rerank_searches=searches),
        identity=wire.identity(),
        inputs=reranked(wire.request.get("query"), wire.request.get("documents")),
    )


API = Api("rerank", r"/rerank", read)
