"""The images of a request: what they are, and what they cost in tokens."""

import base64
from operator import attrgetter
from typing import Any

from wastewatch.schemas.event import MAX_IMAGES, Image
from wastewatch.schemas.hashing import digest
from wastewatch.sources.providers.image_size import image_size
from wastewatch.sources.providers.image_tokens import has_detail, image_tokens
from wastewatch.sources.providers.perceptual import perceptual_hash
from wastewatch.sources.providers.reading import ChatMessage, Picture

_pictures = attrgetter("pictures")


def describe_images(messages: list[ChatMessage], history: int, model: str) -> list[Image]:
    """The last images. `history` is the number of messages up to and including the last assistant message."""
    if not any(map(_pictures, messages)):
        return []
    found = [(picture, index < history - 1) for index, message in enumerate(messages) for picture in message.pictures]
    return [_describe(picture, in_history, model.lower()) for picture, in_history in found[-MAX_IMAGES:]]


def _describe(picture: Picture, in_history: bool, model: str) -> Image:
    image = Image(in_history=in_history)
    size = None
    if data := _inline_bytes(picture.data):
        image.hash, image.bytes, size = digest(data), len(data), image_size(data)
        if size:
            image.perceptual_hash = perceptual_hash(data, image.hash, size)
    if has_detail(model):
        detail = picture.detail.lower()
        image.detail = "high" if detail == "original" else detail if detail in ("low", "high") else "auto"
        image.low_detail_tokens = image_tokens(model, size, "low")
    image.tokens = image_tokens(model, size, image.detail)
    return image


def _inline_bytes(data: Any) -> bytes:
    if isinstance(data, bytes | bytearray):
        return bytes(data)
    if not isinstance(data, str):
        return b""
    if data[:5].lower() == "data:":
        data = data.partition(",")[2]
    elif ":" in data[:16]:
        return b""
    try:
        # Google's SDK writes the URL-safe alphabet; this reads both.
        return base64.urlsafe_b64decode(data + "==")
    except ValueError:
        return b""
