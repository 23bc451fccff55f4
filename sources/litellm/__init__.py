"""LiteLLM's standard logging payload, which its proxy writes for each call. See docs/guides/litellm.md."""

from wastewatch.sources.litellm.payloads import is_payload, read_payload

__all__ = ["is_payload", "read_payload"]
