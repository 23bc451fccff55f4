"""Users' text without the characters that steer a terminal, break a line or turn the text around them.

Joiners stay, because emoji and Persian need them. Arabic and Hebrew letters carry their own direction.
"""

import re

HIDDEN_CHARS = r"\x00-\x1f\x7f-\x9f\u061c\u200e\u200f\u2028-\u202e\u2066-\u206f"
"""For a character class: C0, C1, line separators, direction marks, embeddings, overrides and isolates."""
HIDDEN = re.compile(f"[{HIDDEN_CHARS}]")
_HIDDEN_IN_LINES = re.compile(f"[{HIDDEN_CHARS}](?<![\t\n])")
_HINTS = frozenset("\u061c\u200e\u200f\u202a\u202b\u202c\u2066\u2067\u2068\u2069")
"""Ordinary right-to-left text has these, and would be hard to read with them spelled out."""
# A spreadsheet set to another separator starts a new cell after a semicolon, tab or line break.
_FORMULA = re.compile(r"(^|[;\t\n])(?=[\s\"]*[-=+@\uff0d\uff1d\uff0b\uff20])")


def visible(text: str) -> str:
    r"""On one line. Hints of direction are left out, and the others are spelled out, as in `\x1b`."""
    return HIDDEN.sub(_spelled, text)


def visible_lines(text: str) -> str:
    """Like `visible`, but it keeps tabs and newlines."""
    return _HIDDEN_IN_LINES.sub(_spelled, text)


def csv_cell(text: str) -> str:
    """Like `visible_lines`, with an apostrophe wherever a spreadsheet could take it for the start of a formula."""
    return _FORMULA.sub(r"\1'", visible_lines(text))


def visible_json(compact: str) -> str:
    """JSON of the same value, with each of those characters as an escape."""
    return HIDDEN.sub(lambda char: f"\\u{ord(char[0]):04x}", compact)


def _spelled(char: re.Match[str]) -> str:
    return "" if char[0] in _HINTS else char[0].encode("unicode_escape").decode()
