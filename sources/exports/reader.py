"""From the cells of a usage export to rows with one meaning."""

import re
import unicodedata
from collections.abc import Callable, Iterator
from contextlib import suppress
from decimal import Decimal
from functools import lru_cache
from typing import BinaryIO, TypeVar

import msgspec

from wastewatch.schemas.event import MAX_NAME_CHARS, Usage
from wastewatch.schemas.export import DAY_SECONDS, REGION_TAG, ExportRow
from wastewatch.schemas.hashing import digest
from wastewatch.sources.exports.layouts import OPENAI
from wastewatch.sources.exports.numbers import parse_count, parse_dollars
from wastewatch.sources.exports.table import Table
from wastewatch.sources.exports.times import DateOrder, Moment, order_shown_by, parse_moment

T = TypeVar("T")
Cells = dict[str, str]

_DIMENSIONS = ("api_key", "batch", "context_window", "model", "service_tier", "workspace")
_PARTS = ("cache_read", "cache_write", "cache_write_1h", "reasoning", "web_searches")
_TAGS = ("api_key", "app", "workspace")
_STANDARD = ("standard", "default", "auto", "none", "null")
_YES, _NO = ("true", "yes", "1", "1.0"), ("false", "no", "0", "0.0", "", "none", "null")
_LONG_CONTEXT = re.compile(r">\s*(\d{1,4})\s*k|(\d{1,4})\s*k\s*(?:[-\u2013+]|to)", re.IGNORECASE)
_INPUT_ONLY = re.compile(r"embed|moderation")
_SECRET = re.compile(r"(sk-|AIza)[\w-]{30,}")


class Export:
    """A usage export in a seekable stream. It is read twice, and never held in memory.

    Making one and iterating over it both raise ExportError, so keep nothing before the last row has come.
    """

    def __init__(self, stream: BinaryIO, name: str, dates: DateOrder | None = None) -> None:
        self._table = Table(stream, name)
        self.layout = self._table.layout
        self._decimal_mark = "," if self._table.separator == ";" else "."
        self._dates = dates
        self._survey()

    def __iter__(self) -> Iterator[ExportRow]:
        for number, cells in self._table.rows():
            try:
                if row := self._read(cells):
                    yield row
            except ValueError as error:
                raise self._table.error(number, error) from None

    def _survey(self) -> None:
        """What one row cannot show: the order of its date, and how finely the file splits usage."""
        unseen = {key for key in _DIMENSIONS if key in self._table.positions}
        dimensions, midnights, all_midnight = set(unseen), set(), True
        for _, cells in self._table.rows():
            unseen -= {key for key in unseen if cells[key]}
            if _region(cells):
                dimensions.add("region")
            self._dates = self._dates or order_shown_by(cells["time"])
            if all_midnight:
                with suppress(ValueError):
                    moment = parse_moment(cells["time"], self._dates or "day-first")
                    all_midnight = moment.seconds % DAY_SECONDS == 0
                    midnights.add(moment)
        # A lone "00:00" is an hour. Several, with no other hour, are dates that a spreadsheet gave a time.
        self._daily = all_midnight and (len(midnights) > 1 or any(not moment.precision for moment in midnights))
        # Calls are told apart by themselves, so it means nothing that a file of them has no key in any row.
        self._grouped_by = ("model",) if self.layout.row_per_call else tuple(sorted(dimensions - unseen))

    def _read(self, cells: Cells) -> ExportRow | None:
        start = self._moment(cells, "time")
        if not (cells.get("model") or cells.get("input") or cells.get("output") or cells.get("requests")):
            return None
        if not cells["model"] and self.layout is not OPENAI:
            raise ValueError(f"{self._column('model')} is empty")
        model = _text(cells["model"]).lower()
        usage = self._usage(cells, model)
        requests = 1 if self.layout.row_per_call else self._count(cells, "requests")
        if not requests and usage == Usage(input_tokens=0, output_tokens=0):
            return None
        bucket = self._bucket_seconds(cells, start)
        timestamp = start.seconds - start.seconds % DAY_SECONDS if bucket == DAY_SECONDS else start.seconds
        tags = {key: _text(cells[key]) for key in _TAGS if cells.get(key)}
        if region := _region(cells):
            tags[REGION_TAG] = region
        tier = "batch" if self._parsed(cells, "batch", _yes) else _variant(cells.get("service_tier", ""))
        speed, context = _variant(cells.get("speed", "")), _least_context(cells.get("context_window", ""))
        # Calls with no id are told apart by their size.
        size = (usage.input_tokens, usage.output_tokens) if self.layout.row_per_call else None
        call_id = cells.get("call_id", "")[:MAX_NAME_CHARS]
        return ExportRow(
            id=call_id or digest(msgspec.json.encode([timestamp, model, tags, tier, speed, context, size]), 24),
            id_is_call=bool(call_id),
            provider=self.layout.provider,
            layout=self.layout.name,
            grouped_by=self._grouped_by,
            timestamp=timestamp,
            bucket_seconds=bucket,
            model=model,
            tags=tags,
            service_tier=tier,
            speed=speed,
            request_tokens=(usage.input_tokens or 0) if requests == 1 else context,
            requests=requests or None,
            usage=usage,
            reported_cost_usd=self._reported_cost(cells),
        )

    def _reported_cost(self, cells: Cells) -> Decimal | None:
        """With the user's own key, OpenRouter's total is only its fee, and the model's provider bills the rest."""
        cost, upstream = (self._parsed(cells, key, parse_dollars) for key in ("cost", "own_key_cost"))
        return (cost or 0) + upstream if upstream else cost

    def _usage(self, cells: Cells, model: str) -> Usage:
        input_tokens, output_tokens = self._count(cells, "input"), self._count(cells, "output")
        read, written, hour, reasoning, searches = (self._count(cells, key) or 0 for key in _PARTS)
        if output_tokens is None and _INPUT_ONLY.search(model):
            output_tokens = 0
        elif "output" not in cells and model:
            raise ValueError(f"there is no output_tokens column, which {model} needs")
        if input_tokens is not None:
            if self.layout.input_excludes_cache:
                input_tokens += read + written + hour
            elif read + written > input_tokens:
                raise ValueError(f"{read + written:,} cached tokens are more than its {input_tokens:,} of input")
        return Usage(
            input_tokens=input_tokens,
            output_tokens=output_tokens,
            cache_read_tokens=read,
            cache_write_tokens=written + hour,
            cache_write_1h_tokens=hour,
            reasoning_tokens=reasoning,
            web_searches=searches,
        )

    def _bucket_seconds(self, cells: Cells, start: Moment) -> int:
        if cells.get("call_id"):
            return 1
        if self.layout.row_per_call:
            return start.precision or 1
        if cells.get("end"):
            # The first and last buckets of a period can be short.
            length = self._moment(cells, "end").seconds - start.seconds
            return DAY_SECONDS if length > 3600 else 3600 if length > 60 else 60
        return DAY_SECONDS if self._daily or start.precision == DAY_SECONDS else 3600

    def _moment(self, cells: Cells, key: str) -> Moment:
        try:
            moment = self._parsed(cells, key, lambda text: parse_moment(text, self._dates))
        except ValueError:
            # A spreadsheet that rounds Unix times leaves their ISO twins alone.
            if not cells.get(f"{key}_iso"):
                raise
            return self._moment(cells, f"{key}_iso")
        if moment is None:
            raise ValueError(f"{self._column(key)} is empty")
        return moment

    def _count(self, cells: Cells, key: str) -> int | None:
        return self._parsed(cells, key, lambda text: parse_count(text, self._decimal_mark)) if cells.get(key) else None

    def _parsed(self, cells: Cells, key: str, parse: Callable[[str], T]) -> T | None:
        if not (text := cells.get(key)):
            return None
        try:
            return parse(text)
        except ValueError as error:
            raise ValueError(f"{self._column(key)} {text[:40]!r} {error}") from None

    def _column(self, key: str) -> str:
        return self._table.names[self._table.positions[key]]


@lru_cache(4096)
def _text(cell: str) -> str:
    text = unicodedata.normalize("NFKC", cell)
    return f"{text[:7]}...{text[-4:]}" if _SECRET.fullmatch(text) else text[:MAX_NAME_CHARS]


def _variant(cell: str) -> str:
    name = _text(cell).lower().rstrip(".")
    return "" if name in _STANDARD else name


def _region(cells: Cells) -> str:
    """Anthropic has one region. Any other text, such as `not_available`, must not bring a surcharge."""
    return "us" if _variant(cells.get("region", "")) == "us" else ""


def _yes(cell: str) -> bool:
    if cell.lower() not in _YES + _NO:
        raise ValueError("is neither true nor false")
    return cell.lower() in _YES


def _least_context(cell: str) -> int:
    window = _LONG_CONTEXT.search(cell)
    return int(window[1] or window[2]) * 1000 + 1 if window else 0
