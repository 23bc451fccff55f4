"""Who bills a call, going by the host that it went to, a library's name for that, or a gateway in between."""

import re
from collections.abc import Mapping
from typing import Any

from wastewatch.sources.json_values import label

_DOMAINS = {
    "openai.com": "openai",
    "anthropic.com": "anthropic",
    "googleapis.com": "google",
    "openai.azure.com": "azure",
    "cognitiveservices.azure.com": "azure",
    "api.cognitive.microsoft.com": "azure",
    "ai.azure.com": "azure",
    "azure-api.net": "azure",
    "openrouter.ai": "openrouter",
    "cohere.com": "cohere",
    "cohere.ai": "cohere",
    "voyageai.com": "voyageai",
    "mistral.ai": "mistral",
    "deepseek.com": "deepseek",
    "deepgram.com": "deepgram",
    "elevenlabs.io": "elevenlabs",
    "groq.com": "groq",
    "x.ai": "x-ai",
    "together.xyz": "together",
    "together.ai": "together",
    "fireworks.ai": "fireworks",
    "cerebras.ai": "cerebras",
    "perplexity.ai": "perplexity",
    "moonshot.ai": "moonshotai",
    "moonshot.cn": "moonshotai",
    "minimax.io": "minimax",
    "novita.ai": "novita",
    "baseten.co": "baseten",
    "z.ai": "zai",
    "bigmodel.cn": "zhipuai",
}
_NAMES = {
    **dict.fromkeys(("gcp", "gemini", "vertex", "vertex_ai", "vertex_ai_beta", "vertexai"), "google"),
    **dict.fromkeys(("az", "azure_ai", "azure_text", "foundry"), "azure"),
    **dict.fromkeys(("amazon", "amazon-bedrock", "bedrock", "bedrock_converse"), "aws"),
    **dict.fromkeys(("mistral_ai", "mistralai"), "mistral"),
    **dict.fromkeys(("x_ai", "xai"), "x-ai"),
    "cohere_chat": "cohere",
    "fireworks_ai": "fireworks",
    "moonshot": "moonshotai",
    "text-completion-openai": "openai",
    "together_ai": "together",
    "voyage": "voyageai",
}
_REGIONAL = re.compile(r"(\w\w)[.-]api\.(?:openai\.com|together\.ai)|api\.(\w\w)\.mistral\.ai")
_REGIONAL_VERTEX = re.compile(r"(?!global)([\w-]+)-aiplatform\.googleapis\.com|aiplatform\.(\w+)\.rep\.googleapis\.com")

_GOVCLOUD = re.compile(r"(?:.+\.)?bedrock[\w-]*\.(us-gov-\w+-\d+)\.(?:(?:vpce\.)?amazonaws\.com|api\.aws)")
_CACHE_STATUS = ("cf-aig-cache-status", "helicone-cache", "x-portkey-cache-status")
_CACHE_KEY = "x-litellm-cache-key"
"""LiteLLM sends it only with a hit."""

CACHE_HEADERS = frozenset({*_CACHE_STATUS, _CACHE_KEY})


def region_at(host: str, model: str) -> str:
    """The region of an endpoint that may cost more than the global one."""
    found = _REGIONAL.fullmatch(host) or _GOVCLOUD.fullmatch(host)
    if not found and ("claude" in model or "gemini" in model):
        found = _REGIONAL_VERTEX.fullmatch(host)
    return found[1] or found[2] if found else ""


def provider_at(host: str) -> str:
    """The provider as genai-prices names it; empty for a gateway or a private server."""
    dotted = f".{host.rstrip('.')}"
    if dotted.endswith((".amazonaws.com", ".api.aws")) and "bedrock" in host:
        return "aws"
    return next((provider for domain, provider in _DOMAINS.items() if dotted.endswith(f".{domain}")), "")


def provider_named(name: str) -> str:
    """The provider as genai-prices names it, from an instrumentation's or a gateway's name for it."""
    name = label(name.lower())
    return _NAMES.get(name, name)


def is_cache_hit(headers: Mapping[str, Any]) -> bool:
    """Whether a reply's headers say that no provider was called. Its body repeats the first reply's usage."""
    found = {name.lower(): value for name, value in headers.items()}
    return bool(found.get(_CACHE_KEY)) or any("hit" in str(found.get(name)).lower() for name in _CACHE_STATUS)


def was_free(requested: str, served: str, reported_cost_usd: float | None) -> bool:
    """A request for a free variant may be answered by a paid fallback. The reply often leaves out `:free`."""
    if not requested.lower().endswith(":free"):
        return False
    if reported_cost_usd is not None:
        return reported_cost_usd == 0
    asked, answered = (name.lower().rpartition("/")[2].removesuffix(":free") for name in (requested, served))
    date = answered.removeprefix(f"{asked}-").replace("-", "")
    return answered == asked or (date.isdecimal() and answered.startswith(asked))
