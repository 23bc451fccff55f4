"""Which rules run, with what thresholds and mutes, for everyone and per project."""

from collections.abc import Mapping
from decimal import Decimal
from fnmatch import fnmatchcase
from typing import TYPE_CHECKING, Annotated, Any, Self

from pydantic import AfterValidator, BeforeValidator, Field, create_model, model_validator

from wastewatch.pricing.settings import PricingSettings
from wastewatch.runtime.kafka.settings import KafkaSettings
from wastewatch.runtime.settings import Section, merged, nearest
from wastewatch.schemas.money import TOKENS_PER_USD
from wastewatch.streams.engine.excerpts import ExcerptSettings
from wastewatch.streams.engine.progress import ProgressThresholds
from wastewatch.streams.engine.registry import RULES


def _known_rule(name: str) -> str:
    if name.lower() not in RULES:
        raise ValueError(f"unknown rule {name!r}; {nearest(name, RULES)}")
    return name.lower()


def _listed(value: Any) -> Any:
    return [part.strip() for part in value.split(",")] if isinstance(value, str) else value


def _matches(name: str, patterns: tuple[str, ...]) -> bool:
    return any(fnmatchcase(name, pattern.replace("[", "[[]").replace("?", "[?]")) for pattern in patterns)


RuleNames = Annotated[tuple[Annotated[str, AfterValidator(_known_rule)], ...], BeforeValidator(_listed)]
Texts = Annotated[tuple[str, ...], BeforeValidator(lambda value: [value] if isinstance(value, str) else value)]


class Policy(Section):
    enabled: RuleNames = Field(tuple(RULES), description="The rules that run. All of them by default.")
    disabled: RuleNames = Field((), description="Rules that do not run, even if enabled.")
    block: RuleNames = Field((), description="Rules whose warning makes guards refuse the execution's next call.")
    mute_signatures: Texts = Field((), description="Signatures that stay `info`. `*` matches any text.")
    mute_problems: Texts = Field((), description="Problems whose rules all stay `info`. `*` matches any text.")
    mute_tags: dict[str, Texts] = Field({}, description="Tags and their values whose executions stay `info`.")
    warning_usd: Decimal = Field(
        Decimal("0.50"), ge=0, le=10**9, description="The burn at which a rule that names a cheaper way warns."
    )
    critical_usd: Decimal = Field(Decimal(5), gt=0, le=10**9, description="The burn at which a warning is critical.")
    tokens_per_usd: int = Field(
        TOKENS_PER_USD, ge=1, le=10**12, description="Unpriced tokens that count as a dollar toward a severity."
    )
    progress: ProgressThresholds = Field(
        default_factory=ProgressThresholds, description="When an execution counts as stuck."
    )
    excerpts: ExcerptSettings = Field(default_factory=ExcerptSettings, description="What warnings say of tool steps.")

    def runs(self, rule: str) -> bool:
        return rule in self.enabled and rule not in self.disabled

    def mute(self, signature: str, tags: Mapping[str, str], problem: str = "") -> str:
        """Why the detection is muted, if it is."""
        if self.mute_signatures and _matches(signature, self.mute_signatures):
            return "its signature is muted"
        if self.mute_problems and _matches(problem or signature, self.mute_problems):
            return "its problem is muted"
        muted_tags = [tag for tag, values in self.mute_tags.items() if tags.get(tag) in values]
        return f"its tag {muted_tags[0]} is muted" if muted_tags else ""


if TYPE_CHECKING:
    Rules = Policy
else:
    Rules = create_model(
        "Rules",
        __base__=Policy,
        **{name: (rule.Thresholds, Field(default_factory=rule.Thresholds)) for name, rule in RULES.items()},
    )


class ProjectSettings(Section):
    rules: Rules = Field(default_factory=Rules, description="Replaces the same keys of `rules` for this project.")

    @classmethod
    def known_keys(cls) -> list[str]:
        return ["rules", *(f"rules.{key}" for key in Rules.model_fields)]


class Mute(Section):
    problem: str = Field(min_length=1, description="As in `mute_problems`.")
    project: str | None = Field(None, description="Left out, it applies to every project.")


class RuleSettings(Section):
    rules: Rules = Field(default_factory=Rules, description="Thresholds, enabled rules and mutes.")
    projects: dict[str, ProjectSettings] = Field({}, description="Settings for single projects, by name.")
    mutes: list[Mute] = Field([], description="More `mute_problems`, each a `[[mutes]]` with `problem` and `project`.")

    @classmethod
    def known_keys(cls) -> list[str]:
        return [*cls.model_fields, *(f"rules.{key}" for key in Rules.model_fields)]

    @model_validator(mode="after")
    def _projects_are_valid_with_the_global_keys(self) -> Self:
        for project in self.projects:
            self.rules_for(project)
        return self

    @property
    def special_projects(self) -> set[str]:
        """Those whose rules may differ from any other project's."""
        return {*self.projects, *(mute.project for mute in self.mutes if mute.project)}

    def rules_for(self, project: str) -> Rules:
        rules = self.rules
        if project in self.projects:
            own = self.projects[project].rules.model_dump(exclude_unset=True)
            rules = Rules.model_validate(merged(rules.model_dump(exclude_unset=True), own))
        more = tuple(mute.problem for mute in self.mutes if mute.project in (None, project))
        return rules.model_copy(update={"mute_problems": rules.mute_problems + more}) if more else rules


class EngineSettings(RuleSettings, PricingSettings):
    """The sections that the engine reads."""


class WorkerSettings(EngineSettings, KafkaSettings):
    """The sections that the worker reads."""
