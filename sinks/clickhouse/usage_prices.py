"""The price columns of an export's row."""

from functools import partial

from wastewatch.pricing.pricer import Pricer
from wastewatch.schemas.export import ExportRow
from wastewatch.sinks.clickhouse.rows import MAX_USD, Row


def usage_price_values(row: ExportRow, pricer: Pricer) -> Row:
    """The values of `rows.PRICE_COLUMNS`. A row with an empty token count is unpriced."""
    price_as = partial(
        pricer.price_total,
        row.provider,
        usage=row.usage,
        timestamp=row.timestamp,
        requests=row.requests or 0,
        request_tokens=row.request_tokens,
        service_tier=row.service_tier,
        speed=row.speed,
    )
    lighter_model = pricer.lighter_model(row.provider, row.model) or ""
    price = price_as(row.model) if row.has_usage else None
    if price is None or price.total > MAX_USD:
        return (None, None, None, 0, 0, lighter_model, None)
    lighter = price_as(lighter_model) if lighter_model else None
    rates = (price.input_rate, price.cache_read_rate)
    return (price.total, price.input, price.output, *rates, lighter_model, lighter.total if lighter else None)
