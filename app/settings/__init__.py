"""All settings, assembled from the sections that the parts declare."""

from pathlib import Path
from typing import Any

from wastewatch.analysis.spend.settings import SpendSettings
from wastewatch.runtime.settings import load
from wastewatch.settings.web import WebSettings
from wastewatch.sinks.clickhouse.settings import SinkSettings, StorageSettings
from wastewatch.sinks.notify.settings import NotifierSettings
from wastewatch.sources.emitter.settings import EmitterSettings
from wastewatch.sources.settings import CaptureSettings
from wastewatch.streams.settings import WorkerSettings


class Settings(
    WebSettings,
    NotifierSettings,
    SpendSettings,
    StorageSettings,
    WorkerSettings,
    SinkSettings,
    EmitterSettings,
    CaptureSettings,
):
    """Every top-level key of `wastewatch.toml`. A part takes this object as its own section."""


def load_settings(path: Path | None = None, **overrides: Any) -> Settings:
    """Raises SettingsError, which names the wrong key."""
    return load(Settings, path, **overrides)
