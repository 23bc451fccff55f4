"""The processor and its store, on Faust's table and a real changelog, with the test in the place of the group."""

import asyncio
import gc
import time
from collections import defaultdict
from itertools import count
from types import SimpleNamespace

import pytest
from faust.windows import TumblingWindow

from tests.faults.traffic import home_partition
from tests.streams.worker.workers import retry_counts, storm
from tests.support.topics import read_topic
from wastewatch.runtime.kafka.offsets import Position
from wastewatch.runtime.status import Count
from wastewatch.schemas.codec import Origin, encode_event
from wastewatch.schemas.errors import WastewatchError
from wastewatch.streams.engine.engine import Engine
from wastewatch.streams.worker import store
from wastewatch.streams.worker.faust_app import build_app, state_table
from wastewatch.streams.worker.processor import Processor
from wastewatch.streams.worker.producer import WorkerProducer

EVENTS = storm(calls=8)
HOME = home_partition(EVENTS[0], 4)
HOUR_MS = 3_600_000


class Worker:
    def __init__(self, settings, window=None):
        self.settings, self.counts = settings, defaultdict(float)
        self.commits, self.may_commit = [], True
        self.table = state_table(build_app(settings, "faust"), settings)
        if window:
            self.table.using_window(window)
        self.engine, producer = Engine(settings), WorkerProducer(settings, self.counts)
        self.store = store.Store(self.table, producer)
        self.processor = Processor(self.engine, self.store, producer, self.commit, self.counts)

    async def commit(self, offsets):
        self.commits += [offsets[HOME]] * self.may_commit
        return self.may_commit

    async def recover(self, committed=0, order=list):
        changelog = read_topic(self.settings, self.settings.topics.state)
        self.store.replay(order([SimpleNamespace(key=m.key(), value=m.value()) for m in changelog]))
        await self.processor.assign(positions(committed=committed), [HOME])
        return self

    def read(self, offsets, hour=0):
        for offset in offsets:
            self.processor.handle([(None, encode_event(EVENTS[offset]), Origin("calls", HOME, offset, hour * HOUR_MS))])


def positions(start=0, committed=0, end=100):
    return dict.fromkeys(range(4), Position(start, committed, end))


def on_a_loop(test):
    return lambda kafka, monkeypatch: asyncio.run(test(kafka, monkeypatch))


@on_a_loop
async def test_a_stale_row_that_is_written_last_does_not_win(kafka, _):
    frozen = await Worker(kafka).recover()
    frozen.read(range(2))
    successor = await Worker(kafka).recover()
    successor.read(range(4))
    await successor.processor.checkpoint()
    await frozen.processor.checkpoint()

    last = await Worker(kafka).recover(committed=4)
    last.read([4])
    await last.processor.checkpoint()
    assert retry_counts(kafka) == [5]
    assert len(last.table.data) == 1


@on_a_loop
async def test_two_workers_keep_the_same_of_two_equal_rows(kafka, _):
    for writer in [await Worker(kafka).recover(), await Worker(kafka).recover()]:
        writer.read(range(4))
        await writer.processor.checkpoint()
    for reader in [await Worker(kafka).recover(4), await Worker(kafka).recover(4, order=reversed)]:
        await reader.processor.checkpoint()

    assert len((await Worker(kafka).recover(4)).table.data) == 1


@on_a_loop
async def test_nothing_is_written_or_committed_after_an_event_was_applied_by_half(kafka, monkeypatch):
    worker = await Worker(kafka).recover()
    worker.read(range(2))
    monkeypatch.setattr(worker.engine, "apply", lambda *_: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        worker.read([2])
    await worker.processor.checkpoint()

    assert (worker.commits, read_topic(kafka, kafka.topics.state)) == ([], [])


@on_a_loop
async def test_a_batch_keeps_each_executions_order_around_records_that_are_passed_over(kafka, _):
    names = (f"run-{number}" for number in count())
    beside, elsewhere = (
        next(events for name in names if (home_partition((events := storm(name, 7))[0], 4) == HOME) == at_home)
        for at_home in (True, False)
    )
    values = [*map(encode_event, [*EVENTS[:3], *beside, elsewhere[0], *EVENTS[3:]]), b"broken"]
    records = [(None, value, Origin("calls", HOME, offset, 0)) for offset, value in enumerate(values)]
    before = await Worker(kafka).recover()
    before.processor.handle(records[:5])
    await before.processor.checkpoint()

    worker = await Worker(kafka).recover()
    worker.processor.handle(records + records[-4:])
    await worker.processor.checkpoint(last=True)

    assert (retry_counts(kafka), retry_counts(kafka, beside[0].execution_id)) == ([5, 8], [5, 7])
    assert [worker.counts[name] for name in (Count.EVENTS, Count.FORWARDED, Count.DEAD_LETTERS)] == [len(values), 1, 1]
    assert worker.commits == [len(values)]


@on_a_loop
async def test_state_is_swept_only_past_committed_events_and_its_memory_is_then_free(kafka, monkeypatch):
    def cached():
        gc.collect()
        return [found for found in gc.get_objects() if isinstance(found, store.CachedState)]

    async def sweep():
        await worker.processor.checkpoint()
        await worker.processor.sweep()
        await worker.processor.checkpoint()

    worker, others = await Worker(kafka).recover(), len(cached())
    worker.read(range(2), hour=int(time.time()) // 3600 - 2)
    assert len(cached()) == others + 1
    monkeypatch.setattr(store, "_CACHED_SECONDS", 0)
    worker.processor.check_offsets(positions(end=2))

    worker.may_commit = False
    await sweep()
    assert len(worker.table.data) == 1

    worker.may_commit = True
    await sweep()
    assert (len(worker.table.data), len(worker.store), len(cached())) == (0, 0, others)
    assert len((await Worker(kafka).recover(2)).table.data) == 0


@on_a_loop
async def test_rows_are_keyed_by_the_tables_window_and_state_expires_with_it(kafka, _):
    worker = await Worker(kafka, window=TumblingWindow(3 * 3600, expires=9 * 3600)).recover()
    worker.read(range(4), hour=4)
    await worker.processor.checkpoint()
    assert [window for _, window in worker.table.data] == [(3 * 3600, 6 * 3600 - 0.1)]

    worker.read([4], hour=11)
    worker.read(range(5, 8), hour=18)
    await worker.processor.checkpoint(last=True)
    assert retry_counts(kafka) == [5]
    assert [window for _, window in worker.table.data] == [(18 * 3600, 21 * 3600 - 0.1)]


@on_a_loop
async def test_state_lasts_to_the_end_of_the_next_hour(kafka, _):
    for last_hour, counts in [(2, []), (1, [5])]:
        worker = Worker(kafka)
        await worker.processor.assign(positions(), [HOME])
        worker.read(range(4))
        worker.read([4], hour=last_hour)
        await worker.processor.checkpoint()
        assert retry_counts(kafka) == counts


@on_a_loop
async def test_offsets_without_events_are_committed_only_after_the_events_before_them(kafka, _):
    worker = await Worker(kafka).recover()
    for offset in range(2):
        worker.read([offset])
        worker.processor.skip(HOME, range(2, 9))
        await worker.processor.checkpoint()
    assert worker.commits == [1, 9]


@on_a_loop
async def test_a_gap_is_a_loss_only_below_the_start_of_the_partition(kafka, _):
    worker = await Worker(kafka).recover()
    worker.read([0, 2, 5, 7])
    worker.processor.check_offsets(positions(start=5))
    assert worker.counts[Count.EXPIRED] == len([1, 3, 4])


@on_a_loop
async def test_a_topic_that_is_shorter_than_what_was_read_is_not_passed_over(kafka, _):
    with pytest.raises(WastewatchError, match="ends at offset 100, but the worker has read to 101"):
        await Worker(kafka).recover(committed=101)
