"""All that a period says about spending less: the savings, the trade-offs, and what stands below them."""

import math
from collections.abc import Sequence
from datetime import datetime, timedelta
from decimal import Decimal
from typing import NamedTuple

from wastewatch.analysis.replay.scenarios import EXPIRED
from wastewatch.analysis.savings.coding_agents import agent_remarks
from wastewatch.analysis.savings.counting import Replays, replay_hours
from wastewatch.analysis.savings.input import (
    HourCache,
    InputPart,
    Misses,
    input_parts,
    newest_call,
    other_misses,
    read_misses,
    read_services,
)
from wastewatch.analysis.savings.pace import MOST_WEEKS
from wastewatch.analysis.savings.savings import Saving, list_savings
from wastewatch.analysis.savings.trade_offs import TradeOff, choose_offers, list_trade_offs, saved_on_top
from wastewatch.analysis.signals.settings import SpendSettings
from wastewatch.analysis.signals.signal import SignalFinding
from wastewatch.analysis.sums import Sums, together
from wastewatch.pricing.replay.change import to_usd
from wastewatch.sinks.clickhouse.period import Period

_MOST_DAYS = 7 * MOST_WEEKS


class Outlook(NamedTuple):
    savings: list[Saving] = []
    trade_offs: list[TradeOff] = []
    on_top_usd: Decimal = Decimal(0)
    """What the offered limits save once all the savings are made."""
    days: int = 0
    misses: list[Misses] = []
    hours: list[HourCache] = []
    parts: list[InputPart] = []
    remarks: list[str] = []


def find_outlook(sums: Sums, settings: SpendSettings, findings: Sequence[SignalFinding]) -> Outlook:
    """`findings` are those of the signals that find savings.

    A tag leaves the dollars of the calls that have it. Whole services still decide what is offered and what recurs, so
    that the lists of a tag's values add up to the project's.
    """
    everything = sums.for_tag(None)
    all_services, replays = together(lambda: read_services(everything), lambda: Replays.read(everything))
    services, own = (
        together(lambda: read_services(sums), lambda: Replays.read(sums)) if sums.tag else (all_services, replays)
    )
    if not services:
        return Outlook()
    newest = newest_call(all_services, sums)
    lately, now = recent_weeks(sums, newest), newest.timestamp()
    shares, offers = replays.net_shares(), list(choose_offers(replays, all_services))
    agents = {service.service: service.coding_agents for service in services}

    def trade_offs() -> list[TradeOff]:
        names = sorted({offer.key[0] for offer in offers})
        whole = replay_hours(lately.for_tag(None), names)
        return list_trade_offs(offers, own, whole, replay_hours(lately, names) if sums.tag else whole, now)

    savings, offered, misses = together(
        lambda: list_savings(sums, lately, settings, findings, shares, agents, now),
        trade_offs,
        lambda: read_misses(sums),
    )
    listed: dict[str, dict[str, Decimal]] = {name: {} for name in agents}
    for saving in savings:
        listed[saving.service][saving.problem] = saving.usd
    hours = [HourCache(name, *map(to_usd, replays.gain_and_cost(EXPIRED, name))) for name in agents]
    hours = [hour for hour in hours if hour.gain_usd]
    return Outlook(
        sorted(savings, key=urgency),
        sorted(offered, key=urgency),
        sum((saved_on_top(offers, own, service, listed[service.service]) for service in services), Decimal(0)),
        _days_of_data(min(service.first_at for service in all_services), newest),
        other_misses(misses, shares),
        hours,
        input_parts(services),
        agent_remarks(services, misses, hours),
    )


def recent_weeks(sums: Sums, newest: datetime) -> Sums:
    """From far enough before the `newest` call to tell a pattern."""
    period = sums.period
    since = period.since and min(period.since, Period.last(_MOST_DAYS + 1, newest.date()).since or period.since)
    return sums.during(period._replace(since=since))


def urgency(row: Saving | TradeOff) -> tuple[Decimal, bool, Decimal, str]:
    """What recurs comes first, and then what is still going on."""
    return -row.usd_per_month, row.pattern != "new", -row.usd, row.name


def _days_of_data(oldest: datetime, newest: datetime) -> int:
    return min(math.ceil((newest - oldest) / timedelta(days=1)), _MOST_DAYS) or 1
