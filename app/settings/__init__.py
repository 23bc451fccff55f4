"""All settings, assembled from the sections that the parts declare."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from wastewatch.analysis.budgets.settings import BudgetSettings
from wastewatch.analysis.problems.settings import ProblemSettings
from wastewatch.analysis.signals.settings import SpendSettings
from wastewatch.runtime.settings import load
from wastewatch.settings.web import WebSettings
from wastewatch.sinks.clickhouse.settings import SinkSettings, StorageSettings
from wastewatch.sinks.notify.settings import NotifierSettings
from wastewatch.sources.emitter.settings import EmitterSettings
from wastewatch.sources.settings import CaptureSettings
from wastewatch.streams.engine.registry import RULES
from wastewatch.streams.engine.settings import WorkerSettings


class Settings(
    WebSettings,
    NotifierSettings,
    BudgetSettings,
    SpendSettings,
    ProblemSettings,
    StorageSettings,
    WorkerSettings,
    SinkSettings,
    EmitterSettings,
    CaptureSettings,
):
    """Every top-level key of `wastewatch.toml`. A part takes this object as its own section."""

    def is_muted(self, project: str, signature: str, tags: Mapping[str, str]) -> bool:
        return bool(self.rules_for(project).mute(signature, tags))

    def advice_for(self, rule: str, evidence: Mapping[str, Any]) -> str:
        return RULES[rule].advise(evidence) if rule in RULES else ""


def load_settings(path: Path | None = None, **overrides: Any) -> Settings:
    """Raises SettingsError, which names the wrong key."""
    return load(Settings, path, **overrides)
