"""All settings, assembled from the sections that the parts declare."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from wastewatch.analysis.budgets.settings import BudgetSettings
from wastewatch.analysis.problems.settings import ProblemSettings
from wastewatch.analysis.signals.settings import SpendSettings
from wastewatch.runtime.settings import load
from wastewatch.settings.web import WebSettings
from wastewatch.sinks.clickhouse.settings import SinkSettings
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
    WorkerSettings,
    SinkSettings,
    EmitterSettings,
    CaptureSettings,
):
    """Every top-level key of `wastewatch.toml`. A part takes this object as its own section."""

    def is_muted(self, project: str, signature: str, tags: Mapping[str, str], problem: str = "") -> bool:
        return bool(self.rules_for(project).mute(signature, tags, problem))

    def repeating_rules(self) -> list[str]:
        return [
            name for name, rule in RULES.items() if not rule.adds_up and name not in ("cost_limit", "context_bloat")
        ]

    def advice_for(self, rule: str, evidence: Mapping[str, Any]) -> str:
        return RULES[rule].advise(evidence) if rule in RULES else ""

    def summary_of(self, rule: str) -> str:
        return RULES[rule].playbook().summary if rule in RULES else ""

    def pause_miss_parameters(self, projects: Iterable[str] | None = None) -> dict[str, Any]:
        """What the replay has to know of these projects' rules, or of each set of rules."""
        projects = ["", *sorted(self.special_projects)] if projects is None else projects
        policies = {project: self.rules_for(project) for project in projects}
        return {
            "unjudged_projects": [name for name, rules in policies.items() if not rules.runs("cache_miss")],
            "muted_projects": [name for name, rules in policies.items() if rules.mute("cache_miss:expired", {})],
            "muted_tags": [
                (name, tag, value)
                for name, rules in policies.items()
                for tag, values in rules.mute_tags.items()
                for value in values
            ],
        }

    def pause_miss_words(self, model: str) -> tuple[str, str]:
        """The note and the advice for a miss of that model that only the refresh has found."""
        note = "Calls paid again for tokens that had been sent before: a pause outlasted the cache."
        return note, RULES["cache_miss"].advise({"cause": "expired", "model": model})


def load_settings(path: Path | None = None, **overrides: Any) -> Settings:
    """Raises SettingsError, which names the wrong key."""
    return load(Settings, path, **overrides)
