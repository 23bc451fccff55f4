"""Names of projects and models, and text that is shown."""

import json
import unicodedata

import msgspec
import pytest

from wastewatch.schemas.codec import Origin, checked, decode_event, encode_event
from wastewatch.schemas.errors import InvalidEventError
from wastewatch.schemas.event import Event, Project
from wastewatch.schemas.model_names import listed_names
from wastewatch.schemas.visible import csv_cell, visible, visible_json, visible_lines
from wastewatch.settings import Settings
from wastewatch.sources.files.call_log import read_record

READABLE = ["👩\u200d👩\u200d👧 ❤\ufe0f", "שלום עולם", "می\u200cشد", "a\\b <c>"]


@pytest.mark.parametrize("name", [".", "..", "%2e%2E", ".%2e", "a\x7f", "a\u202eb", "a\u2028"])
def test_a_name_that_an_address_or_page_would_change_is_refused_but_still_read_from_kafka(name):
    event = Event("run", project=name, id="1", timestamp=1)
    with pytest.raises(msgspec.ValidationError):
        msgspec.convert(name, Project)
    with pytest.raises(InvalidEventError, match="a project's name"):
        checked(event)
    with pytest.raises(InvalidEventError, match="a project's name"):
        read_record({"event": msgspec.to_builtins(event)}, Settings(), None)
    for message in encode_event(event), msgspec.json.encode(event):
        assert decode_event(message, Origin("", 0, 0, 0)) == event


@pytest.mark.parametrize("name", ["...", ".a", "a..b", "50%", "Acme, Inc.", *READABLE])
def test_other_names_are_taken(name):
    assert checked(Event("run", project=name)).project == msgspec.convert(name, Project) == name


def test_no_control_or_direction_character_is_left():
    directions = {"LRE", "RLE", "LRO", "RLO", "PDF", "LRI", "RLI", "FSI", "PDI"}
    text = "\u200e\u200f\u061c" + "".join(
        char
        for char in map(chr, range(0xFFFF))
        if unicodedata.category(char) in ("Cc", "Zl", "Zp") or unicodedata.bidirectional(char) in directions
    )
    escaped = visible_json(json.dumps(text, ensure_ascii=False))
    assert json.loads(escaped) == text
    assert not set(text) & set(visible(text) + escaped)
    assert set(text) & set(visible_lines(text)) == set(text) & set(csv_cell(text)) == {"\t", "\n"}


def test_real_text_stays_readable():
    assert list(map(visible, READABLE)) == list(map(csv_cell, READABLE)) == READABLE
    assert visible("\u2067שבת\u200f!\u2069 \u202egpj\x1b") == r"שבת! \u202egpj\x1b"


def test_a_mark_does_not_hide_a_formula():
    assert csv_cell("\u200e=1+1") == "'=1+1"


@pytest.mark.parametrize(
    "names",
    [
        ["gpt-4o", "gpt-4o-2024-08-06", "gpt-4o-2024-05-13", "openai/GPT-4o"],
        ["claude-opus-4-6", "anthropic/claude-4.6-opus-20260205", "us.anthropic.claude-opus-4-6-v1:0"],
        ["claude-opus-4-0", "claude-opus-4-20250514", "claude-opus-4@20250514"],
        ["claude-3-5-haiku-latest", "claude-3-5-haiku-20241022"],
        ["gemini-2.0-flash", "models/gemini-2.0-flash-001"],
        ["o3-2025-04-16", "openai/o3-2025-04-16"],
    ],
)
def test_a_model_is_listed_under_its_shortest_alias(names):
    assert listed_names(names) == listed_names(names[::-1]) == dict.fromkeys(names[1:], names[0])


def test_other_models_keep_their_names():
    names = ["", "gpt-4o-2024-08-06", "gpt-4o-2024-05-13", "gpt-4o-mini", "ft:gpt-4o-mini:a::1", "ft:gpt-4o-mini:a::2"]
    assert listed_names([*names, "qwen/qwen3", "qwen/qwen3:free", "gpt-5.1", "gpt-5"]) == {}
