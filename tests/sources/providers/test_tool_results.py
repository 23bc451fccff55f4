"""The shortcuts in searching a tool's result find what the patterns alone find."""

import random

from wastewatch.sources.providers import tool_results
from wastewatch.sources.providers.tool_results import hash_without_ids, reports_trouble

PIECES = [
    *("id", "Id", "ID", "job", "Run", "session", "se\u017fsion", "msg", "word", "A", "AB", "x", "é", "next"),
    *("7", "42", "12345", "123456789012", "\u0663", "abc", "fade", "deadbeef", "a1b2", "Qz9X", "longerword"),
    *("fadedeadbeef", "PID", "\u2192", "\xa0", "123"),
    *" \n_-:=#\"'\\.",
    *" _-",
]


def test_passing_over_plain_words_misses_no_id(monkeypatch):
    dice = random.Random(1)
    texts = ["".join(dice.choices(PIECES, k=dice.randint(1, 10))) for _ in range(10_000)]
    found = list(map(hash_without_ids, texts))
    monkeypatch.setattr(tool_results, "_possible_starts", lambda text: range(len(text) * any(map(str.isdecimal, text))))
    assert found == list(map(hash_without_ids, texts))
    assert 1000 < sum(map(bool, found)) < 9000


def test_searching_a_repeated_word_once_misses_no_id(monkeypatch):
    dice, texts = random.Random(1), []
    for _ in range(3000):
        words = ["".join(dice.choices([*PIECES, "up", "to"], k=dice.randint(1, 2))) for _ in range(3)]
        texts.append(" ".join(dice.choices(words, k=20)))
    found = list(map(hash_without_ids, texts))
    monkeypatch.setattr(tool_results, "_REPEATED", 1000)
    assert found == list(map(hash_without_ids, texts))
    assert 300 < sum(map(bool, found)) < 2700


def test_each_way_to_name_trouble_is_found():
    words = "ValueErrors, exception, traceback, fails, fatal, panic, denied, invalid, cannot, unable, not found"
    codes = "returncode: 1, return code 2, exit_status=3, exit code 4, exited with 5, exited with code 6"
    for text in f"{words}, no such, timed out, {codes}".split(", "):
        assert reports_trouble(f"It says {text} here.")
    assert not reports_trouble("It exited with code 0.")
