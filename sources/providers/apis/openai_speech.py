"""OpenAI text to speech."""

from wastewatch.sources.json_values import obj, string
from wastewatch.sources.providers.inputs import spoken
from wastewatch.sources.providers.openai_usage import read_usage
from wastewatch.sources.providers.parsed_call import ParsedCall
from wastewatch.sources.providers.wire import Api, Wire


def read(wire: Wire) -> ParsedCall:
    text, voice = string(wire.request.get("input")), wire.request.get("voice")
    usage = read_usage(obj(wire.chunks[-1].get("usage")) if wire.chunks else {}, wire.provider)
    usage.output_audio_tokens = usage.output_tokens or 0
    if wire.succeeded and usage.input_tokens is None:
        usage.characters = len(text)
    return ParsedCall(
        kind="speech",
        usage=usage,
        identity=wire.identity(),
        inputs=spoken(text),
        voice=string(obj(voice).get("id", voice)),
    )


API = Api("openai.speech", r"(?:/deployments/(?P<model>[^/]+))?/audio/speech", read)
