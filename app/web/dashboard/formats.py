"""Numbers, times and names as pages show them."""

import re
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal

from markupsafe import Markup

from wastewatch.schemas.money import dollars

_UNITS = ((86_400, "d"), (3600, "h"), (60, "min"), (1, "s"))


def count(number: float | None) -> str:
    return "unknown" if number is None else f"{number:,.0f}"


def compact(number: float) -> str:
    """Three significant digits: 950, 12.5k, 1.2M."""
    number = float(f"{number:.3g}")
    for size, letter in ((1e12, "T"), (1e9, "B"), (1e6, "M"), (1e3, "k")):
        if number >= size:
            return f"{number / size:g}{letter}"
    return f"{number:g}"


def axis_dollars(amount: float) -> str:
    if amount >= 1000:
        return f"${compact(amount)}"
    whole, _, fraction = f"{amount:.10f}".rstrip("0").partition(".")
    return f"${whole}.{fraction:0<2}" if fraction else f"${whole}"


def call_dollars(amount: Decimal) -> str:
    """An amount under a cent to three significant digits, so that rounding does not show in the sum of many calls."""
    if not 0 < amount < Decimal("0.01"):
        return dollars(amount)
    digits = f"{amount:.{2 - amount.adjusted()}f}".rstrip("0")
    return f"${digits:0<6}"


def share(part: float | Decimal, whole: float | Decimal) -> float:
    """As a percentage from 0 to 100."""
    return round(min(max(100 * float(part) / float(whole), 0), 100), 2) if whole else 0


def percent(part: float | Decimal, whole: float | Decimal = 1) -> str:
    value = share(part, whole)
    if part > 0 and value < 0.1:
        return "<0.1%"
    return f"{value:.1f}%" if 0 < value < 10 or 99 < value < 99.95 else f"{value:.0f}%"


def day(when: date) -> str:
    return f"{when.day} {when:%b %Y}"


def span(length: timedelta) -> str:
    """In its two largest units."""
    seconds = round(length.total_seconds())
    parts: list[tuple[int, str]] = []
    for size, unit in _UNITS:
        if parts or seconds >= size:
            parts.append((seconds // size, unit))
            seconds %= size
    return " ".join(f"{amount} {unit}" for amount, unit in parts[:2] if amount) or "0 s"


def moment(when: datetime, now: datetime | None = None) -> str:
    """How long ago, within a day; otherwise the date and time in UTC."""
    age = (now or datetime.now(UTC)) - when
    if timedelta(0) <= age < timedelta(minutes=1):
        return "just now"
    if timedelta(0) <= age < timedelta(days=1):
        return f"{span(timedelta(minutes=age.total_seconds() // 60))} ago"
    return f"{day(when)}, {when:%H:%M}"


def breakable(name: str) -> Markup:
    """Escaped, and free to wrap after its separators, so that a narrow screen need not cut it inside a word."""
    return Markup("<wbr>").join(re.split(r"(?<=[:+/_])(?=[^\W_])", name))


def words(identifier: str) -> str:
    return identifier.replace("_", " ").capitalize()
