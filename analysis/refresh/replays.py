"""Storing what the replay finds in the slices that are being rebuilt."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow
from numpy.typing import NDArray

from wastewatch.analysis.replay import scenarios
from wastewatch.analysis.replay.blocks import Block, read_blocks
from wastewatch.analysis.replay.scenarios import CAPPINGS, COMPACTIONS, EXPIRED, NETTED, NOT_ENABLED
from wastewatch.analysis.signals.settings import SpendSettings
from wastewatch.pricing.replay.calls import EDITED, START_CHANGED, Calls, Floats, Places, so_far
from wastewatch.pricing.replay.change import Change, overlaps, saving, savings
from wastewatch.pricing.replay.threads import BREAKS
from wastewatch.sinks.clickhouse.database import Database
from wastewatch.sinks.clickhouse.marks import Slice
from wastewatch.sinks.clickhouse.period import Period

_LEAST_USD = 1e-11
"""Less is the rounding of floats."""
_HOURS = 24
_Replayed = tuple[str, Places, Floats, bool]
"""A scenario, some calls, what it saves on each, and whether it is kept by the hour."""


def store_replays(database: Database, settings: SpendSettings, slices: Sequence[Slice], version: int) -> bool:
    """Adds to `summed_burns`, and to `summed_replays` for each set of tags. Says whether that got any rows."""
    days, has_rows = [each.day for each in slices], False
    projects = sorted({each.project for each in slices})
    for block in read_blocks(database, settings, projects, Period(min(days), max(days)), only=set(slices)):
        calls = block.calls
        # Where a break comes with a pause or a missing mark, neither fix helps alone, and the advice names both.
        is_named = block.column("can_mend") | block.column("can_mark") | block.column("named_expired")
        mended = calls.without(START_CHANGED | EDITED, is_named)
        fixes = {problem: saving(mended, [fix]) for problem, fix in NETTED.items()}
        burns = list(_burns(block, mended, fixes))
        replays = list(_summed(block, _replays(calls, mended, fixes)))
        for table, parts in ("summed_burns", burns), ("summed_replays", replays):
            if parts:
                rows = pyarrow.concat_tables(parts)
                database.insert_columns(table, _with(rows, version=pyarrow.scalar(version, pyarrow.uint64())))
        has_rows |= bool(replays)
    return has_rows


def _burns(block: Block, mended: Calls, fixes: dict[str, Floats]) -> Iterator[pyarrow.Table]:
    """The worker names the breaks and the missing marks, and knows which are muted. Pauses are found here."""
    calls, nothing = block.calls, np.zeros(len(block.calls))
    is_judged, named = block.column("is_judged"), block.column("named") * block.column("can_mend")
    is_offered = is_judged & ~so_far(block.column("is_muted"), ~calls.continues)
    paused = calls.paid_for_pauses() * (is_judged & ~block.column("has_audio"))
    mending = calls.cost() - mended.cost() if named.any() else nothing
    found = {f"cache_miss:{cause}": (nothing, mending * (named == number)) for number, cause in enumerate(BREAKS, 1)}
    found[NOT_ENABLED] = nothing, fixes[NOT_ENABLED] * block.column("can_mark")
    found[EXPIRED] = paused, fixes[EXPIRED] * is_offered
    counts, at = block.column("counts"), block.column("at")
    for problem, (burn, saved) in found.items():
        if len(places := np.flatnonzero(counts & (np.maximum(burn, saved) > _LEAST_USD))):
            rows = block.rows(places, "project_name", "execution_name", "event_id")
            yield _with(
                rows.rename_columns(["project", "execution_id", "event_id"]),
                day=_days(block, places),
                timestamp=pyarrow.array((at[places] * 1e6).round().astype(np.int64), pyarrow.timestamp("us", "UTC")),
                rule="cache_miss",
                problem=problem,
                usd=_exact(burn[places]),
                saving_usd=_exact(saved[places]),
            )


def _replays(calls: Calls, mended: Calls, fixes: dict[str, Floats]) -> Iterator[_Replayed]:
    everywhere = np.arange(len(calls))
    for problem, saved in fixes.items():
        yield scenarios.gain(problem), everywhere, saved.clip(0), False
        yield scenarios.cost(problem), everywhere, (-saved).clip(0), False
    for offer in scenarios.offers_for(calls.tariffs.rows):
        if offer.touches(calls).any():
            variants = list(dict.fromkeys([offer, *offer.ends()]))
            for change, saved in zip(variants, savings(calls, [[each] for each in variants]), strict=True):
                yield scenarios.alone(change), everywhere, saved, change == offer
    shortened = mended.threads_with(COMPACTIONS[0].touches(mended) | CAPPINGS[0].touches(mended))
    if len(shortened):
        choices: list[Sequence[Change]] = [COMPACTIONS, CAPPINGS, *([fix] for fix in NETTED.values())]
        for changes, places, saved in overlaps(mended.take(shortened), choices):
            if changes[0] not in NETTED.values():
                yield scenarios.overlap(changes), shortened[places], saved, False


def _summed(block: Block, replays: Iterator[_Replayed]) -> Iterator[pyarrow.Table]:
    """One table, unless there is nothing to keep."""
    counts, at = block.column("counts"), block.column("at")
    _, first, owner = np.unique(block.column("owner"), return_index=True, return_inverse=True)
    hour = (at // 3600 % _HOURS).astype(np.intp)
    names, sums = [], []
    for scenario, places, saved, is_hourly in replays:
        kept = np.flatnonzero(np.abs(saved) > _LEAST_USD)
        if len(kept := kept[counts[places[kept]]]):
            names.append(scenario)
            places = places[kept]
            sums.append(_by_cell(owner[places] * _HOURS + hour[places] * is_hourly, at[places], saved[kept]))
    if sums:
        cells, first_at, last_at, usd = map(np.concatenate, zip(*sums, strict=True))
        examples = first[cells // _HOURS]
        rows = block.rows(examples, "project_name", "call_tags", "service", "program")
        yield _with(
            rows.rename_columns(["project", "tags", "service", "program"]),
            day=_days(block, examples),
            label="*",
            scenario=pyarrow.array(names).take(np.repeat(np.arange(len(names)), [len(each[0]) for each in sums])),
            hour=cells % _HOURS,
            first_at=first_at,
            last_at=last_at,
            usd=usd,
        )


def _by_cell(cells: Places, at: Floats, usd: Floats) -> tuple[NDArray[Any], ...]:
    """Each cell that has any calls, with its first and last time and its sum."""
    first_at, last_at = np.full(cells.max() + 1, np.inf), np.zeros(cells.max() + 1)
    np.minimum.at(first_at, cells, at)
    np.maximum.at(last_at, cells, at)
    used = np.flatnonzero(first_at < np.inf)
    return used, first_at[used], last_at[used], np.bincount(cells, usd)[used]


def _days(block: Block, places: Places) -> pyarrow.Array:
    return pyarrow.array(block.column("day_number")[places].astype(np.int32), pyarrow.date32())


def _exact(usd: Floats) -> pyarrow.Array:
    return pyarrow.array(usd.clip(0)).cast(pyarrow.decimal128(38, 12))


def _with(rows: pyarrow.Table, **columns: Any) -> pyarrow.Table:
    """A single value fills its column."""
    for name, values in columns.items():
        is_single = isinstance(values, str | pyarrow.Scalar)
        rows = rows.append_column(name, pyarrow.repeat(values, rows.num_rows) if is_single else pyarrow.array(values))
    return rows
