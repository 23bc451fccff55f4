"""What a project's savings come to when they are divided another way, such as by model and team."""

from collections import defaultdict
from collections.abc import Sequence
from decimal import Decimal
from typing import Any

from wastewatch.analysis.savings.counting import Counting, Replays
from wastewatch.analysis.savings.input import newest_call, read_services
from wastewatch.analysis.savings.outlook import recent_weeks
from wastewatch.analysis.savings.savings import muted_keys
from wastewatch.analysis.signals.kinds import KINDS
from wastewatch.analysis.signals.queries import can_judge, find, read_traffic
from wastewatch.analysis.signals.settings import SpendSettings
from wastewatch.analysis.sums import Sums


def avoidable_by(
    sums: Sums, settings: SpendSettings, keys: Sequence[str]
) -> dict[tuple[tuple[str, ...], str], Decimal]:
    """By the values of those tags, and the model. It adds up to the report's `avoidable_usd`. Blocks."""
    amounts: defaultdict[tuple[tuple[str, ...], str], Decimal] = defaultdict(Decimal)
    for row in divide_savings(sums, settings, "avoidable", keys=list(keys)):
        amounts[tuple(row["tag_values"]), row["model"]] += row["avoidable_usd"]
    return amounts


def divide_savings(sums: Sums, settings: SpendSettings, statement: str, **parameters: object) -> list[dict[str, Any]]:
    """The dollars of the savings list, as the rows of a statement, which have `problem` and `service`. Blocks."""
    if not (services := read_services(sums)):
        return []
    traffic = read_traffic(sums, settings)
    kinds = [kind for kind in KINDS.values() if kind.is_saving and can_judge(kind, settings, traffic)]
    findings = [finding for kind in kinds for finding in find(kind, sums, settings)]
    counting = Counting([finding.signature for finding in findings], Replays.read(sums).net_shares())
    muted = muted_keys(recent_weeks(sums, newest_call(services, sums)), settings, findings, counting)
    return [
        row
        for row in counting.query(sums, statement, label="*", **parameters)
        if (row["problem"], row["service"]) not in muted
    ]
