"""Tags as they are typed, and users' text as the terminal gets it."""

import json

import pytest
from rich.text import Text

from wastewatch.analysis.tag import Tag
from wastewatch.cli.terminal import new_table, out, print_json
from wastewatch.schemas.errors import SettingsError
from wastewatch.schemas.visible import visible

HOSTILE = "a\x1b[2J\x9b\u202e\u2028\u200f"


@pytest.mark.parametrize(
    ("typed", "tag"),
    [
        (" team = cx ", ("team", "cx")),
        ("team=\u00a0c x\t", ("team", "c x")),
        ("team= ", ("team", "")),
        ('team = " cx" ', ("team", " cx")),
        ('team="cx"', ("team", '"cx"')),
    ],
)
def test_a_filter_ignores_stray_spaces(typed, tag):
    assert Tag.parse(typed) == tag


def test_spaces_are_no_key():
    with pytest.raises(SettingsError, match="KEY=VALUE"):
        Tag.parse(" =cx")


@pytest.mark.parametrize("text", [" ", " a=b ", '" cx"', '"\\" cx\\""', '"', "%3D ", "a\nb", HOSTILE])
def test_every_stored_tag_can_be_selected_through_a_page(text):
    assert Tag.parse(visible(str(Tag(text, text)))) == (text, text)


def test_the_terminal_gets_no_control_character_whoever_prints(capsys):
    table = new_table("Name")
    table.add_row(HOSTILE)
    for each in HOSTILE, Text(HOSTILE), table:
        out.print(each)
    print_json(HOSTILE)
    shown = capsys.readouterr().out
    assert shown.count(r"a\x1b[2J\x9b\u202e") == 3
    assert not set(shown) & set("\x1b\x9b\u202e\u2028\u200f")
    assert json.loads(shown.splitlines()[-1]) == HOSTILE
