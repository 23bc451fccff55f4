"""Finding the logs in a folder, among files that are none."""

import re
from collections.abc import Callable, Iterator
from itertools import islice
from pathlib import Path

from wastewatch.schemas.errors import WastewatchError
from wastewatch.sources.files.call_log import numbered_lines
from wastewatch.sources.files.documents import unpacked
from wastewatch.sources.files.formats import format_of
from wastewatch.sources.files.reader import parsed
from wastewatch.sources.notices import Rejected

_JSON_LINES = re.compile(r"[^.].*\.(jsonl|ndjson)([.-]\d+|\.record)*(\.gz|\.zst)?", re.IGNORECASE)
_JSON = re.compile(r"[^.].*\.json(\.gz|\.zst)?", re.IGNORECASE)
_PRIVATE = re.compile(
    r"(?<![a-z])(o?auth|credentials?|secrets?|tokens?|keys?|settings|config|account)\.", re.IGNORECASE
)
_AGENT_HOMES = (".claude", ".codex")
_AGENT_FILES = {".credentials.json", ".claude.json", "settings.json", "auth.json", "config.toml", "history.jsonl"}
_AGENT_LOGS = {"projects", "sessions", "archived_sessions"}
_FIRST_DOCUMENTS = 50


def logs_in(folder: Path) -> Iterator[Path]:
    """The files at any depth that have one of the formats, by name. Raises WastewatchError for what is unreadable."""
    return filter(is_log, candidates(folder))


def candidates(folder: Path) -> Iterator[Path]:
    """The files whose name and place say that they may be logs. It opens none."""
    return _walk(folder, _may_be_log)


def tables_in(folder: Path) -> Iterator[Path]:
    """The files at any depth that are named like a usage export. It opens none."""
    return _walk(folder, lambda name, in_agent_home: not in_agent_home and is_named_like_a_table(name))


def is_named_like_a_table(name: str) -> bool:
    return name.lower().endswith((".csv", ".tsv"))


def is_absent_agent(path: Path) -> bool:
    """Whether it names the folder of a coding agent that is not installed. Many people have one of the two."""
    return path.name in _AGENT_HOMES and not path.exists()


def is_log(path: Path) -> bool:
    """Whether one of the file's first documents has a format that holds calls."""
    try:
        with path.open("rb") as file:
            for item in islice(parsed(numbered_lines(unpacked(file), ""), ""), _FIRST_DOCUMENTS):
                if not isinstance(item, Rejected) and (found := format_of(item.document)) and found.has_calls:
                    return True
    except FileNotFoundError:
        pass
    except OSError as error:
        raise unreadable(path, error) from None
    return False


def unreadable(path: Path, error: OSError) -> WastewatchError:
    return WastewatchError(f"cannot read {path}: {error.strerror}")


def _walk(
    folder: Path, is_wanted: Callable[[str, bool], bool], above: tuple[Path, ...] = (), *, in_agent_home: bool = False
) -> Iterator[Path]:
    real = folder.resolve()
    if real in above:
        return
    try:
        names = sorted(path.name for path in folder.iterdir())
    except FileNotFoundError:
        return
    except OSError as error:
        raise unreadable(folder, error) from None
    if not in_agent_home and _is_agent_home(real, names):
        # The rest is credentials, settings and plugins, which may bring sample logs of their own.
        names, in_agent_home = sorted(_AGENT_LOGS.intersection(names)), True
    for name in names:
        path = folder / name
        if path.is_dir():
            if name in _AGENT_HOMES or not (name.startswith(".") or name == "node_modules"):
                yield from _walk(path, is_wanted, (*above, real), in_agent_home=in_agent_home)
        elif is_wanted(name, in_agent_home) and path.is_file():
            yield path


def _is_agent_home(folder: Path, names: list[str]) -> bool:
    return folder.name in _AGENT_HOMES or not (_AGENT_FILES.isdisjoint(names) or _AGENT_LOGS.isdisjoint(names))


def _may_be_log(name: str, in_agent_home: bool) -> bool:
    if _JSON_LINES.fullmatch(name):
        return True
    return bool(_JSON.fullmatch(name)) and not in_agent_home and not _PRIVATE.search(name)
