"""OpenAI chat completions, and the hosts that copy it: Azure, OpenRouter, DeepSeek, Mistral, LiteLLM, vLLM..."""

import re

from wastewatch.sources.json_values import Json, count, obj, objects, string
from wastewatch.sources.providers.openai_content import read_messages, text_in, uses_in
from wastewatch.sources.providers.openai_usage import mark_missing_in_reply, read_fees, read_usage, reported_cost
from wastewatch.sources.providers.parsed_call import ChatMessage, Conversation, ParsedCall, Reply
from wastewatch.sources.providers.streamed import StreamedReply
from wastewatch.sources.providers.wire import Api, Wire

_SEARCH_MODEL = re.compile(r"-search-(?:preview|api)|:online")


def read(wire: Wire) -> ParsedCall:
    body, reply = _from_stream(wire.chunks) if wire.chunks else (wire.body, _reply(wire.body))
    usage = obj(body.get("usage") or obj(body.get("x_groq")).get("usage"))
    choice = _first_choice(body)
    counts = read_usage(usage, wire.provider, wire.request)
    mark_missing_in_reply(counts, usage, string(body.get("model") or wire.request.get("model")))
    if counts.input_tokens is not None and not counts.web_searches:
        counts.web_searches = int(_always_searches(wire.request))
    return ParsedCall(
        id=body.get("id"),
        model=body.get("model"),
        error=choice.get("error") or (body if body.get("object") == "error" else ""),
        usage=counts,
        service_tier=body.get("service_tier") or usage.get("service_tier"),
        speed=usage.get("speed"),
        reported_cost_usd=reported_cost(usage),
        fees=read_fees(usage, wire.request) if counts.input_tokens is not None else {},
        identity=wire.identity(),
        conversation=_conversation(wire.request),
        reply=reply,
        cache_miss_reason=obj(body.get("prompt_cache_diagnostics")).get("reason"),
    )


def _always_searches(request: Json) -> bool:
    """OpenAI's search models and OpenRouter's web plugin bill a search for each call, and do not report it."""
    plugins = [plugin.get("id") for plugin in objects(request.get("plugins")) if plugin.get("enabled", True)]
    return "web" in plugins or bool(_SEARCH_MODEL.search(string(request.get("model"))))


def _conversation(request: Json) -> Conversation | None:
    if isinstance(request.get("prompt"), str):
        return Conversation(messages=[ChatMessage("user", request["prompt"])])
    if "messages" not in request:
        return None
    tools = objects(request.get("tools") or request.get("functions"))
    return Conversation(messages=read_messages(request["messages"]), tools=tools)


def _first_choice(body: Json) -> Json:
    for choice in objects(body.get("choices")):
        if not count(choice, "index"):
            return choice
    return {}


def _text(choice: Json, message: Json) -> str:
    other = message.get("refusal") or obj(message.get("audio")).get("transcript") or choice.get("text")
    return text_in(message.get("content"), "") or string(other)


def _reply(body: Json) -> Reply | None:
    choice = _first_choice(body)
    message = obj(choice.get("message"))
    return Reply(_text(choice, message), uses_in(message)) if choice else None


def _from_stream(chunks: list[Json]) -> tuple[Json, Reply]:
    body: Json = {}
    reply = StreamedReply()
    for chunk in chunks:
        body |= {key: value for key, value in chunk.items() if value}
        choice = _first_choice(chunk)
        delta = obj(choice.get("delta"))
        reply.add_text(_text(choice, delta))
        indexes = [call.get("index") for call in objects(delta.get("tool_calls"))]
        for index, use in zip([*indexes, "legacy"], uses_in(delta), strict=False):
            # Some hosts give every call index 0, and tell them apart by id alone.
            current = reply.use_at(index)
            if current is None or (use.name and use.id and use.id != current.id):
                reply.start_use(index, use)
            else:
                current.name = current.name or use.name
            reply.add_arguments(index, use.arguments)
    return body, reply.finish()


API = Api("openai.chat", r"(?:/deployments/(?P<model>[^/]+))?(?:/chat)?/completions", read)
