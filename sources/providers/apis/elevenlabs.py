"""ElevenLabs text to speech, whole or streamed, with or without timestamps."""

from wastewatch.schemas.event import Usage
from wastewatch.sources.json_values import string
from wastewatch.sources.providers.inputs import spoken
from wastewatch.sources.providers.parsed_call import ParsedCall
from wastewatch.sources.providers.wire import Api, Wire

_DEFAULT_MODEL = "eleven_multilingual_v2"


def read(wire: Wire) -> ParsedCall:
    text, voice = string(wire.request.get("text")), wire.path["voice"]
    return ParsedCall(
        kind="speech",
        model=wire.request.get("model_id") or _DEFAULT_MODEL,
        usage=Usage(characters=len(text)) if wire.succeeded else None,
        identity=(identity := wire.identity()) and identity | {"voice": voice, "options": wire.options()},
        inputs=spoken(text),
        voice=voice,
    )


API = Api("elevenlabs.speech", r"/text-to-speech/(?P<voice>[^/]+)(?:/stream)?(?:/with-timestamps)?", read)
