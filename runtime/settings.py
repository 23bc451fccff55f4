"""Reading `wastewatch.toml` and `WASTEWATCH_*` variables into the sections that each part declares."""

import difflib
import json
import os
import re
import tomllib
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, ConfigDict, ValidationError, model_validator

from wastewatch.schemas.errors import SettingsError

PREFIX = "WASTEWATCH_"
FILE_VARIABLE = "WASTEWATCH_CONFIG"
DEFAULT_FILE = Path("wastewatch.toml")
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
    values = _read_file(path)
    for name, text in sorted(os.environ.items()):
        if name.startswith(PREFIX) and name != FILE_VARIABLE and text and not _SERVICE_LINK.search(f"{name}={text}"):
            keys = name.removeprefix(PREFIX).lower().split("__")
            if keys[0] in section.model_fields:
                values = merged(values, _nested(keys, name, text))
            elif not own_keys_only:
                hint = re.sub(r"'(\w+)'", lambda key: PREFIX + key[1].upper(), nearest(keys[0], section.model_fields))
                raise SettingsError(f"unknown variable {name}; {hint}")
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


def _nested(keys: list[str], name: str, text: str) -> dict[str, Any]:
    value: Any = text
    if text.startswith(('["', "[{", "[]", '{"', "{}")):
        try:
            value = json.loads(text)
        except ValueError as error:
            raise SettingsError(f"{name} is not valid JSON: {error}") from None
    for key in reversed(keys[1:]):
        value = {key: value}
    return {keys[0]: value}
