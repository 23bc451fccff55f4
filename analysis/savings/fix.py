"""What a fix has saved: a problem's dollars per execution before it, against those since, over the traffic since."""

from datetime import timedelta
from decimal import Decimal

import msgspec

from wastewatch.analysis.problems.store import read_activity
from wastewatch.analysis.savings import sql
from wastewatch.analysis.signals.settings import SpendSettings
from wastewatch.analysis.sums import Sums
from wastewatch.schemas.money import dollars
from wastewatch.schemas.phrases import counted
from wastewatch.schemas.problem import ProblemChange
from wastewatch.sinks.clickhouse.period import Period

_LOOKS_BACK = timedelta(days=14)


class FixSaving(msgspec.Struct):
    executions_before: int
    usd_before: Decimal
    executions_since: int
    usd_since: Decimal
    services: list[str]
    """Those that had the problem. Other services' executions do not count."""
    saved_usd: Decimal | None = None
    """None with no traffic since."""

    @property
    def sentence(self) -> str:
        if self.saved_usd is None:
            return f"No execution{self._of} has run since, so no saving is claimed."
        before, since = self.usd_before / self.executions_before, self.usd_since / self.executions_since
        earlier, later = counted(self.executions_before, "execution"), counted(self.executions_since, "execution")
        return (
            f"Per execution{self._of}, it cost {dollars(before)} before ({earlier}) "
            f"and {dollars(since)} since ({later})."
        )

    @property
    def _of(self) -> str:
        named = [service for service in self.services if service][:3]
        others = " and others" if len(self.services) > len(named) else ""
        return f" of {', '.join(named)}{others}" if named else ""


def fix_saving(sums: Sums, settings: SpendSettings, status: ProblemChange) -> FixSaving | None:
    """None unless the problem is resolved, and had dollars in the two weeks before its last warning. Blocks."""
    # A muted problem claims nothing, however much it goes on costing.
    if status.state != "resolved" or settings.is_muted(status.project, status.problem, {}):
        return None
    fixed_at = status.seen_until
    activity = read_activity(sums.database, status.project).get(status.key)
    last_at = min(fixed_at, activity.last_at) if activity else fixed_at
    parameters = {
        "problem": status.problem,
        "service_tag": settings.signals.service_tag,
        "fixed_at": f"{fixed_at:%Y-%m-%d %H:%M:%S.%f}",
    }
    since_before = sums.during(Period((last_at - _LOOKS_BACK).date(), None))
    (found,) = msgspec.convert(since_before.query(sql("fix"), parameters), list[FixSaving])
    if not found.usd_before:
        return None
    if found.executions_since:
        expected = found.usd_before * found.executions_since / found.executions_before
        found.saved_usd = round(max(expected - found.usd_since, Decimal(0)), 12)
    return found
