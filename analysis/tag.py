"""A tag that a page or report is narrowed to."""

import re
from typing import NamedTuple
from urllib.parse import unquote

from wastewatch.schemas.errors import SettingsError


class Tag(NamedTuple):
    key: str
    value: str
    """Empty for the calls that lack the key."""

    @classmethod
    def parse(cls, text: str) -> "Tag":
        """From `KEY=VALUE`. An equals sign in the key is written %3D. Raises SettingsError."""
        key, equals, value = text.encode(errors="replace").decode().partition("=")
        if not key or not equals:
            raise SettingsError("a tag is written KEY=VALUE, such as team=search, or KEY= for the calls without it")
        return cls(re.sub("%(3D|25)", lambda escape: unquote(escape[0]), key), value)

    def __str__(self) -> str:
        return f"{self.key.replace('%', '%25').replace('=', '%3D')}={self.value}"

    @property
    def calls(self) -> str:
        """What it leaves, in words."""
        return f"calls with {self.key}={self.value}" if self.value else f"calls without a {self.key} tag"
