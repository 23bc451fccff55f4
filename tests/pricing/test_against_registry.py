"""The cached rates and our arithmetic give what genai-prices itself gives."""

import random
from datetime import UTC, datetime, timedelta
from decimal import Decimal

import genai_prices
import pytest
from genai_prices.data import providers
from msgspec.structs import replace

from wastewatch.pricing.pricer import Pricer
from wastewatch.pricing.settings import PricingSettings
from wastewatch.schemas.event import Event, Usage

BILLERS = ("openai", "anthropic", "google", "aws", "azure", "deepseek", "mistral", "cohere", "groq", "perplexity")


def random_usage(dice):
    size = dice.choice([900, 199_999, 200_000, 200_001, 272_000, 272_001, 900_000])

    def part():
        return dice.choice([0, dice.randrange(size // 8)])

    hour, cached_audio = part(), part()
    return {
        "input_tokens": size,
        "output_tokens": size // 2,
        "cache_read_tokens": cached_audio + part(),
        "cache_write_tokens": hour + part(),
        "cache_write_1h_tokens": hour,
        "input_audio_tokens": cached_audio + part(),
        "cache_audio_read_tokens": cached_audio,
        "input_image_tokens": part(),
        "output_audio_tokens": part(),
        "output_image_tokens": part(),
        "reasoning_tokens": part(),
        "web_searches": dice.choice([0, 0, 3]),
    }


@pytest.mark.parametrize("provider", [p for p in providers if p.id in BILLERS], ids=lambda provider: provider.id)
def test_every_model_costs_what_the_library_says(provider):
    dice, pricer, compared = random.Random(5), Pricer(PricingSettings()), 0
    for model in [model.id for model in provider.models if provider.find_model(model.id) is model] * 4:
        counts = random_usage(dice)
        moment = datetime(2025, 6, 1, tzinfo=UTC) + timedelta(seconds=dice.randrange(600 * 86_400))
        tier, speed = dice.choice(["", "default", "priority"]), dice.choice(["", "fast"])
        event = Event(
            execution_id="run",
            timestamp=moment.timestamp(),
            provider=provider.id,
            model=model,
            usage=Usage(**counts),
            service_tier=tier,
            speed=speed,
        )
        if (ours := pricer.price(event)) is None:
            continue
        is_claude = provider.id in ("anthropic", "google") and model.startswith("claude")
        if is_claude and not provider.find_model(model).get_prices(moment).web_searches_kcount:
            # Where the library lacks Claude's search fee, it leaves it out.
            ours = replace(ours, total=ours.total - Decimal("0.01") * counts["web_searches"])
        counts["output_reasoning_tokens"] = counts.pop("reasoning_tokens")
        # The library wants to be told that the parts do not overlap.
        counts |= {"cache_image_read_tokens": 0, "cache_audio_write_tokens": 0, "cache_image_write_tokens": 0}
        theirs = genai_prices.calc_price(
            genai_prices.Usage(**counts),
            model,
            provider_id=provider.id,
            genai_request_timestamp=moment,
            price_context={"service_tier": tier, "speed": speed},
        )
        expected = (theirs.total_price, theirs.input_price, theirs.output_price)
        assert (ours.total, ours.input, ours.output) == pytest.approx(expected, abs=Decimal("1e-12")), event
        compared += 1
    assert compared > len(provider.models)
