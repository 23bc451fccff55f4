"""Reading `wastewatch.toml` and `WASTEWATCH_*` variables into the sections that each part declares."""

import difflib
import json
import os
import re
import tomllib
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, TypeVar, cast

from pydantic import BaseModel, ConfigDict, ValidationError, model_validator
from pydantic.fields import FieldInfo
from pydantic_settings import BaseSettings, EnvSettingsSource

from wastewatch.schemas.errors import SettingsError

PREFIX = "WASTEWATCH_"
FILE_VARIABLE = "WASTEWATCH_CONFIG"
DEFAULT_FILE = Path("wastewatch.toml")
_NESTING = "__"
_JSON_STARTS = ('["', "[{", "[]", '{"', "{}")
# Kubernetes sets these in every pod of a namespace that has a service named wastewatch or wastewatch-something.
_SERVICE_LINK = re.compile(r"_SERVICE_(HOST|PORT)|_PORT_\d+_(TCP|UDP)|_PORT=(tcp|udp)://")


def nearest(word: str, choices: Iterable[str]) -> str:
    """The end of a message about a wrong word: the closest right one, or else all of them."""
    choices = sorted(choices)
    close = difflib.get_close_matches(word.lower(), choices, n=1, cutoff=0.5)
    return f"did you mean {close[0]!r}?" if close else f"expected one of: {', '.join(choices)}"


class Section(BaseModel):
    """A group of settings. An unknown key is refused with the nearest known one."""

    model_config = ConfigDict(frozen=True, defer_build=True, allow_inf_nan=False, hide_input_in_errors=True)

    @model_validator(mode="before")
    @classmethod
    def _refuse_unknown_keys(cls, values: Any) -> Any:
        if isinstance(values, Mapping):
            for key in values:
                if key not in cls.model_fields:
                    raise ValueError(f"unknown key {key!r}; {nearest(str(key), cls.known_keys())}")
        return values

    @classmethod
    def known_keys(cls) -> list[str]:
        """What to suggest in place of an unknown key."""
        return list(cls.model_fields)


S = TypeVar("S", bound=Section)


def load(section: type[S], path: Path | None = None, *, own_keys_only: bool = False, **overrides: Any) -> S:
    """Settings from the file, then the environment, then the overrides that are not None.

    `own_keys_only` passes over other parts' keys, for code that runs inside users' services.
    Raises SettingsError.
    """
    values = merged(_read_file(path), _Environment(section, _variables(section, own_keys_only))())
    values |= {key: value for key, value in overrides.items() if value is not None}
    if own_keys_only:
        values = {key: value for key, value in values.items() if key in section.model_fields}
    try:
        return section.model_validate(values)
    except ValidationError as error:
        raise SettingsError(f"bad setting: {explain(error)}") from None


def merged(base: Mapping[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    """`changes` laid over `base`, table by table."""
    result = dict(base)
    for key, value in changes.items():
        below = result.get(key)
        result[key] = merged(below, value) if isinstance(below, Mapping) and isinstance(value, Mapping) else value
    return result


def explain(error: ValidationError) -> str:
    """One line that names each wrong key and what it should be."""
    problems = []
    for problem in error.errors():
        message = problem["msg"].removeprefix("Value error, ").replace("Input should", "should")
        if problem["type"] == "literal_error" and (choices := re.findall(r"'([^']*)'", problem["ctx"]["expected"])):
            message = f"unknown value {problem['input']!r}; {nearest(str(problem['input']), choices)}"
        problems.append(": ".join(filter(None, [".".join(map(str, problem["loc"])), message])))
    return "; ".join(problems)


def _read_file(path: Path | None) -> dict[str, Any]:
    """Not through pydantic-settings, which refuses a byte order mark and passes over a file that is missing."""
    named = path or os.environ.get(FILE_VARIABLE)
    if not named and not DEFAULT_FILE.exists():
        return {}
    path = Path(named or DEFAULT_FILE)
    try:
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise SettingsError(f"cannot read {path}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise SettingsError(f"{path} is not UTF-8 text; save it as UTF-8") from None
    except tomllib.TOMLDecodeError as error:
        raise SettingsError(f"{path} is not valid TOML: {error}") from None


def _variables(section: type[Section], own_keys_only: bool) -> dict[str, Any]:
    """The section's variables, by their names in lower case. pydantic-settings would pass over a misspelt one."""
    found = {}
    for name, text in sorted(os.environ.items()):
        if name.startswith(PREFIX) and name != FILE_VARIABLE and text and not _SERVICE_LINK.search(f"{name}={text}"):
            key = name.removeprefix(PREFIX).lower().partition(_NESTING)[0]
            if key in section.model_fields:
                found[name.lower()] = _decoded(name, text)
            elif not own_keys_only:
                hint = re.sub(r"'(\w+)'", lambda known: PREFIX + known[1].upper(), nearest(key, section.model_fields))
                raise SettingsError(f"unknown variable {name}; {hint}")
    # It would also pass over `KAFKA__X` beside `KAFKA`, so the nested variable wins.
    tables = {name for name in found if any(other.startswith(name + _NESTING) for other in found)}
    return {name: value for name, value in found.items() if name not in tables or isinstance(value, dict)}


def _decoded(name: str, text: str) -> Any:
    """A list may also be given as `a,b`, so the text decides what is JSON, and not the key's type."""
    try:
        return json.loads(text) if text.startswith(_JSON_STARTS) else text
    except ValueError as error:
        raise SettingsError(f"{name} is not valid JSON: {error}") from None


class _Environment(EnvSettingsSource):
    """Matches decoded variables to a section's keys, and nests them."""

    def __init__(self, section: type[Section], variables: dict[str, Any]) -> None:
        model = cast(type[BaseSettings], section)
        super().__init__(model, case_sensitive=True, env_prefix=PREFIX.lower(), env_nested_delimiter=_NESTING)
        self.env_vars = variables

    def field_is_complex(self, field: FieldInfo) -> bool:
        """Every key takes nested variables, so that one under a plain key is refused and not ignored."""
        return True

    def decode_complex_value(self, field_name: str, field: FieldInfo, value: Any) -> Any:
        return value
