import base64
import io
import random
import subprocess
import sys

import pytest
from PIL import Image

from tests.sources.wire_samples import CHATS, DATA_URL, PICTURE, chat, read, user
from wastewatch.schemas.hashes import digest
from wastewatch.sources.providers.images import image_size, image_tokens


def photo(seed, size=(320, 200)):
    return Image.frombytes("RGB", (8, 8), random.Random(seed).randbytes(192)).resize(size, Image.Resampling.BICUBIC)


def saved(image, form="PNG", **options):
    buffer = io.BytesIO()
    image.save(buffer, form, **options)
    return buffer.getvalue()


def sent(source, model="gpt-4o", **detail):
    url = source if isinstance(source, str) else "data:image/png;base64," + base64.b64encode(source).decode()
    return read(chat([user([{"type": "image_url", "image_url": {"url": url, **detail}}])], model=model)).images[0]


@pytest.mark.parametrize(
    ("form", "options"),
    [
        ("PNG", {}),
        ("GIF", {}),
        ("JPEG", {"comment": "x" * 999}),
        ("JPEG", {"progressive": True}),
        ("WEBP", {}),
        ("WEBP", {"lossless": True}),
        ("WEBP", {"xmp": b"<x/>"}),
    ],
)
def test_the_size_comes_from_the_header(form, options):
    data = saved(photo(1), form, **options)
    assert image_size(data) == (320, 200)
    assert {image_size(data[:end]) for end in range(40)} <= {None, (320, 200)}


@pytest.mark.parametrize(
    ("model", "size", "detail", "tokens"),
    [
        ("gpt-4o", (1024, 1024), "high", 765),
        ("gpt-4o", (2048, 4096), "auto", 1105),
        ("gpt-4o", (4096, 8192), "low", 85),
        ("gpt-4o-mini", (512, 512), "high", 8500),
        ("gpt-5-mini", (1280, 720), "auto", 1104),
        ("claude-sonnet-4-6", (1000, 1000), "", 1334),
        ("gemini-2.5-flash", (384, 300), "", 258),
        ("gemini-2.5-flash", (960, 540), "", 1548),
    ],
)
def test_tokens_follow_each_vendors_formula(model, size, detail, tokens):
    assert image_tokens(model, size, detail) == tokens


def test_detail_is_a_choice_only_on_openai_models():
    unset, low, other = sent(DATA_URL), sent(DATA_URL, detail="low"), sent(DATA_URL, "claude-sonnet-4-6", detail="high")
    assert (unset.detail, unset.tokens, unset.low_detail_tokens, unset.in_history) == ("auto", 425, 85, False)
    assert (low.detail, low.tokens, other.detail) == ("low", 85, "")


def test_a_remote_image_has_no_hash():
    image = sent("https://example.com/cat.png")
    assert (image.hash, image.bytes, image.tokens) == ("", 0, 765)


@pytest.mark.parametrize("encode", [bytes, lambda data: base64.urlsafe_b64encode(data).decode().rstrip("=")])
def test_the_hash_is_of_the_bytes_however_they_were_encoded(encode):
    data = PICTURE + b"\xfb\xff\xfe" * 9
    messages = [user([{"image": {"source": {"bytes": encode(data)}}}])]
    assert read(CHATS["bedrock.converse"] | {"request": {"messages": messages}}).images[0].hash == digest(data)


def test_the_perceptual_hash_survives_resizing_and_tells_pictures_apart():
    def distance(first, second):
        return (int(sent(first).perceptual_hash, 16) ^ int(sent(second).perceptual_hash, 16)).bit_count()

    assert distance(saved(photo(1)), saved(photo(1, (900, 560)), "JPEG", quality=50)) <= 6
    assert distance(saved(photo(1)), saved(photo(2))) > 16


def test_blank_and_broken_images_have_only_an_exact_hash():
    for data in (saved(Image.new("RGB", (50, 50), "red")), saved(photo(1))[:200]):
        assert (sent(data).hash, sent(data).perceptual_hash) == (digest(data), "")


def test_reading_an_image_loads_no_numpy():
    script = (
        "import sys; from wastewatch.sources.providers.images import perceptual_hash;"
        "print(len(perceptual_hash(sys.stdin.buffer.read(), '', (320, 200))), 'numpy' in sys.modules)"
    )
    output = subprocess.run([sys.executable, "-c", script], input=saved(photo(1)), capture_output=True, check=True)
    assert output.stdout.split() == [b"16", b"False"]
