import pytest

from tests.sources.wire_samples import OTHERS, QUESTION, read
from wastewatch.schemas.event import Input, Usage
from wastewatch.schemas.hashes import digest

SEVEN = Usage(input_tokens=7, output_tokens=0)
SPOKEN = Usage(characters=len(QUESTION))
EXPECTED = {
    "openai.embeddings": ("embedding", "openai", "text-embedding-3-small", SEVEN),
    "openai.embeddings/voyage": ("embedding", "voyageai", "voyage-3.5", SEVEN),
    "cohere.embed": ("embedding", "cohere", "embed-v4.0", SEVEN),
    "gemini.embed": ("embedding", "google", "gemini-embedding-001", SEVEN),
    "rerank/cohere": ("rerank", "cohere", "rerank-2", Usage(rerank_searches=2)),
    "rerank/voyage": ("rerank", "voyageai", "rerank-2", SEVEN),
    "openai.transcription": ("transcription", "openai", "whisper-1", Usage(audio_seconds=12)),
    "openai.speech": ("speech", "openai", "tts-1", SPOKEN),
    "openai.images": (
        "other",
        "openai",
        "gpt-image-1",
        Usage(input_tokens=7, output_tokens=272, output_image_tokens=272),
    ),
    "deepgram.listen": ("transcription", "deepgram", "nova-3", Usage(audio_seconds=61)),
    "elevenlabs.speech": ("speech", "elevenlabs", "eleven_multilingual_v2", SPOKEN),
}


def changed(name, **request):
    return read(OTHERS[name] | {"request": OTHERS[name]["request"] | request})


@pytest.mark.parametrize("name", OTHERS)
def test_each_api_reports_what_it_bills(name):
    event = read(OTHERS[name])
    assert (event.kind, event.provider, event.model, event.usage) == EXPECTED[name]


@pytest.mark.parametrize("name", OTHERS)
def test_a_refused_call_bills_nothing(name):
    event = read(OTHERS[name] | {"status": 429, "response": {"detail": {"status": "too_many_requests"}}})
    assert (event.usage, event.error) == (None, "too_many_requests")


@pytest.mark.parametrize("name", [name for name in OTHERS if "embed" in name])
def test_each_embedded_text_has_its_own_hash(name):
    assert read(OTHERS[name]).inputs == [Input(hash=digest("Oslo"), length=4), Input(hash=digest("Bergen"), length=6)]


def test_a_text_is_the_same_alone_and_in_a_batch_but_not_at_other_dimensions():
    oslo = read(OTHERS["openai.embeddings"]).inputs[0]
    assert changed("openai.embeddings", input="Oslo", encoding_format="base64").inputs == [oslo]
    assert changed("openai.embeddings", input="Oslo", dimensions=256).inputs != [oslo]


def test_token_ids_are_one_input_for_each_list():
    alone, batch = (changed("openai.embeddings", input=ids).inputs for ids in ([1, 2, 3], [[1, 2, 3], [4]]))
    assert ([item.length for item in batch], alone) == ([3, 1], batch[:1])


def test_a_rerank_is_its_query_and_documents_whatever_the_cut_off():
    inputs = read(OTHERS["rerank/cohere"]).inputs
    assert changed("rerank/cohere", top_n=1).inputs == inputs
    assert changed("rerank/cohere", documents=["Oslo"]).inputs != inputs


def test_another_voice_is_the_same_text_but_another_request():
    line = OTHERS["elevenlabs.speech"]
    first, second = read(line), read(line | {"url": line["url"].replace("rachel/stream", "adam")})
    assert (first.voice, second.voice, first.inputs) == ("rachel", "adam", second.inputs)
    assert first.request_hash != second.request_hash


def test_mixed_down_audio_is_billed_once():
    event = read(OTHERS["deepgram.listen"] | {"url": "https://api.deepgram.com/v1/listen?model=nova-3"})
    assert (event.channels, event.multichannel, event.usage.audio_seconds) == (2, False, 30.5)


@pytest.mark.parametrize(
    "response",
    [
        {"type": "Metadata", "duration": 10, "channels": 4},
        [{"type": "Results", "start": 0, "duration": 3}, {"type": "Metadata", "duration": 10, "channels": 4}],
        [{"type": "Results", "start": 7, "duration": 3}],
    ],
)
def test_a_live_transcription_counts_with_or_without_its_summary(response):
    url = "wss://api.deepgram.com/v1/listen?multichannel=True&channels=4"
    event = read(OTHERS["deepgram.listen"] | {"url": url, "status": 101, "request": None, "response": response})
    assert (event.succeeded, event.channels, event.multichannel, event.usage.audio_seconds) == (True, 4, True, 40)


def test_uploads_are_the_same_request_only_if_their_audio_is_known_to_be():
    assert read(OTHERS["openai.transcription"]).request_hash == ""
    assert read(OTHERS["deepgram.listen"] | {"request": None}).request_hash == ""
    hashes = {changed("openai.transcription", file=digest(audio)).request_hash for audio in ("a", "a", "b")}
    assert len(hashes - {""}) == 2
