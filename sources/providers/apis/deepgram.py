"""Deepgram transcription of a file, a URL or a live stream. A live reply is its Metadata message, or all messages."""

from wastewatch.schemas.event import Usage
from wastewatch.sources.json_values import Json, amount, obj, part
from wastewatch.sources.providers.inputs import audio_hash
from wastewatch.sources.providers.parsed_call import ParsedCall
from wastewatch.sources.providers.wire import Api, Wire

_MAX_CHANNELS = 100


def read(wire: Wire) -> ParsedCall:
    metadata = _metadata(wire.chunks or [wire.body])
    multichannel = wire.option("multichannel").lower() == "true"
    channels = min(part(metadata, "channels") or part({"asked": wire.option("channels")}, "asked"), _MAX_CHANNELS)
    seconds = amount(metadata.get("duration")) or 0.0
    model = obj(next(iter(obj(metadata.get("model_info")).values()), None))
    audio = wire.request.get("url") or audio_hash(wire.request) or metadata.get("sha256")
    return ParsedCall(
        kind="transcription",
        id=metadata.get("request_id"),
        model=wire.option("model") or model.get("arch") or model.get("name"),
        usage=Usage(audio_seconds=seconds * (max(channels, 1) if multichannel else 1)),
        identity={"audio": audio, "options": wire.options()} if audio and audio != "incomplete" else None,
        channels=channels,
        multichannel=multichannel,
    )


def _metadata(messages: list[Json]) -> Json:
    for message in reversed(messages):
        if message.get("type") == "Metadata":
            return message
    last = messages[-1]
    if last.get("type") == "Results":
        # The stream closed without its summary; the last result says how far the audio got.
        heard = (amount(last.get("start")) or 0) + (amount(last.get("duration")) or 0)
        return obj(last.get("metadata")) | {"duration": heard}
    return obj(last.get("metadata")) or last


API = Api("deepgram.listen", r"/v[12]/listen", read)
