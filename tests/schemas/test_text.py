import pytest

from wastewatch.schemas.drift import remove_clock, remove_drift
from wastewatch.schemas.hashes import state_hash, words_in
from wastewatch.schemas.keywords import CLASSIFICATION, CORRECTION, find_keywords


@pytest.mark.parametrize(
    ("text", "left"),
    [
        ("12. Do it", "Do it"),
        ("[3/10] Do it", "Do it"),
        ("Step 4: Do it", "Do it"),
        ("Do it, TURN 12 now", "Do it, now"),
        ("at 2026-06-23T14:20:01.5+02:00 do it", "at  do it"),
        ("İ 0F3C9A52-7b1e-4c0d-9a77-5d2e8b6f10a0!", "İ !"),
        ('{"request_id": "req_1", "a": 1}', '{, "a": 1}'),
        ("do traceId=ab12 it", "do  it"),
        ("X-Correlation-ID: 77 do it", "do it"),
    ],
)
def test_drift_is_removed(text, left):
    assert remove_drift(text) == left


@pytest.mark.parametrize("text", ["3 failed", "return 4", "due 2026-06-23", "user_id=7", "1.5 litres", "42"])
def test_what_carries_meaning_stays(text):
    assert remove_drift(text) == text


def test_keywords_match_whole_words_with_any_apostrophe():
    assert find_keywords("Declassify it. Is  this an owl?", CLASSIFICATION) == ["is this an"]
    assert find_keywords("NO, dont. It isn\u2019t nothing.", CORRECTION) == ["no", "don't", "isn't"]


def test_states_that_differ_only_in_form_hash_alike():
    assert state_hash({"Plan": "Search ", "p": 0.999}) == state_hash({"p": 1, "plan": "search"})
    assert state_hash({"p": 0.5}) != state_hash({"p": 0.51})
    assert state_hash({}) == state_hash(None) == ""


def test_a_text_has_the_same_words_whether_or_not_it_is_all_ascii():
    text = "".join(f"A{chr(code)}b " for code in range(128))
    assert {"a", "b", "a_b", "a7b", "azb"} <= words_in(text) == words_in(f"{text}…")


@pytest.mark.parametrize("clock", ["Mon, Nov 2 at 9:05 am", "1793613600", "1793613600.5", "TICK 4", "check #12"])
def test_each_kind_of_clock_is_removed(clock):
    assert remove_clock(f"({clock})") == "()"
