"""Rows of a provider's usage export, with the same meaning for every layout."""

from decimal import Decimal

from msgspec import Struct

DAY_SECONDS = 86_400
REGION_TAG = "inference_geo"
"""The tag of a row whose inference was confined to one region."""
PARTS = ("cache_read_tokens", "cache_write_tokens", "cache_write_1h_tokens", "reasoning_tokens", "web_searches")
"""The fields of `Usage` that an export can have beside input and output."""


class ExportBatch(Struct, kw_only=True):
    """Rows of one file as columns, which are much quicker to read, price and store. Each list has a value a row."""

    provider: str
    layout: str
    grouped_by: tuple[str, ...]
    """What the file tells apart: api_key, batch, context_window, model, region, service_tier, workspace."""
    id: list[str]
    """Equal for rows about the same usage. Within a file they add up, unless the id is a call's."""
    id_is_call: list[bool]
    timestamp: list[int]
    """The start of the time bucket, in Unix seconds."""
    bucket_seconds: list[int]
    model: list[str]
    tags: dict[str, list[str]]
    """By name. A row that lacks the tag has the empty value."""
    service_tier: list[str]
    speed: list[str]
    request_tokens: list[int]
    """The input that each request is known to have had, at least. It decides long-context rates."""
    requests: list[int | None]
    input_tokens: list[int | None]
    output_tokens: list[int | None]
    parts: dict[str, list[int]]
    """One for each of `PARTS`."""
    reported_cost_usd: list[Decimal | None]

    def __len__(self) -> int:
        return len(self.id)
