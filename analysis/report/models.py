"""One name for each model, however calls and exports spell it."""

from collections import defaultdict
from collections.abc import Mapping

from wastewatch.analysis.report import sql
from wastewatch.analysis.signals.signal import Driver, Signal
from wastewatch.analysis.sums import Sums
from wastewatch.schemas.model_names import listed_names


def read_model_names(sums: Sums) -> dict[str, str]:
    """For each stored name that is listed under another: that one. No period or tag changes it. Blocks."""
    return listed_names(row["model"] for row in sums.query(sql("models")))


def rename_drivers(signal: Signal, names: Mapping[str, str]) -> None:
    """Call it after `break_down`, which goes by the stored names."""
    amounts: defaultdict[str, float] = defaultdict(float)
    for driver in signal.models:
        amounts[names.get(driver.name, driver.name)] += driver.usd
    signal.models = sorted((Driver(name, round(usd, 9)) for name, usd in amounts.items()), key=lambda each: -each.usd)
