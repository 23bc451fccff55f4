from dataclasses import replace

import pytest

from wastewatch.pricing.pricer import Pricer
from wastewatch.pricing.registry import Registry, bundled
from wastewatch.pricing.settings import PricingSettings
from wastewatch.pricing.tiers import lighter_model, lighter_models
from wastewatch.schemas.event import Event, Usage

PRICER = Pricer(PricingSettings())
QUALITY = """
claude-opus-5 claude-3-5-sonnet-20241022 claude-fable-5 anthropic/claude-4.6-opus-20260205
us.anthropic.claude-sonnet-4-6 gpt-5 gpt-5.4 gpt-5.6-sol gpt-6-sol gpt-4.1 gpt-4o-2024-08-06 gpt-4-turbo o1 o3-pro
models/gemini-2.5-pro gemini-3-pro-preview gemini-3.5-flash deepseek-reasoner command-r-plus command-a-03-2025
mistral-large-latest
"""
OTHERS = """
claude-haiku-4-5 gpt-5.4-mini gpt-5-nano gpt-4o-mini o4-mini o3-mini gemini-3.5-flash-lite gemini-2.5-flash
gpt-4o-transcribe command-r mistral-small-latest text-embedding-3-large omni-moderation-latest acme-9
"""


@pytest.mark.parametrize("model", QUALITY.split())
def test_a_quality_model_names_a_lighter_one_that_is_priced_and_cheaper(model):
    usage = Usage(input_tokens=400, output_tokens=50)
    # Later, DeepSeek cut this model's price to that of its light one.
    event = Event(execution_id="run", timestamp=1.7575e9 if "deepseek" in model else 1.795e9, model=model, usage=usage)
    lighter = PRICER.lighter_model(model)
    assert PRICER.lighter_model(lighter) is None
    assert PRICER.price_as(event, lighter).total < PRICER.price(event).total


@pytest.mark.parametrize("model", OTHERS.split())
def test_light_and_unknown_models_are_not_in_the_tier(model):
    assert PRICER.lighter_model(model) is None


def test_users_add_to_the_tier_and_take_from_it():
    pricer = Pricer(PricingSettings(quality_tier={"acme-*": "acme-lite", "acme-lite": "", "gpt-4o": ""}))
    lighter = [pricer.lighter_model(model) for model in ("acme-9", "acme-lite", "gpt-4o-2024-08-06", "gpt-4.1")]
    assert lighter == ["acme-lite", None, None, "gpt-6-luna"]


def test_each_family_has_its_newest_light_model():
    """If this fails after an upgrade of genai-prices, see that the new ones are right, and bring the docs in line."""
    assert lighter_models(bundled()) == {
        "anthropic": "claude-haiku-5-5",
        "openai": "gpt-6-luna",
        "google": "gemini-3.5-flash-lite",
        "deepseek": "deepseek-flash",
        "cohere": "command-r-08-2024",
        "mistral": "mistral-small-latest",
    }


def test_the_lighter_model_follows_the_registry_and_is_never_a_deprecated_one():
    openai = next(provider for provider in bundled().providers if provider.id == "openai")
    luna = bundled().models["openai", "gpt-6-luna"]
    later = [replace(luna, id=name) for name in ("gpt-6.9-luna", "gpt-6.10-luna", "gpt-7-luna-healthcare")]
    ended = replace(luna, id="gpt-7-luna", deprecated=True)
    registry = Registry([replace(openai, models=[*openai.models, *later, ended])])
    assert lighter_model(registry, "gpt-4o", {}) == "gpt-6.10-luna"
