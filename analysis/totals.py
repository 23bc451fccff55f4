"""Reading back what is stored, in the shape that `scan` computes it."""

from collections.abc import Iterable, Iterator
from typing import Any

import msgspec

from wastewatch.schemas.detection import Detection
from wastewatch.sinks.clickhouse.database import Database
from wastewatch.sinks.clickhouse.statements import statements_of

sql = statements_of("wastewatch.analysis")

Keys = Iterable[tuple[str, str]] | None
"""Pairs of project and execution id; None for all. A project's spend signals have the execution id ""."""

# A server takes at most 128 KiB in one parameter, and a character can take four bytes.
_CHARS_PER_QUERY = 25_000


def read_executions(database: Database, keys: Keys = None) -> list[dict[str, Any]]:
    """The totals of each execution, ordered by project and id. Money is Decimal."""
    return sorted(_read(database, "executions", keys), key=lambda row: (row["project"], row["execution_id"]))


def read_detections(database: Database, keys: Keys = None) -> list[Detection]:
    """The latest revision of each detection, without its claims, ordered by project, execution and opening."""
    rows = sorted(
        _read(database, "detections", keys),
        key=lambda row: (row["project"], row["execution_id"], row["opened_at"], row["id"]),
    )
    return [to_detection(row) for row in rows]


def to_detection(row: dict[str, Any]) -> Detection:
    """From a whole row of the `detections` view."""
    restored = {"execution_id": row["execution_id"] or None, "evidence": msgspec.json.decode(row["evidence"])}
    return msgspec.convert(row | restored, Detection)


def _read(database: Database, name: str, keys: Keys) -> Iterator[dict[str, Any]]:
    if keys is None:
        yield from database.query(sql(name), {"everything": True, "keys": []})
        return
    for some in _portions(sorted(set(keys))):
        yield from database.query(sql(name), {"everything": False, "keys": some})


def _portions(keys: list[tuple[str, str]]) -> Iterator[list[tuple[str, str]]]:
    portion, size = [], 0
    for key in keys:
        portion.append(key)
        size += len(key[0]) + len(key[1]) + 4
        if size > _CHARS_PER_QUERY:
            yield portion
            portion, size = [], 0
    if portion:
        yield portion
