"""The events of Bedrock's InvokeModelWithResponseStream, which wraps each model's own."""

import base64
from contextlib import suppress

from wastewatch.sources.json_text import parse_if_json
from wastewatch.sources.loose import Json, obj


def unwrapped(chunk: Json) -> Json:
    """boto3 hands over the payload as bytes, and the wire has it in base64. Any other event stays as it is."""
    payload = obj(chunk.get("chunk", chunk)).get("bytes")
    if isinstance(payload, str):
        with suppress(ValueError):
            payload = base64.b64decode(payload)
    return obj(parse_if_json(payload.decode(errors="replace"))) if isinstance(payload, bytes) else chunk
