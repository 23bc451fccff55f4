"""Spend and waste of one project or several, divided by project or by the values of a tag."""

from collections.abc import Sequence
from datetime import datetime
from decimal import Decimal
from typing import NamedTuple

import msgspec

from wastewatch.analysis.tags import sql
from wastewatch.analysis.tags.filter import Tag, tag_parameters
from wastewatch.sinks.clickhouse.database import Database
from wastewatch.sinks.clickhouse.period import Period

MAX_KEYS = 20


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


class SpendQuery(NamedTuple):
    """Whose spend is asked about. Its methods block."""

    database: Database
    projects: Sequence[str]
    period: Period
    tag: Tag | None = None

    def keys(self) -> list[str]:
        """Of its tags, those that carry most dollars first."""
        return [row["key"] for row in self.database.query(sql("keys"), self._scope(MAX_KEYS)) if row["key"]]

    def by_project(self) -> list[Share]:
        """The costliest first. Projects without usage are left out."""
        rows = self.database.query(sql("spend"), self._scope(len(self.projects)) | {"by_project": True, "key": ""})
        return msgspec.convert(rows, list[Share])

    def by_tag(self, key: str, most: int) -> ByTag:
        rows = self.database.query(sql("spend"), self._scope(most + 1) | {"by_project": False, "key": key})
        shares = msgspec.convert(rows, list[Share])
        untagged = next((share for share in shares if not share.name), None)
        values = [share for share in shares if share.name][:most]
        return ByTag(values, untagged, rows[0]["total"] - len(values) - (untagged is not None) if rows else 0)

    def _scope(self, limit: int) -> dict[str, object]:
        return {"projects": list(self.projects), "limit": limit, **self.period.parameters(), **tag_parameters(self.tag)}


def added_up(shares: Sequence[Share], name: str = "") -> Share:
    return Share(
        name,
        cost_usd=sum((share.cost_usd for share in shares), Decimal(0)),
        billed_usd=sum((share.billed_usd for share in shares), Decimal(0)),
        wasted_usd=sum((share.wasted_usd for share in shares), Decimal(0)),
        has_unpriced=any(share.has_unpriced for share in shares),
        waste_is_partial=any(share.waste_is_partial for share in shares),
    )
