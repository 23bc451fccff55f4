"""A tag that a page or report is narrowed to."""

import json
import re
from contextlib import suppress
from typing import NamedTuple
from urllib.parse import unquote

from wastewatch.schemas.errors import SettingsError
from wastewatch.schemas.visible import HIDDEN, visible_json


class Tag(NamedTuple):
    key: str
    value: str
    """Empty for the calls that lack the key."""

    @classmethod
    def parse(cls, text: str) -> "Tag":
        """From `KEY=VALUE`, without the spaces around either. Raises SettingsError.

        An equals sign in the key is written %3D. A key or value that does begin or end in a space is written as a JSON
        string, as in `team=" cx"`.
        """
        key, equals, value = text.partition("=")
        if not key.strip() or not equals:
            raise SettingsError("a tag is written KEY=VALUE, such as team=search, or KEY= for the calls without it")
        return cls(re.sub("%(3D|25)", lambda escape: unquote(escape[0]), _read(key)), _read(value))

    def __str__(self) -> str:
        """`parse` gives the same tag back, also after this has been through a page."""
        return f"{_written(self.key.replace('%', '%25').replace('=', '%3D'))}={_written(self.value)}"

    @property
    def calls(self) -> str:
        """What it leaves, in words."""
        key = _written(self.key)
        return f"calls with {key}={_written(self.value)}" if self.value else f"calls without a {key} tag"


def _read(text: str) -> str:
    return (_in_quotes(text.strip()) or text.strip()).encode(errors="replace").decode()


def _written(text: str) -> str:
    return visible_json(json.dumps(text, ensure_ascii=False)) if _needs_quotes(text) else text


def _needs_quotes(text: str) -> bool:
    return text != text.strip() or bool(HIDDEN.search(text) or _in_quotes(text))


def _in_quotes(text: str) -> str:
    """Empty unless the quotes are needed. Any others are part of the tag."""
    with suppress(ValueError):
        if text.startswith('"') and _needs_quotes(inner := json.loads(text)):
            return str(inner)
    return ""
