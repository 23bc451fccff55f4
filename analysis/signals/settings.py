"""Thresholds and schedule of the signals. A threshold's name is also its parameter in the signal's view."""

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any

from pydantic import Field, create_model

from wastewatch.analysis.signals.kinds import KINDS
from wastewatch.analysis.sums import EPOCH_DAYS, THREAD_DAYS, Terms
from wastewatch.pricing.settings import PricingSettings
from wastewatch.runtime.kafka.settings import KafkaSettings
from wastewatch.runtime.settings import Section
from wastewatch.schemas.detection import Severity
from wastewatch.schemas.hashes import digest
from wastewatch.schemas.money import TOKENS_PER_USD

_LEAST_REACH_DAYS = EPOCH_DAYS - 1 + THREAD_DAYS
"""How far the replay looks back, which is further than `spend_rate` does."""


class LowCacheUtilization(Section):
    caching_rows: float = Field(0.2, ge=0, le=1, description="Least share of rows that report cache reads or writes.")
    hit_rate: float = Field(0.1, ge=0, le=1, description="Fires when cache reads are a smaller share of all input.")
    target_hit_rate: float = Field(0.25, ge=0, le=1, description="The hit rate whose saving is the estimate.")


class HighOutputRatio(Section):
    ratio: float = Field(3.0, gt=0, le=1e6, description="Fires when the mean over rows of output ÷ input is higher.")


class PremiumConcentration(Section):
    share: float = Field(0.7, ge=0, le=1, description="Fires when one quality-tier model has more of the spend.")


class SpendSpike(Section):
    growth: float = Field(0.4, gt=0, le=1e6, description="Least rise over the week before; 0.4 is 40% more.")


class ShortInteractionCost(Section):
    input_tokens: int = Field(500, ge=1, le=10_000_000, description="A request with less input is short.")
    share: float = Field(0.15, ge=0, le=1, description="Fires when short quality-tier requests have more of the spend.")


class _Signals(Section):
    publish: bool = Field(True, description="Whether the sink publishes signals on the detections topic.")
    min_usd: float = Field(
        1, ge=0, le=1e9, description="A signal with fewer dollars stays `info`, and notifies nobody."
    )
    tokens_per_usd: int = Field(
        TOKENS_PER_USD, ge=1, le=10**12, description="Unpriced tokens that count as a dollar toward `min_usd`."
    )
    service_tag: str = Field(
        "service", min_length=1, max_length=64, description="The tag by which signals and savings are told apart."
    )
    live_seconds: float = Field(
        15, gt=0, le=3600, description="The pause between the sink's rounds of the signals across executions."
    )
    interval_seconds: float = Field(
        900, gt=0, le=86_400, description="The pause between its evaluations of the spend signals."
    )
    period_days: int = Field(30, ge=1, le=3650, description="How many UTC days the sink looks at, today included.")
    low_cache_utilization: LowCacheUtilization = Field(default_factory=LowCacheUtilization)
    high_output_ratio: HighOutputRatio = Field(default_factory=HighOutputRatio)
    premium_concentration: PremiumConcentration = Field(default_factory=PremiumConcentration)
    spend_spike: SpendSpike = Field(default_factory=SpendSpike)
    short_interaction_cost: ShortInteractionCost = Field(default_factory=ShortInteractionCost)

    def severity_of(self, usd: float | None, unpriced_tokens: float = 0) -> Severity:
        """Of a signal that fires. None is for one that has no dollars."""
        return "info" if usd is not None and usd + unpriced_tokens / self.tokens_per_usd < self.min_usd else "warning"


if TYPE_CHECKING:
    Signals = _Signals
else:
    Signals = create_model(
        "Signals",
        __base__=_Signals,
        __module__=__name__,
        **{name: (kind.Thresholds, Field(default_factory=kind.Thresholds)) for name, kind in KINDS.items()},
    )


class SpendSettings(PricingSettings, KafkaSettings):
    signals: Signals = Field(default_factory=Signals, description="The signals' schedule and thresholds.")

    @property
    def terms(self) -> Terms:
        signals = self.signals
        limits = {name: dict(getattr(signals, name)) for name in KINDS}
        short = signals.short_interaction_cost.input_tokens
        text = repr((signals.service_tag, short, limits, self.pause_miss_parameters()))
        reach = max(_LEAST_REACH_DAYS, *(each.get("lookback_days", 0) for each in limits.values()))
        return Terms(int(digest(text), 16), reach)

    def is_muted(self, project: str, signature: str, tags: Mapping[str, str], problem: str = "") -> bool:
        """Settings that also have the rules' section answer this, and the methods below."""
        return False

    def routed_tags(self) -> list[tuple[str, str]]:
        return []

    def repeating_rules(self) -> list[str]:
        """Those whose burn is calls that need not have been made."""
        return []

    def advice_for(self, rule: str, evidence: Mapping[str, Any]) -> str:
        return ""

    def summary_of(self, rule: str) -> str:
        return ""

    def pause_miss_parameters(self, projects: Iterable[str] | None = None) -> dict[str, Any]:
        return {"unjudged_projects": [], "muted_projects": [], "muted_tags": []}

    def pause_miss_words(self, model: str) -> tuple[str, str]:
        return "", ""
