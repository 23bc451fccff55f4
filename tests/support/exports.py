"""The rows of a usage export one by one, which tests can compare more easily than columns."""

from types import SimpleNamespace

from wastewatch.schemas.event import Usage

_SHARED = ("provider", "layout", "grouped_by")
_OWN = ("id", "id_is_call", "timestamp", "bucket_seconds", "model", "service_tier", "speed", "request_tokens")


def rows_in(batches):
    return [_row(batch, index) for batch in batches for index in range(len(batch))]


def _row(batch, index):
    counts = batch.parts | {"input_tokens": batch.input_tokens, "output_tokens": batch.output_tokens}
    usage = Usage(**{name: values[index] for name, values in counts.items()})
    return SimpleNamespace(
        **{name: getattr(batch, name) for name in _SHARED},
        **{name: getattr(batch, name)[index] for name in (*_OWN, "requests", "reported_cost_usd")},
        tags={name: values[index] for name, values in batch.tags.items() if values[index]},
        usage=usage,
        has_usage=usage.input_tokens is not None and usage.output_tokens is not None,
    )
