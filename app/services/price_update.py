"""Taking in newer prices, and giving them to the stored rows that had none."""

from collections import Counter
from dataclasses import dataclass

from wastewatch.analysis.sums import list_projects
from wastewatch.pricing import downloads
from wastewatch.pricing.pricer import Pricer
from wastewatch.pricing.registry import bundled
from wastewatch.pricing.service_tiers import with_tier
from wastewatch.pricing.tiers import lighter_models
from wastewatch.settings import Settings
from wastewatch.sinks.clickhouse.database import Database
from wastewatch.sinks.clickhouse.period import Period
from wastewatch.sinks.clickhouse.reprice import reprice
from wastewatch.sinks.clickhouse.statements import sql


@dataclass
class Update:
    """Models are named as `provider/id`."""

    file: str
    is_newer: bool
    """Than the installed genai-prices. If not, it only adds the models that those lack."""
    added: list[str]
    changed: list[str]
    removed: list[str]
    lighter_models: list[str]
    """Those that are advised from now on, and were not before."""


def update_prices(settings: Settings, source: str | None) -> Update:
    """Raises PricesError, and then nothing has changed."""
    path = settings.download_path
    assert path
    download = downloads.fetch(source)
    try:
        before = downloads.load_registry(path, downloads.stamp_of(path))
    except downloads.PricesError:
        before = bundled()
    after = download.with_bundled()
    advised = set(lighter_models(after).values()) - set(lighter_models(before).values())
    old, new = before.models.keys(), after.models.keys()
    added, changed, removed = (
        sorted(map("/".join, keys)) for keys in (new - old, after.repriced_since(before), old - new)
    )
    downloads.store(download, path)
    return Update(str(path), download.is_newer, added, changed, removed, sorted(filter(None, advised)))


def unpriced_rows(database: Database) -> Counter[str]:
    """By model, with its tier and speed."""
    rows: Counter[str] = Counter()
    for row in database.query(sql("unpriced_usage")):
        rows[with_tier(row["model"], row["provider"], row["service_tier"], row["speed"])] += row["rows"]
    return rows


def price_unpriced(database: Database, settings: Settings) -> int:
    """Returns how many stored rows got their first price."""
    pricer, before = Pricer(settings), unpriced_rows(database)
    for project in list_projects(database):
        reprice(database, pricer, project, Period(), only_unpriced=True)
    return (before - unpriced_rows(database)).total()
