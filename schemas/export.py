"""One row of a provider's usage export, with the same meaning for every layout."""

from decimal import Decimal

from msgspec import Struct

from wastewatch.schemas.event import Usage

DAY_SECONDS = 86_400
REGION_TAG = "inference_geo"
"""The tag of a row whose inference was confined to one region."""


class ExportRow(Struct, kw_only=True, gc=False):
    id: str
    """Equal for rows about the same usage. Within a file they add up, unless the id is a call's."""
    id_is_call: bool = False
    provider: str
    layout: str
    grouped_by: tuple[str, ...]
    """What the file tells apart: api_key, batch, context_window, model, region, service_tier, workspace."""
    timestamp: int
    """The start of the time bucket, in Unix seconds."""
    bucket_seconds: int
    model: str
    tags: dict[str, str]
    service_tier: str = ""
    speed: str = ""
    request_tokens: int = 0
    """The input that each request is known to have had, at least. It decides long-context rates."""
    requests: int | None
    usage: Usage
    reported_cost_usd: Decimal | None = None

    @property
    def has_usage(self) -> bool:
        return self.usage.input_tokens is not None and self.usage.output_tokens is not None
