"""OpenAI audio transcriptions and translations. The request is the upload's form fields."""

from wastewatch.sources.json_values import amount, obj, part
from wastewatch.sources.providers.inputs import audio_hash
from wastewatch.sources.providers.openai_usage import read_usage
from wastewatch.sources.providers.parsed_call import ParsedCall
from wastewatch.sources.providers.wire import Api, Wire


def read(wire: Wire) -> ParsedCall:
    body = next((chunk for chunk in reversed(wire.chunks) if chunk.get("usage")), wire.body)
    counts = obj(body.get("usage"))
    usage = read_usage(counts, wire.provider)
    usage.input_audio_tokens = usage.input_audio_tokens or part(obj(counts.get("input_token_details")), "audio_tokens")
    if usage.input_tokens is None:
        usage.audio_seconds = amount(counts.get("seconds")) or amount(body.get("duration")) or 0.0
    return ParsedCall(
        kind="transcription",
        model=body.get("model"),
        usage=usage,
        identity=wire.identity() if audio_hash(wire.request) or wire.request.get("url") else None,
    )


API = Api("openai.transcription", r"(?:/deployments/(?P<model>[^/]+))?/audio/trans(?:criptions|lations)", read)
