"""What a statement is divided by: tags, and the project, provider and model."""

from collections.abc import Sequence
from typing import NamedTuple

from wastewatch.runtime.settings import nearest
from wastewatch.schemas.errors import SettingsError

BUILT_IN = ("project", "provider", "model")
DEFAULT = "team"
_TAG = "tag:"
_MOST = 8
_NAMED_KEYS = 20


class Dimension(NamedTuple):
    key: str
    is_tag: bool = True

    def __str__(self) -> str:
        """As `parse_dimensions` reads it."""
        is_taken = self.key.casefold() in BUILT_IN or self.key.startswith(_TAG)
        return f"{_TAG}{self.key}" if self.is_tag and is_taken else self.key


def parse_dimensions(text: str | None, keys: Sequence[str], service_tag: str) -> list[Dimension]:
    """From names with commas between them. `keys` are those of the stored tags. Raises SettingsError."""
    text = (text or "").encode(errors="replace").decode()
    names = [text] if text in keys else [name.strip() for name in text.split(",") if name.strip()]
    found = list(dict.fromkeys(_dimension(name, keys, service_tag) for name in names or [DEFAULT]))
    if len(found) > _MOST:
        raise SettingsError(f"a statement can be divided by {_MOST} names at most")
    return found


def dimension_remarks(dimensions: Sequence[Dimension], keys: Sequence[str]) -> list[str]:
    """Why spend that the reader expects under a name may be missing from it."""
    remarks = []
    for each in dimensions:
        if each.is_tag and each.key not in keys:
            hint = nearest(each.key, [*keys[:_NAMED_KEYS], *BUILT_IN])
            remarks.append(f"No usage of these two months has the tag {each.key!r}, so all is untagged; {hint}")
        for other in map(Dimension, _alike(each.key, keys)):
            if other not in dimensions:
                remarks.append(f"Some usage has the tag {other.key!r}. To divide by that, ask for {str(other)!r}.")
    return remarks


def _dimension(name: str, keys: Sequence[str], service_tag: str) -> Dimension:
    if name.casefold() in BUILT_IN:
        return Dimension(name.casefold(), is_tag=False)
    key = name.removeprefix(_TAG).strip() or name
    if name in keys:
        return Dimension(name)
    if key in keys:
        return Dimension(key)
    return Dimension(next(iter(_alike(key, keys)), service_tag if name.casefold() == "service" else key))


def _alike(key: str, keys: Sequence[str]) -> list[str]:
    return [each for each in keys if each.strip().casefold() == key.strip().casefold()]
