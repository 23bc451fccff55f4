"""Event time: Unix seconds inside, RFC 3339 or Unix seconds outside."""

from datetime import UTC, datetime

from wastewatch.schemas.errors import InvalidEventError
from wastewatch.schemas.event import MAX_TIMESTAMP


def parse_timestamp(value: object) -> float:
    """A time with no zone is UTC. Raises InvalidEventError."""
    if isinstance(value, bool) or not isinstance(value, (str, int, float)):
        raise InvalidEventError("timestamp must be RFC 3339 text or Unix seconds")
    try:
        seconds = _from_text(value) if isinstance(value, str) and ":" in value else float(value)
    except (ValueError, OverflowError):
        seconds = _from_text(str(value))
    if not 0 <= seconds <= MAX_TIMESTAMP:
        raise InvalidEventError(f"timestamp {value} is not between 1970 and 2100; is it in milliseconds?")
    # Zero stands for "not given" in an event.
    return seconds or 1e-6


def _from_text(text: str) -> float:
    try:
        moment = datetime.fromisoformat(text.strip().upper().removesuffix("UTC").strip())
    except ValueError:
        raise InvalidEventError(f"timestamp {text[:40]!r} is neither RFC 3339 nor Unix seconds") from None
    return (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp()


def to_datetime(seconds: float) -> datetime:
    return datetime.fromtimestamp(seconds, UTC)
