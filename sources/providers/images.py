"""The images of a request: their sizes, what they cost in tokens, and hashes by which to know them again."""

import base64
import io
import os
import re
import struct
import threading
from functools import cache
from importlib.util import find_spec
from math import ceil, cos, pi, sqrt
from operator import attrgetter, mul
from statistics import median
from typing import Any

from cachetools import LRUCache, cached

from wastewatch.schemas.event import MAX_IMAGES, Image
from wastewatch.schemas.hashes import digest
from wastewatch.sources.providers.parsed_call import ChatMessage, Picture

Size = tuple[int, int]

_JPEG_FRAMES = frozenset(range(0xC0, 0xD0)) - {0xC4, 0xC8, 0xCC}
_MAX_JPEG_SEGMENTS = 1000
_MAX_SIDE = 100_000
ASSUMED_SIZE = (1024, 1024)

_OPENAI = re.compile(r"gpt|(?<![a-z0-9])o\d|computer-use")
# Base tokens, and tokens for each 512-pixel tile.
_TILED = [
    (re.compile(r"4o-mini"), 2833, 5667),
    (re.compile(r"gpt-5"), 70, 140),
    (re.compile(r"(?<![a-z0-9])o[13]"), 75, 150),
    (re.compile(r"computer-use"), 65, 129),
]
# Tokens for each 32-pixel patch.
_PATCHED = [
    (re.compile(r"gpt-4\.1-mini"), 1.62),
    (re.compile(r"gpt-4\.1-nano"), 2.46),
    (re.compile(r"gpt-5[.\d]*-nano"), 1.5),
    (re.compile(r"gpt-5-mini|gpt-5\.[2-9]"), 1.2),
    (re.compile(r"o4-mini"), 1.72),
]
MAX_PIXELS = 25_000_000

_SIDE = 32
_COSINES = [[cos(pi * k * (2 * n + 1) / (2 * _SIDE)) for n in range(_SIDE)] for k in range(8)]
_REMEMBERED = 4096

_lock = threading.Lock()
os.register_at_fork(before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release)
_pictures = attrgetter("pictures")


def image_size(data: bytes) -> Size | None:
    """For PNG, JPEG, GIF and WebP; None for anything else, or a broken header."""
    try:
        width, height = _claimed_size(data)
    except struct.error:
        return None
    return (width, height) if 0 < width <= _MAX_SIDE and 0 < height <= _MAX_SIDE else None


def _claimed_size(data: bytes) -> tuple[int, ...]:
    if data.startswith(b"\x89PNG") and data[12:16] == b"IHDR":
        return struct.unpack_from(">II", data, 16)
    if data.startswith(b"GIF8"):
        return struct.unpack_from("<HH", data, 6)
    if data.startswith(b"\xff\xd8"):
        return _jpeg_size(data)
    if data[8:16] == b"WEBPVP8 ":
        return tuple(side & 0x3FFF for side in struct.unpack_from("<HH", data, 26))
    if data[8:16] == b"WEBPVP8L":
        (bits,) = struct.unpack_from("<I", data, 21)
        return (bits & 0x3FFF) + 1, (bits >> 14 & 0x3FFF) + 1
    if data[8:16] == b"WEBPVP8X":
        return tuple(int.from_bytes(side, "little") + 1 for side in struct.unpack_from("3s3s", data, 24))
    return 0, 0


def _jpeg_size(data: bytes) -> tuple[int, ...]:
    position = 2
    for _ in range(_MAX_JPEG_SEGMENTS):
        marker, length = struct.unpack_from(">xBH", data, position)
        if marker in _JPEG_FRAMES:
            return struct.unpack_from(">HH", data, position + 5)[::-1]
        position += 1 if marker == 0xFF else length + 2
    return 0, 0


def has_detail(model: str) -> bool:
    """Whether the model is one of OpenAI's, where the caller chooses the detail."""
    return bool(_OPENAI.search(model))


def image_tokens(model: str, size: Size | None, detail: str) -> int:
    """An image of unknown size counts as ASSUMED_SIZE, and an unknown vendor as Anthropic."""
    width, height = size or ASSUMED_SIZE
    if has_detail(model):
        return _openai(model, width, height, detail == "low")
    if "gemini" in model:
        return _gemini(model, width, height)
    scale = min(1, 1568 / max(width, height))
    return min(ceil(width * height * scale * scale / 750), 1600)


def _openai(model: str, width: float, height: float, low: bool) -> int:
    for pattern, multiplier in _PATCHED:
        if pattern.search(model):
            scale = min(1, 512 / max(width, height) if low else sqrt(1536 * 32 * 32 / (width * height)))
            return ceil(min(ceil(width * scale / 32) * ceil(height * scale / 32), 1536) * multiplier)
    base, per_tile = next(((base, tile) for pattern, base, tile in _TILED if pattern.search(model)), (85, 170))
    if low:
        return base
    scale = min(1, 2048 / max(width, height), 768 / min(width, height))
    return base + per_tile * ceil(max(round(width * scale), 1) / 512) * ceil(max(round(height * scale), 1) / 512)


def _gemini(model: str, width: int, height: int) -> int:
    if not re.search(r"gemini-[12]", model):
        return 1120
    if max(width, height) <= 384:
        return 258
    tile = min(max(min(width, height) / 1.5, 256), 768)
    return 258 * ceil(width / tile) * ceil(height / tile)


def perceptual_hash(data: bytes, exact_hash: str, size: Size) -> str:
    """Empty without Pillow, for a broken image, for one of a single colour, and past MAX_PIXELS."""
    if size[0] * size[1] > MAX_PIXELS or not _has_pillow():
        return ""
    return _hash_once(exact_hash, data)


@cached(LRUCache(_REMEMBERED), key=lambda exact_hash, data: exact_hash, lock=_lock)
def _hash_once(exact_hash: str, data: bytes) -> str:
    return _hash(_thumbnail(data))


@cache
def _has_pillow() -> bool:
    return find_spec("PIL") is not None


def _thumbnail(data: bytes) -> bytes:
    from PIL import Image

    try:
        with Image.open(io.BytesIO(data), formats=("PNG", "JPEG", "GIF", "WEBP")) as image:
            if image.width * image.height > MAX_PIXELS:
                return b""
            image.draft("L", (8 * _SIDE, 8 * _SIDE))
            return image.convert("L").resize((_SIDE, _SIDE), Image.Resampling.LANCZOS, reducing_gap=4).tobytes()
    except Exception:  # Pillow's decoders raise many types on broken data.
        return b""


def _hash(pixels: bytes) -> str:
    if len(set(pixels)) < 2:
        return ""
    rows = [pixels[start : start + _SIDE] for start in range(0, len(pixels), _SIDE)]
    across = [[sum(map(mul, row, wave)) for row in rows] for wave in _COSINES]
    lowest = [round(sum(map(mul, column, wave)), 6) for wave in _COSINES for column in across]
    middle = median(lowest)
    return f"{sum(1 << bit for bit, value in enumerate(reversed(lowest)) if value > middle):016x}"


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
