"""Dollars: how precisely they are kept, and how they are shown."""

from decimal import Decimal

from wastewatch.schemas.phrases import counted

PLACES = 12
"""Decimal places of every stored amount. A cached token can cost a few billionths of a dollar."""
TOKENS_PER_USD = 200_000
"""Unpriced tokens that count as a dollar when a severity is chosen. No amount is ever worked out from it."""


def dollars(amount: Decimal | float) -> str:
    """To the cent, with more places for an amount that would otherwise look like nothing."""
    size = abs(float(amount))
    if 0 < size < 0.0001:
        return "<$0.0001"
    return f"{'-' if amount < 0 else ''}${abs(Decimal(amount)):,.{4 if 0 < size < 0.1 else 2}f}"


def known_dollars(amount: Decimal | float, is_partial: bool) -> str:
    """For an amount that may leave something out. What is unknown never reads as $0.00."""
    if not is_partial:
        return dollars(amount)
    return f"{dollars(amount)}+" if amount else "unknown"


def upper_bound_note(calls: int) -> str:
    return (
        f"The cost is an upper bound for {counted(calls, 'call')} whose cached tokens are unknown, apart "
        "from any surcharge for cache writes. To get the count, set gen_ai.usage.cache_read.input_tokens on spans, "
        "or send the provider's whole usage object."
    )


def visibly_differ(one: Decimal | float, other: Decimal | float) -> bool:
    return dollars(one) != dollars(other)
