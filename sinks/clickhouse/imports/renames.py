"""Telling that two names in a project's exports are one key or workspace, which was renamed between the downloads."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from datetime import date
from typing import Any, NamedTuple

import msgspec

from wastewatch.sinks.clickhouse.connection.handle import Database
from wastewatch.sinks.clickhouse.imports import sql

_DISTINCT_COUNTS = 3
"""Two keys that run the same job can share a count or two. They do not share this many by chance."""


class Rename(msgspec.Struct, frozen=True):
    stored_under: str
    now_under: str
    until: date
    """The last day of the stored name. Later it may be given to another key."""

    def __str__(self) -> str:
        return f"{self.now_under} has the very usage that is stored under {self.stored_under}, so it counts once."


class _Usage(NamedTuple):
    """Of one name on one day."""

    hash: int
    counts: list[int]


_File = dict[str, dict[date, _Usage]]


def find_renames(database: Database, project: str, rows_id: str, others: Sequence[str]) -> list[Rename]:
    """Pairs of names that no file has both of, and whose usage is the same in the days that two files share. Blocks."""
    files: defaultdict[str, _File] = defaultdict(lambda: defaultdict(dict))
    for row in database.query(sql("import_names"), {"project": project, "rows_id": rows_id, "others": list(others)}):
        files[row["rows_id"]][row["name"]][row["day"]] = _Usage(row["hash"], row["counts"])
    new = files.pop(rows_id, {})
    pairs = {pair for old in files.values() for pair in _same_usage(old, new)}
    return [
        Rename(stored, now, max(day for old in files.values() for day in old.get(stored, ())))
        for stored, now in sorted(pairs)
        if not any(stored in old and now in old for old in files.values())
    ]


def common_names(renames: Iterable[Rename]) -> dict[str, Any]:
    """For `usage_splits.sql`: each name that was renamed, what it is called last, and until when that holds."""
    latest: dict[str, str] = {}
    until: dict[str, date] = {}
    for rename in renames:
        same = {latest.get(name, name) for name in (rename.stored_under, rename.now_under)}
        for name in {rename.stored_under, rename.now_under, *(name for name in latest if latest[name] in same)}:
            latest[name], until[name] = rename.now_under, max(until.get(name, date.min), rename.until)
    return {"names": list(latest), "latest_names": list(latest.values()), "untils": [until[name] for name in latest]}


def _same_usage(old: _File, new: _File) -> list[tuple[str, str]]:
    spans = [[day for days in file.values() for day in days] for file in (old, new)]
    if not all(spans):
        return []
    first, last = max(map(min, spans)), min(map(max, spans))

    def is_same(one: dict[date, _Usage], other: dict[date, _Usage]) -> bool:
        equal = {day for day in one.keys() & other.keys() if one[day].hash == other[day].hash}
        # A file can have only a part of its first and last day.
        agree = all(day in equal for day in (*one, *other) if first < day < last)
        return agree and len({count for day in equal for count in one[day].counts}) >= _DISTINCT_COUNTS

    gone, come = old.keys() - new.keys(), new.keys() - old.keys()
    pairs = [(stored, now) for stored in gone for now in come if is_same(old[stored], new[now])]
    names = [name for pair in pairs for name in pair]
    return [pair for pair in pairs if all(names.count(name) == 1 for name in pair)]
