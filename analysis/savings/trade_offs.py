"""The changes that may cost quality or time: which to offer to each service, and what they save together."""

from collections.abc import Iterator, Mapping, Sequence
from decimal import Decimal
from typing import NamedTuple

import msgspec

from wastewatch.analysis.replay import scenarios
from wastewatch.analysis.replay.scenarios import CAPPINGS, COMPACTIONS, NETTED, alone
from wastewatch.analysis.savings.counting import Hours, Key, Replays
from wastewatch.analysis.savings.input import ServiceInput
from wastewatch.analysis.savings.pace import Pattern, find_pace
from wastewatch.pricing.replay.change import Change, to_usd

_LEAST_SHARE = 0.01
_LEAST_SHARES = {"reasoning": 0.05}
"""What a lower effort spares is only assumed, so it has to be much."""
_LIMITS = (COMPACTIONS, CAPPINGS)


class TradeOff(msgspec.Struct, kw_only=True):
    change: str
    value: int | str
    """As `what-if` takes it."""
    service: str
    title: str
    usd: Decimal
    low_usd: Decimal
    high_usd: Decimal
    usd_per_month: Decimal
    pattern: Pattern
    pace: str
    """The amount that its pattern calls for, in words."""
    setting: str
    risk: str

    @property
    def name(self) -> str:
        return f"{self.change} in {self.service}" if self.service else self.change


class Offer(NamedTuple):
    change: Change
    service: str

    @property
    def key(self) -> Key:
        return alone(self.change), self.service

    def amounts(self, replays: Replays) -> tuple[float, float, float]:
        """The saving, and its low and high end."""
        usd, *ends = (replays.usd[alone(each), self.service] for each in (self.change, *self.change.ends()))
        return usd, min(usd, *ends), max(usd, *ends)


def choose_offers(replays: Replays, services: Sequence[ServiceInput]) -> Iterator[Offer]:
    changes = scenarios.offers_among({scenario for scenario, _ in replays.programs})
    for service in services:
        offers = [Offer(change, service.service) for change in changes]
        lows = {offer.change: offer.amounts(replays)[1] for offer in offers if offer.key in replays.programs}
        for limits in _LIMITS:
            chosen = scenarios.mildest(limits, lows)
            lows = {change: low for change, low in lows.items() if change in chosen or change not in limits}
        for offer in offers:
            least = _LEAST_SHARES.get(offer.change.name, _LEAST_SHARE) * float(service.cost_usd)
            # A tier's low end is the loss of the cache, which is its risk and no reason to hide it.
            is_sure = offer.change in lows and (lows[offer.change] > 0 or offer.change.name == "tier")
            if is_sure and replays.usd[offer.key] >= least:
                yield offer


def list_trade_offs(offers: Sequence[Offer], own: Replays, whole: Hours, hours: Hours, now: float) -> list[TradeOff]:
    """`own` and `hours` are of the tag, if there is one."""
    rows = []
    for offer in offers:
        change, pace = offer.change, find_pace(whole[offer.key], now)
        usd, low, high = map(to_usd, offer.amounts(own))
        if usd > 0 and (change.name != "tier" or pace.is_daily_job):
            per_month = pace.per_month(hours.get(offer.key, ()))
            rows.append(
                TradeOff(
                    change=change.name,
                    value=change.value,
                    service=offer.service,
                    title=change.title,
                    usd=usd,
                    low_usd=low,
                    high_usd=high,
                    usd_per_month=per_month,
                    pattern=pace.pattern,
                    pace=pace.phrase(usd, per_month),
                    setting=change.setting(own.programs[offer.key]),
                    risk=change.risk,
                )
            )
    return rows


def saved_on_top(
    offers: Sequence[Offer], own: Replays, service: ServiceInput, listed: Mapping[str, Decimal]
) -> Decimal:
    """What a service's limits save once all its savings are made. `listed` has those, by problem."""
    name = service.service
    limits = [o.change for o in offers if o.service == name and any(o.change in each for each in _LIMITS)]
    fixes = [fix for problem, fix in NETTED.items() if problem in listed]
    saved = sum(own.usd[scenario, name] for scenario in scenarios.on_top(limits, fixes))
    # The other savings remove calls or make them cheaper, which is taken to shrink this in proportion.
    replayed = sum(usd for problem, usd in listed.items() if problem.startswith("cache_miss:"))
    left = service.cost_usd - sum(listed.values())
    if saved <= 0 or left <= 0:
        return Decimal(0)
    return min(to_usd(saved * float(left / (service.cost_usd - replayed))), left)
