"""The rules that count repeated requests, prompts, states, texts and images."""

from decimal import Decimal

import pytest

from tests.streams.stories import CALL_USD, Story, prompt, prose
from wastewatch.schemas.event import Image, Input, Prompt, Usage
from wastewatch.schemas.hashes import digest

TEXT = prose("contract", 3000)


def asks(count, text=lambda n: TEXT, same_request=True, story=None, **fields):
    def ask(run, n):
        key = "same" if same_request else str(n)
        run.call(prompt=prompt(text(n)), stable_hash=key, **({"gap": 20} | fields))

    return (story or Story()).times(count, ask)


def test_five_identical_requests_in_half_a_minute_are_a_storm():
    assert not asks(4, request_hash="r", gap=2).found("retry_storm")
    assert not asks(9, request_hash="r", gap=8).found("retry_storm")
    run = asks(5, request_hash="r", gap=2)
    assert run.found("retry_storm").estimated_burn == run.wasted == 4 * CALL_USD


def test_a_storm_of_failures_pages_and_costs_nothing():
    run = asks(5, request_hash="r", gap=1, status=429, usage=None)
    assert (run.paged, run.wasted) == ({"retry_storm"}, 0)


def test_a_request_that_succeeds_three_times_is_a_loop_however_slowly():
    found = Story().times(3, lambda run, n: run.call(request_hash="r", gap=900)).found("loops")
    assert (found.signature, found.wasted_usd) == ("loops:same_request", 2 * CALL_USD)


def test_a_prompt_sent_three_times_pages_under_its_hash():
    assert not asks(2).detections
    found = asks(3).found("token_waste")
    assert found.signature == f"token_waste:{digest(TEXT[:2048], 8)}"
    assert (found.severity, found.confidence, found.wasted_usd) == ("warning", 0.95, 2 * CALL_USD)


def test_a_template_is_not_paged_and_its_burn_is_what_caching_would_save():
    found = asks(3, same_request=False).found("token_waste")
    assert (found.severity, found.wasted_usd) == ("info", 0)
    assert found.estimated_burn == 2 * 512 * Decimal("1.25e-6")


def test_a_cached_prefix_is_not_paged():
    assert "read from the cache" in asks(3, cached=900).found("token_waste").note


def test_an_exact_group_replaces_a_near_one():
    run = asks(3, lambda n: f"{TEXT[:900]} customer {prose(n, 8)} {TEXT[900:]}", same_request=False)
    near = run.found("token_waste")
    assert near.signature.startswith("token_waste:near_dup:")
    exact = asks(3, story=run).found("token_waste")
    assert (exact.id, exact.signature) == (near.id, f"token_waste:{digest(TEXT[:2048], 8)}")


def test_a_window_longer_than_the_excerpt_is_said():
    assert "raise prompt_chars" in asks(3, story=Story(token_waste={"prefix_window_chars": 8000})).detections[0].note


def test_prompts_with_no_text_are_compared_by_their_hashes():
    run = Story().times(3, lambda run, n: run.call(prompt=Prompt(hash="ab" * 8, length=3000), stable_hash="s"))
    assert run.found("token_waste").signature == "token_waste:abababab"


def test_checkpoints_that_return_to_one_state_claim_the_calls_between_them():
    def plan(state):
        return Story().call().times(3, lambda run, n: run.add(kind="checkpoint", state_hash=state(n)).call())

    found = plan(lambda n: "1a2b3c4d5e").found("semantic_loop")
    assert (found.signature, found.wasted_usd) == ("semantic_loop:1a2b3c4d", 2 * CALL_USD)
    assert not plan(str).detections
    assert not plan(lambda n: "").detections


def embed(run, texts, model="text-embedding-3-small"):
    inputs = [Input(hash=digest(text), length=100) for text in texts]
    return run.call(kind="embedding", model=model, inputs=inputs, usage=Usage(input_tokens=1_000_000), gap=900)


@pytest.mark.parametrize("size", [4, 40])
def test_a_text_embedded_again_costs_its_share_of_the_batch(size):
    first, second = [str(n) for n in range(size)], [str(n) for n in range(size * 3 // 4, size * 7 // 4)]
    found = embed(embed(Story(), first), second).found("embedding_waste")
    assert (found.evidence["duplicate_count"], found.wasted_usd) == (size // 4, Decimal("0.005"))
    assert not embed(embed(Story(), first), first, "text-embedding-3-large").detections


@pytest.mark.parametrize(("gap", "confidence"), [(10, 0.8), (31, None)])
def test_the_same_rerank_within_half_a_minute_fires(gap, confidence):
    fields = {"kind": "rerank", "provider": "cohere", "model": "rerank-v3.5", "usage": Usage(rerank_searches=1)}
    found = (
        Story().times(3, lambda run, n: run.call(inputs=[Input(hash="q")], gap=gap, **fields)).found("rerank_thrash")
    )
    assert (found and (found.confidence, found.wasted_usd)) == (confidence and (confidence, Decimal("0.004")))


def test_one_text_in_three_voices_wastes_two_of_them():
    def speak(voices):
        fields = {"kind": "speech", "provider": "elevenlabs", "model": "eleven_v3", "usage": Usage(characters=1000)}
        return Story().times(3, lambda run, n: run.call(inputs=[Input(hash="t")], voice=voices[n], gap=2, **fields))

    assert speak("abc").found("voice_switching_loop").wasted_usd == Decimal("0.36")
    assert not speak("aba").detections


def test_an_image_sent_with_three_calls_in_a_row_wastes_its_tokens_twice():
    found = Story().times(3, lambda run, n: run.call(images=[Image(hash="ab", tokens=400)])).found("vision_re_upload")
    assert (found.severity, found.confidence, found.wasted_usd) == ("warning", 0.7, Decimal("0.002"))
    broken = Story().times(5, lambda run, n: run.call(images=[] if n == 2 else [Image(hash="ab")]))
    assert not broken.detections


def test_an_image_in_a_growing_history_is_not_paged():
    run = Story().times(4, lambda run, n: run.call(images=[Image(hash="ab", in_history=n > 0)], message_count=n + 1))
    assert run.severity("vision_re_upload") == "info"


@pytest.mark.parametrize(("last", "match"), [("3f", "perceptual"), ("7f", None)])
def test_images_within_six_bits_are_one(last, match):
    hashes = ["00", "01", last]
    run = Story().times(3, lambda run, n: run.call(images=[Image(hash=str(n), perceptual_hash=hashes[n])]))
    assert next((found.evidence["match_type"] for found in run.detections), None) == match
