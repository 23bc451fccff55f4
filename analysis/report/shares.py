"""Spend and waste of one project or several, divided by project or by the values of a tag. All of it blocks."""

import re
from collections.abc import Mapping, Sequence
from datetime import datetime
from decimal import Decimal
from operator import sub
from typing import Any, NamedTuple

import msgspec

from wastewatch.analysis.report import sql
from wastewatch.analysis.sums import Sums

_LIKE_UNTAGGED = re.compile(r'[\s"(]*(untagged|not named|total)?[\s")]*', re.IGNORECASE)
_AMOUNTS = ("cost_usd", "billed_usd", "wasted_usd")


class Share(msgspec.Struct):
    name: str
    cost_usd: Decimal
    billed_usd: Decimal
    wasted_usd: Decimal
    has_unpriced: bool
    waste_is_partial: bool
    last_warning: datetime | None = None


class ByTag(NamedTuple):
    values: list[Share]
    """The costliest first."""
    untagged: Share | None
    more: int
    """How many values are not listed."""


def tag_keys(sums: Sums) -> list[str]:
    """Those that carry most dollars first."""
    return [row["key"] for row in sums.query(sql("tag_keys"))]


def shown_value(value: str) -> str:
    """In quotes if it could be taken for a row of ours, such as that of untagged spend."""
    return f'"{value}"' if value != value.strip() or (value and _LIKE_UNTAGGED.fullmatch(value)) else value


def by_project(sums: Sums) -> list[Share]:
    """The costliest first. Projects without usage are left out."""
    return list(map(_share, _of_projects(sums)))


def by_tag(sums: Sums, key: str, most: int, service_tag: str) -> ByTag:
    """What lacks the key is the whole, less all its values."""
    values = sums.query(sql("shares"), {"key": key, "limit": most, "service_tag": service_tag})
    wholes = _of_projects(sums)
    if not wholes:
        return ByTag([], None, 0)
    counts, usd = wholes[0]["all_counts"], wholes[0]["all_usd"]
    if values:
        counts, usd = list(map(sub, counts, values[0]["all_counts"])), list(map(sub, usd, values[0]["all_usd"]))
    rest = {"name": "", "counts": counts, "last_warning": None, **dict(zip(_AMOUNTS, usd, strict=True))}
    more = values[0]["all_names"] - len(values) if values else 0
    return ByTag(list(map(_share, values)), _share(rest) if counts[0] else None, more)


def _of_projects(sums: Sums) -> list[dict[str, Any]]:
    return sums.query(sql("shares"), {"key": "", "limit": len(sums.projects), "service_tag": ""})


def _share(row: Mapping[str, Any]) -> Share:
    """Without live calls, or where a warned execution has unpriced ones, waste is unknown."""
    _, unpriced, live, unknown_waste = row["counts"]
    cost, billed, wasted = (row[name] for name in _AMOUNTS)
    return Share(row["name"], cost, billed, wasted, unpriced > 0, not live or unknown_waste > 0, row["last_warning"])


def added_up(shares: Sequence[Share], name: str = "") -> Share:
    return Share(
        name,
        cost_usd=sum((share.cost_usd for share in shares), Decimal(0)),
        billed_usd=sum((share.billed_usd for share in shares), Decimal(0)),
        wasted_usd=sum((share.wasted_usd for share in shares), Decimal(0)),
        has_unpriced=any(share.has_unpriced for share in shares),
        waste_is_partial=any(share.waste_is_partial for share in shares),
    )
