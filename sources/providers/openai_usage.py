"""The `usage` object of OpenAI's APIs, in the dialects of the hosts that copy them."""

from wastewatch.schemas.event import Usage
from wastewatch.sources.json_values import Json, amount, count, obj, part, string

_CACHE_COUNTS = (
    *("cached_tokens", "num_cached_tokens", "prompt_cache_hit_tokens", "cache_read_input_tokens"),
    *("cache_write_tokens", "cache_creation_tokens", "cache_creation_input_tokens"),
)
_TICKS_IN_A_DOLLAR = 10**10


def mark_missing(usage: Usage, *, has_cache_count: bool) -> None:
    """For a chat call. Every request has input, so a source that says 0 has put that in place of the counts."""
    if usage.input_tokens == 0:
        usage.input_tokens, usage.output_tokens = None, usage.output_tokens or None
    usage.cache_unknown = usage.input_tokens is not None and not has_cache_count


def mark_missing_in_reply(usage: Usage, fields: Json, model: str) -> None:
    """`fields` is the `usage` object of OpenAI's APIs, or of a host that copies them."""
    details = obj(fields.get("prompt_tokens_details") or fields.get("input_tokens_details"))
    is_given = count(details, *_CACHE_COUNTS) is not None or count(fields, *_CACHE_COUNTS) is not None
    # Gemini leaves out a count that is zero, and so do the gateways that pass its counts on.
    mark_missing(usage, has_cache_count=is_given or "gemini" in model.lower())


def reported_cost(usage: Json) -> float | None:
    """What OpenRouter, Perplexity or xAI says that the call cost, whoever sends the bill."""
    cost = amount(obj(usage.get("cost")).get("total_cost", usage.get("cost")))
    upstream = amount(obj(usage.get("cost_details")).get("upstream_inference_cost"))
    # With the user's own key, `cost` is only OpenRouter's fee. Without one, it holds the upstream cost already.
    if usage.get("is_byok", upstream is not None and cost is not None and cost < upstream / 2):
        return None if upstream is None else round((cost or 0) + upstream, 12)
    ticks = amount(usage.get("cost_in_usd_ticks"), 10**17)
    return cost if ticks is None else ticks / _TICKS_IN_A_DOLLAR


def read_fees(usage: Json, request: Json) -> dict[str, int]:
    """What Perplexity bills beside tokens and searches. Its smallest search context is in the price of a request."""
    options = obj(request.get("web_search_options")) if "sonar" in string(request.get("model")) else {}
    size = usage.get("search_context_size") or options.get("search_context_size")
    fees = {"citation_tokens": part(usage, "citation_tokens"), "pro_search": int(options.get("search_type") == "pro")}
    if size in ("medium", "high"):
        fees[f"search_context_{size}"] = 1
    return {name: number for name, number in fees.items() if number}


def read_usage(usage: Json, provider: str, request: Json | None = None) -> Usage:
    """Input includes the cache here, also when a gateway passes Anthropic's own cache fields along."""
    sent = obj(usage.get("prompt_tokens_details") or usage.get("input_tokens_details"))
    made = obj(usage.get("completion_tokens_details") or usage.get("output_tokens_details"))
    hourly = obj(sent.get("cache_creation_token_details") or usage.get("cache_creation"))
    found = Usage(
        input_tokens=count(usage, "prompt_tokens", "input_tokens"),
        output_tokens=count(usage, "completion_tokens", "output_tokens"),
        cache_read_tokens=part(sent, "cached_tokens")
        or part(usage, "prompt_cache_hit_tokens", "cache_read_input_tokens", "num_cached_tokens", "cached_tokens"),
        cache_write_tokens=part(sent, "cache_write_tokens", "cache_creation_tokens", "cache_creation_input_tokens")
        or part(usage, "cache_creation_input_tokens"),
        cache_write_1h_tokens=part(hourly, "ephemeral_1h_input_tokens")
        or part(obj(sent.get("cache_write_tokens_details")), "ttl_12h_tokens"),
        reasoning_tokens=part(made, "reasoning_tokens"),
        input_audio_tokens=part(sent, "audio_tokens"),
        output_audio_tokens=part(made, "audio_tokens"),
        input_image_tokens=part(sent, "image_tokens"),
        output_image_tokens=part(made, "image_tokens"),
        web_searches=part(
            obj(usage.get("server_tool_use_details") or usage.get("server_tool_use")), "web_search_requests"
        )
        or part(usage, "num_search_queries"),
    )
    if obj(obj(request).get("prompt_cache_options")).get("ttl") == "12h" and not sent.get("cache_write_tokens_details"):
        # A gateway may drop the split by lifetime. All of a request's writes have the one that it asked for.
        found.cache_write_1h_tokens = found.cache_write_tokens
    cached = found.cache_read_tokens + found.cache_write_tokens
    if found.input_tokens is not None and cached > found.input_tokens and provider != "openrouter":
        # A part cannot exceed its whole, so this gateway passed on Anthropic's count, which leaves out the cache.
        found.input_tokens += cached
    if found.input_tokens is not None and found.output_tokens is not None:
        # Only the total holds the reasoning at xAI and Google, and the audio at Mistral.
        unlisted = part(usage, "total_tokens") - found.input_tokens - found.output_tokens
        if unlisted > 0 and (unlisted == found.reasoning_tokens or provider == "google"):
            found.output_tokens += unlisted
            found.reasoning_tokens = unlisted
        elif unlisted > 0 and unlisted == found.input_audio_tokens:
            found.input_tokens += unlisted
        elif unlisted <= 0 and (usage.get("citation_tokens") is not None or provider == "perplexity"):
            # Deep research counts its reasoning beside both the output and the total.
            apart = part(usage, "reasoning_tokens") or (found.reasoning_tokens if "citation_tokens" in usage else 0)
            found.output_tokens += apart
            found.reasoning_tokens = apart or found.reasoning_tokens
            found.web_searches = found.web_searches or part(sent, "web_search_requests")
    return found
