"""Counts and dollars as spreadsheets write them. Each function raises ValueError with the cause."""

import re
from collections.abc import Sequence
from decimal import Decimal

MAX_COUNT = 10**13
MAX_DOLLARS = 10**10
_ROUNDED_FROM = 10**11
_GROUPED = re.compile(r"[1-9]\d{0,2}(?P<mark>[,.'\u2019 \u00a0\u202f])\d{3}(?:(?P=mark)\d{3})*(?=[.,]\d*$|$)")
_NUMBER = re.compile(r"\+?(\d+\.?\d*|\.\d+)([eE][+-]?\d{1,3})?")
_PLAIN_COUNTS = re.compile(r"(?:[0-9]{1,13}+\n)*+")
_PLAIN_DOLLARS = re.compile(r"(?:[0-9]{1,10}+(?:\.[0-9]++)?+\n)*+")


def plain_counts(texts: Sequence[str]) -> list[int] | None:
    """A whole column at once, or None unless every cell is as providers write it."""
    return list(map(int, texts)) if all_match(_PLAIN_COUNTS, texts) else None


def plain_dollars(texts: Sequence[str]) -> list[Decimal] | None:
    """Likewise."""
    return list(map(Decimal, texts)) if all_match(_PLAIN_DOLLARS, texts) else None


def all_match(lines: re.Pattern[str], texts: Sequence[str]) -> bool:
    """`lines` matches any number of cells, each ended by a line break. One match is far quicker than one for each."""
    text = "\n".join(texts) + "\n"
    return bool(lines.fullmatch(text)) and text.count("\n") == len(texts)


def parse_count(text: str, decimal_mark: str) -> int:
    if text.isdecimal() and len(text) < 14:
        return int(text)
    grouped = _GROUPED.fullmatch(text)
    if grouped and grouped["mark"] == decimal_mark and text.count(decimal_mark) == 1:
        raise ValueError(f"is ambiguous: write {text.replace(decimal_mark, '')} or a whole number with no separator")
    number = _parse(text, decimal_mark)
    if number != number.to_integral_value():
        raise ValueError("is not a whole number")
    if number > MAX_COUNT:
        raise ValueError(f"is above the limit of {MAX_COUNT:,}")
    if number >= _ROUNDED_FROM and int(number.as_tuple().exponent) > 0:
        raise ValueError("was rounded by a spreadsheet; import the file as it was downloaded")
    return int(number)


def parse_dollars(text: str) -> Decimal:
    """The cost of one call, which is never thousands: 1.234 and 1,234 are both a little over a dollar."""
    amount = re.sub(r"(?i)^(us)?\$|^usd|\$$|usd$", "", text).strip()
    number = _parse(amount, "," if amount.rfind(",") > amount.rfind(".") else ".")
    if number > MAX_DOLLARS:
        raise ValueError(f"is above the limit of {MAX_DOLLARS:,}")
    return number


def _parse(text: str, decimal_mark: str) -> Decimal:
    grouped = _GROUPED.match(text)
    if grouped and (grouped["mark"] != decimal_mark or sum(map(text.count, ".,")) > 1):
        text = grouped[0].replace(grouped["mark"], "") + text[grouped.end() :]
    text = text.replace(",", ".")
    if not _NUMBER.fullmatch(text):
        raise ValueError("is negative" if re.match(r"[-\u2212(]\d", text) else "is not a number")
    return Decimal(text)
