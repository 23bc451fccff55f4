"""Telling usage exports from logs, among the files and folders that a user names."""

from collections.abc import Iterable
from pathlib import Path

from wastewatch.sources.exports.table import ExportError, Table
from wastewatch.sources.files.folders import is_log, is_named_like_a_table, logs_in, tables_in


def split_exports(paths: Iterable[Path]) -> tuple[list[Path], list[Path]]:
    """The exports, and what is left to read as logs."""
    exports: list[Path] = []
    others: list[Path] = []
    for path in paths:
        if str(path) != "-" and path.is_dir():
            found = list(filter(_has_export_header, tables_in(path)))
            exports += found
            if not found or any(logs_in(path)):
                others.append(path)
        elif path.is_file() and not is_log(path) and (is_named_like_a_table(path.name) or _has_export_header(path)):
            exports.append(path)
        else:
            others.append(path)
    return exports, others


def _has_export_header(path: Path) -> bool:
    try:
        with path.open("rb") as file:
            Table(file, str(path))
    except (ExportError, OSError):
        return False
    return True
