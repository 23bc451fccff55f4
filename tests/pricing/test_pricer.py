from datetime import UTC, datetime
from decimal import Decimal

import pytest

from wastewatch.pricing.pricer import Pricer
from wastewatch.pricing.rates import Price
from wastewatch.pricing.settings import PricingSettings
from wastewatch.schemas.errors import SettingsError
from wastewatch.schemas.event import Event, Usage
from wastewatch.settings import load_settings

M = 1_000_000
PRICER = Pricer(PricingSettings())


def call(model, provider="", at="2026-06-01T12:00", kind="chat", tier="", speed="", status=200, **usage):
    if kind == "chat":
        usage = {"input_tokens": 100_000, "output_tokens": 0} | usage
    return Event(
        execution_id="run",
        timestamp=datetime.fromisoformat(at).replace(tzinfo=UTC).timestamp(),
        kind=kind,
        provider=provider,
        model=model,
        status=status,
        service_tier=tier,
        speed=speed,
        usage=Usage(**usage),
    )


def cost(*args, pricer=PRICER, **kwargs):
    price = pricer.price(call(*args, **kwargs))
    return price and float(price.total)


def with_prices(*prices):
    return Pricer(PricingSettings(prices=prices))


def test_cache_reads_and_writes_are_parts_of_the_input():
    event = call("claude-sonnet-4-6", input_tokens=1000, cache_read_tokens=900, cache_write_tokens=50, output_tokens=10)
    assert PRICER.price(event) == Price(
        *map(Decimal, ["0.0007575", "0.0006075", "0.00015", "3e-6", "3e-7"]),
        cache_write_rate=Decimal("3.75e-6"),
        cache_write_1h_rate=Decimal("6e-6"),
    )


def test_a_write_that_is_kept_for_an_hour_costs_double():
    assert cost("claude-sonnet-4-6", cache_write_tokens=100_000, cache_write_1h_tokens=100_000) == 0.6


def test_long_context_rates_start_above_the_limit_and_never_apply_to_a_total():
    assert cost("gpt-5.4", input_tokens=272_000) == 0.68
    assert cost("gpt-5.4", input_tokens=272_001) == 1.360005
    total = Usage(input_tokens=M, output_tokens=0)
    assert PRICER.price_total("openai", "gpt-5.4", total, 1.79e9).total == Decimal("2.5")
    assert PRICER.price_total("openai", "gpt-5.4", total, 1.79e9, request_tokens=300_000).total == 5


def test_a_call_has_the_price_of_its_day_and_hour():
    assert cost("claude-opus-4-6", at="2026-03-12T23:59:59", input_tokens=M) == 10
    assert cost("claude-opus-4-6", at="2026-03-13T00:00:00", input_tokens=M) == 5
    assert cost("deepseek-chat", at="2025-06-05T16:29:59") == 0.027
    assert cost("deepseek-chat", at="2025-06-05T16:30:00") == 0.0135


@pytest.mark.parametrize("at", ["2026-04-01", "2026-11-01"])
@pytest.mark.parametrize(
    ("model", "tier"),
    [("gpt-5.4", "batch"), ("gpt-5.4", "flex"), ("claude-sonnet-4-0", "batch"), ("gemini-2.5-flash", "batch")],
)
def test_batch_and_flex_are_half_price_whether_or_not_the_registry_lists_them(model, tier, at):
    assert cost(model, at=at, tier=tier) == cost(model, at=at) / 2


def test_a_batch_pays_in_full_for_its_web_searches():
    assert cost("claude-haiku-4-5", tier="batch", web_searches=2) == 0.07


def test_priority_and_speed_cost_more():
    assert cost("gpt-5.4", at="2026-11-01", tier="priority") == 0.5
    assert cost("claude-opus-4-8", speed="fast") == 1


@pytest.mark.parametrize(
    ("provider", "model", "dollars"),
    [
        ("openrouter", "anthropic/claude-4.6-opus-20260205", 0.5),
        ("openrouter", "anthropic/claude-sonnet-4.6:nitro", 0.3),
        ("openrouter", "openai/gpt-5-nano-2025-08-07", 0.005),
        ("litellm", "openrouter/anthropic/claude-sonnet-4-6", 0.3),
        ("openai", "claude-sonnet-4-6", 0.3),
        ("anthropic", "claude-opus-5-6", 0.4),
        ("anthropic", "claude-sonnet-5-6", 0.2),
        ("google", "models/gemini-2.5-flash", 0.03),
        ("google", "publishers/anthropic/models/claude-haiku-4-5@20251001", 0.1),
        ("azure", "GPT-4o", 0.25),
        ("", "text-embedding-3-small", 0.002),
        ("openai", "ft:gpt-4o-2024-08-06:acme::a1b2", 0.375),
        ("azure", "gpt-4o-mini-2024-07-18.ft-0a1b2c", 0.03),
        ("aws", "global.anthropic.claude-sonnet-4-6", 0.3),
        ("aws", "us.anthropic.claude-sonnet-4-6", 0.33),
        ("", "bedrock/us.anthropic.claude-sonnet-4-6", 0.33),
        ("aws", "arn:aws:bedrock:us-east-1:1:inference-profile/global.anthropic.claude-sonnet-4-6", 0.3),
        ("openrouter", "acme/unheard-of:free", 0),
    ],
)
def test_a_model_is_found_however_it_is_spelled(provider, model, dollars):
    assert cost(model, provider) == dollars


def test_the_free_variant_costs_nothing():
    assert cost("openai/gpt-5.4", "openrouter", tier="free") == 0


@pytest.mark.parametrize(
    "event",
    [
        call("acme-9"),
        call(""),
        call("text-embedding-3-small", output_tokens=5),
        call("ft:gpt-4.1-2025-04-14:acme::a1b2", "openai"),
        call("openai/ft:gpt-4.1-mini-2025-04-14:acme::a1b2"),
        call("gpt-4.1-mini-2025-04-14.ft-0a1b2c", "azure"),
        call("ft:mistral-small-latest:587a6b29:20240514:7e773925", "mistral"),
        call("curie:ft-acme-2023-03-01-10-00-00", "openai"),
        call("gpt-4o-mini-tts", kind="speech", characters=100),
        call("gpt-4o", output_tokens=None),
        call("gpt-4o", input_tokens=None, output_tokens=None),
        Event(execution_id="run", model="gpt-4o"),
    ],
)
def test_what_is_unknown_is_unpriced_not_free(event):
    assert PRICER.price(event) is None


def test_a_failed_call_costs_what_it_used():
    assert PRICER.price(Event(execution_id="run", model="acme-9", status=429)) == Price()
    assert cost("gpt-4o", status=500, output_tokens=None) == 0.25


def test_counts_that_contradict_each_other_never_give_a_negative_cost():
    assert cost("gpt-4o", input_tokens=10, cache_read_tokens=1000) == 0.00125
    assert cost("gemini-2.5-flash", input_tokens=1000, input_audio_tokens=5000) == 0.001


def test_estimates_stand_in_for_what_the_registry_lacks():
    assert cost("nova-3", "deepgram", kind="transcription", audio_seconds=120) == 0.0086
    assert cost("eleven_multilingual_v2", "elevenlabs", kind="speech", characters=1000) == 0.18
    assert cost("rerank-v3.5", "cohere", kind="rerank", rerank_searches=3, input_tokens=900) == 0.006
    assert cost("whisper-1", "openai", kind="transcription", audio_seconds=60) == 0.006


def test_own_prices_add_a_model_and_replace_an_estimate():
    pricer = with_prices(
        {"model": "acme-*", "input_mtok": 2, "output_mtok": 8},
        {"model": "*", "provider": "deepgram", "audio_minute": "0.01"},
    )
    assert cost("Acme-9", output_tokens=1000, pricer=pricer) == 0.208
    assert cost("nova-3", "deepgram", kind="transcription", audio_seconds=120, pricer=pricer) == 0.02


def test_an_own_price_replaces_one_unit_from_its_day_and_keeps_the_tier_discount():
    pricer = with_prices({"model": "gpt-4o", "since": "2026-06-01", "input_mtok": 1})
    assert cost("gpt-4o-2024-08-06", output_tokens=1000, pricer=pricer) == 0.11
    assert cost("gpt-4o", tier="batch", pricer=pricer) == 0.05
    assert cost("gpt-4o", at="2026-05-31T23:59", pricer=pricer) == 0.25
    assert cost("gpt-4o-mini", pricer=pricer) == 0.015


def test_prices_are_read_from_the_settings_file_exactly(tmp_path):
    path = tmp_path / "wastewatch.toml"
    path.write_text('[[prices]]\nmodel = "acme-9"\nsince = 2026-01-01\ninput_mtok = 0.1\n')
    assert Pricer(load_settings()).price(call("acme-9")).total == Decimal("0.01")
    path.write_text('[[prices]]\nmodel = "acme-9"\ninput = 0.1\n')
    with pytest.raises(SettingsError, match="did you mean 'input_mtok'"):
        load_settings()
