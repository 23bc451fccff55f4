"""A payload's request and reply, put back into the shapes that the providers' readers take."""

from typing import Any

from msgspec.structs import replace

from wastewatch.schemas.event import Usage
from wastewatch.sources.json_values import Json, amount, canonical, count, obj, objects, part, string
from wastewatch.sources.providers.apis import (
    anthropic,
    openai_chat,
    openai_embeddings,
    openai_images,
    openai_responses,
    openai_speech,
    openai_transcription,
    rerank,
)
from wastewatch.sources.providers.parsed_call import ParsedCall
from wastewatch.sources.providers.wire import Api, Wire

_APIS: dict[str, tuple[Api, str]] = {
    "completion": (openai_chat.API, "messages"),
    "text_completion": (openai_chat.API, "messages"),
    "anthropic_messages": (anthropic.API, "messages"),
    "responses": (openai_responses.API, "input"),
    "embedding": (openai_embeddings.API, "input"),
    "rerank": (rerank.API, "query"),
    "speech": (openai_speech.API, "input"),
    "transcription": (openai_transcription.API, "file"),
    "image_generation": (openai_images.API, "prompt"),
    "image_edit": (openai_images.API, "prompt"),
}
"""By call type: the reader of its request, and the key under which that takes what LiteLLM calls `messages`."""
_COUNTS = ("prompt_tokens", "completion_tokens", "total_tokens")
_REDACTED = "redacted-by-litellm"
_PLACEHOLDERS = (_REDACTED, "default-message-value")
_CUT_FILE = b"[base64_data truncated"


def is_model_call(payload: Json) -> bool:
    """The proxy also logs fetches of files, batches and earlier responses, which may repeat a call's usage."""
    passed_through = payload.get("call_type") == "pass_through_endpoint" and part(payload, "total_tokens")
    return bool(_api(payload) or passed_through or amount(payload.get("response_cost")))


def read_bodies(payload: Json, provider: str, model: str, *, succeeded: bool) -> ParsedCall:
    api, key = _api(payload) or (None, "")
    parameters, body = obj(payload.get("model_parameters")), obj(payload.get("response"))
    messages = payload.get("messages")
    is_hidden = hides_text([messages, *(message.get("content") for message in objects(messages))])
    given = None if is_hidden else _input(messages, api)
    # Without its documents, every search for one query would look like the same request.
    is_known = bool(api and given) and (api is not rerank.API or "documents" in parameters)
    request = parameters | {"model": model, key: given} if is_known else {}

    def read(reader: Api, reply: Json) -> ParsedCall:
        wire = Wire(provider=provider, path={}, query={}, request=request, body=reply, chunks=[], succeeded=succeeded)
        return reader.read(wire)

    usage = _usage(payload, body)
    # Whichever API was called, the reply is mostly logged as a chat completion.
    replying = _chat_api(body) or (openai_chat.API if api is anthropic.API else api)
    has_own_usage = replying is anthropic.API and "input_tokens" in obj(body.get("usage"))
    if replying is anthropic.API and not has_own_usage:
        parsed = replace(read(replying, body), usage=read(openai_chat.API, {"usage": usage}).usage)
    else:
        parsed = read(replying or openai_chat.API, body if has_own_usage else body | {"usage": usage})
    if replying is None:
        parsed.kind = "other"
    elif api and api is not replying:
        asked = read(api, {"usage": usage})
        parsed.identity, parsed.conversation = asked.identity, asked.conversation

    if api is anthropic.API and parsed.identity:
        # A system prompt in blocks is left out, so only the size tells two such requests apart.
        parsed.identity["input_tokens"] = parsed.usage and parsed.usage.input_tokens
        if not (parsed.cache_miss_reason or _has_system_prompt(parsed)):
            parsed.cache_miss_reason = "system_not_logged"
    if parsed.reply and (is_hidden or hides_text([parsed.reply.text, *(use.arguments for use in parsed.reply.uses)])):
        parsed.reply = None
    if _CUT_FILE in canonical(given):
        _forget_files(parsed)
    if parsed.usage == Usage(input_tokens=0, output_tokens=0):
        parsed.usage = None
    requested = parameters.get("service_tier")
    parsed.service_tier = parsed.service_tier or ("" if requested == "auto" else requested)
    if "batch" in string(payload.get("call_type")):
        parsed.service_tier = "batch"
    parsed.region = parsed.region or usage.get("inference_geo")
    return parsed


def _has_system_prompt(parsed: ParsedCall) -> bool:
    found = parsed.conversation
    return bool(found and (found.system or any(message.role == "system" for message in found.messages)))


def _api(payload: Json) -> tuple[Api, str] | None:
    name = string(payload.get("call_type"))
    return _APIS.get(name) or _APIS.get(name.removeprefix("a"))


def _chat_api(body: Json) -> Api | None:
    if "choices" in body:
        return openai_chat.API
    if "stop_reason" in body:
        return anthropic.API
    return openai_responses.API if isinstance(body.get("output"), list) else None


def hides_text(texts: list[Any]) -> bool:
    """Whether LiteLLM put a placeholder where a text was. Equal placeholders are not equal requests."""
    return any(text in _PLACEHOLDERS for text in texts)


def _input(messages: Any, api: Api | None) -> Any:
    """LiteLLM turns any text that it is given into a user's message."""
    if api in (openai_chat.API, anthropic.API, openai_responses.API):
        # Some of its loggers cut a long history, and write what is left as one string.
        is_prompt = isinstance(messages, str) and messages and not messages.startswith("[{")
        return [{"role": "user", "content": messages}] if is_prompt else objects(messages)
    items = messages if isinstance(messages, list) else [messages] if messages else []
    texts = [item["content"] if obj(item).keys() == {"role", "content"} else item for item in items]
    return texts if api is openai_embeddings.API else next(iter(texts), None)


def _usage(payload: Json, body: Json) -> Json:
    """In the terms of OpenAI's chat API, so the input includes the cache. A failure has only zeros."""
    hidden = obj(payload.get("hidden_params"))
    places = (obj(payload.get("metadata")).get("usage_object"), body.get("usage"), hidden.get("usage_object"))
    totals = {key: payload.get(key) for key in _COUNTS}
    for usage in map(obj, (*places, totals)):
        if any(count(usage, key) for key in (*_COUNTS, "input_tokens", "seconds")):
            return usage
    return {}


def _forget_files(parsed: ParsedCall) -> None:
    """LiteLLM logs only the size of an inline file, so two requests that look the same may not be."""
    parsed.identity = None
    for message in parsed.conversation.messages if parsed.conversation else ():
        message.pictures = [replace(picture, data=None) for picture in message.pictures]
