"""Rounding amounts to cents so that they still add up."""

from collections.abc import Sequence
from decimal import ROUND_FLOOR, Decimal

_CENT = Decimal("0.01")


def to_cents(amounts: Sequence[Decimal]) -> list[Decimal]:
    """By the largest remainder method: each is less than a cent off, and their sum is the rounded sum."""
    cents = [amount.quantize(_CENT, ROUND_FLOOR) for amount in amounts]
    missing = (sum(amounts, Decimal(0)).quantize(_CENT) - sum(cents)) / _CENT
    for place in sorted(range(len(cents)), key=lambda place: cents[place] - amounts[place])[: int(missing)]:
        cents[place] += _CENT
    return cents
