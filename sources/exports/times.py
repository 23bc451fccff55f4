"""Dates and times as providers and spreadsheets write them. A time with no zone is UTC."""

import re
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from functools import lru_cache
from typing import Literal, NamedTuple

from dateutil import parser

from wastewatch.schemas.event import MAX_TIMESTAMP
from wastewatch.schemas.export import DAY_SECONDS
from wastewatch.sources.exports.numbers import all_match

DateOrder = Literal["day-first", "month-first"]

_EARLIEST = 946_684_800
_SERIAL_ZERO = datetime(1899, 12, 30, tzinfo=UTC)
_NUMBER = re.compile(r"\d{1,19}([.,]\d+)?([eE]\+?\d\d?)?")
_GROUPED = re.compile(r"\d{1,3}(?:([,.'\u00a0\u202f ])\d{3})(?:\1\d{3}){2,3}")
_YEAR_LAST = re.compile(r"(\d\d?)([/.-]) ?(\d\d?)\2 ?(\d{4}|\d\d)(?!\d)")
_CLOCK = re.compile(r"\d:\d\d(:\d\d)?")
_PLAIN_TIMES = re.compile(r"(?:20\d\d-\d\d-\d\d[ T]\d\d:\d\d:\d\d(?:\.\d++)?+(?:Z|\+00:00)?+\n)*+", re.ASCII)
_NOT_A_DATE = "is not a date; write it like 2026-01-31 or 2026-01-31 14:00"


class Moment(NamedTuple):
    seconds: int
    precision: int
    """In seconds: what the text shows. 0 for a number, which does not say."""


def order_shown_by(text: str) -> DateOrder | None:
    """The only way to read a date such as 31/01/2026, or None. Dates with points put the day first."""
    if not (date := _YEAR_LAST.match(text)):
        return None
    if int(date[3]) > 12:
        return "month-first"
    return "day-first" if int(date[1]) > 12 or date[2] == "." else None


def plain_times(texts: Sequence[str]) -> list[int] | None:
    """The seconds of a whole column at once, or None unless every cell is an ISO time in UTC that shows them."""
    if not all_match(_PLAIN_TIMES, texts):
        return None
    try:
        return [int(datetime.fromisoformat(f"{text[:19]}Z").timestamp()) for text in texts]
    except ValueError:
        return None


@lru_cache(4096)
def parse_moment(text: str, order: DateOrder | None) -> Moment:
    """Raises ValueError with the cause."""
    if grouped := _GROUPED.fullmatch(text):
        text = text.replace(grouped[1], "")
    if _NUMBER.fullmatch(text) and not (len(text) == 8 and text.isdecimal()):
        moment = Moment(_from_number(Decimal(text.replace(",", "."))), 0)
    else:
        when = _from_text(text, order)
        clock = _CLOCK.search(text)
        timed = when.time() != datetime.min.time()
        precision = (1 if clock[1] else 60) if clock else 3600 if timed else DAY_SECONDS
        moment = Moment(int((when if when.tzinfo else when.replace(tzinfo=UTC)).timestamp()), precision)
    if not _EARLIEST <= moment.seconds <= MAX_TIMESTAMP:
        raise ValueError("is not between the years 2000 and 2100")
    return moment


def _from_number(number: Decimal) -> int:
    if 30_000 < number < 80_000:
        return round((_SERIAL_ZERO + timedelta(days=float(number))).timestamp())
    if number > MAX_TIMESTAMP:
        number = number.scaleb(-3)
    if int(number.as_tuple().exponent) > 2 and number < MAX_TIMESTAMP and number % DAY_SECONDS:
        raise ValueError("was rounded by a spreadsheet; import the file as it was downloaded")
    return int(number)


def _from_text(text: str, order: DateOrder | None) -> datetime:
    try:
        return datetime.fromisoformat(text)
    except ValueError:
        pass
    if date := _YEAR_LAST.match(text):
        shown = order_shown_by(text)
        if order and shown and shown != order and max(int(date[1]), int(date[3])) > 12:
            raise ValueError(f"is {shown}, and the file is read as {order}")
        if not order and int(date[1]) != int(date[3]):
            raise ValueError("could be day-first or month-first; say which with --dates, or write it like 2026-01-31")
    day_first = bool(date) and order == "day-first"
    try:
        # With two different defaults, a missing year, month or day shows as a difference.
        first, second = (
            parser.parse(text[:100], default=default, dayfirst=day_first, tzinfos=_zone)
            for default in (datetime(2004, 1, 1), datetime(2008, 3, 2))  # noqa: DTZ001
        )
        first.utcoffset()
    except (ValueError, ArithmeticError):
        raise ValueError(_NOT_A_DATE) from None
    if first != second:
        raise ValueError(_NOT_A_DATE)
    return first


def _zone(name: str | None, offset: int | None) -> int:
    """A name such as CST means different things in different countries."""
    if name and offset is None:
        raise ValueError(name)
    return offset or 0
