"""The embedded broker, through real Kafka clients, and its log."""

import asyncio
import socket
import sqlite3
from contextlib import closing
from functools import partial

import pytest
from aiokafka.errors import IllegalGenerationError, RebalanceInProgressError, UnknownMemberIdError
from confluent_kafka import Consumer, Producer, TopicPartition

from tests.support.processes import wait_for
from tests.support.storage import database  # noqa: F401
from tests.support.topics import read_topic, send_events
from wastewatch.runtime.broker.groups import Group, Member
from wastewatch.runtime.broker.log import Log, Record
from wastewatch.runtime.kafka.admin import ensure_topics
from wastewatch.runtime.kafka.offsets import GroupOffsets
from wastewatch.schemas.errors import WastewatchError
from wastewatch.schemas.event import Event
from wastewatch.services.deletion import erase_project
from wastewatch.services.embedded_broker import embedded_broker, unstored_events, with_kafka
from wastewatch.services.local_pipeline import LocalPipeline
from wastewatch.settings import load_settings
from wastewatch.sinks.clickhouse.ingest.service import run_sink

DAY_MS = 86_400_000


@pytest.fixture
def settings():
    return load_settings(topic_partitions=2, kafka_timeout_seconds=60)


def produce(settings, topic, *messages, **config):
    producer = Producer(settings.producer_config() | config)
    for key, value, headers in messages:
        producer.produce(topic, value, key, partition=0, headers=headers)
    assert producer.flush(60) == 0


def contents(settings, topic):
    return [(m.offset(), m.key(), m.value(), m.headers()) for m in read_topic(settings, topic)]


@pytest.mark.parametrize("compression", ["none", "gzip", "snappy", "lz4"])
def test_records_offsets_and_the_address_outlast_the_broker(settings, compression):
    messages = [(b"a", b"x" * 900_000, [("why", b"so"), ("none", None)]), (None, b"", None), (b"a", None, None)]
    topic, group = settings.topics.dead, settings.topics.group("sink")
    with embedded_broker(settings) as first:
        ensure_topics(settings)
        produce(settings, topic, *messages, **{"compression.type": compression})
        with closing(Consumer(settings.consumer_config(group))) as consumer:
            consumer.commit(offsets=[TopicPartition(topic, 0, 2)], asynchronous=False)
    with embedded_broker(settings) as second, closing(GroupOffsets(settings, "sink")) as offsets:
        assert contents(settings, topic) == [(offset, *message) for offset, message in enumerate(messages)]
        assert (second, offsets.positions(topic)) == (first, {0: (0, 2, 3)})


def test_it_takes_another_port_if_its_own_is_in_use(settings):
    with embedded_broker(settings) as first:
        pass
    with socket.create_server(("127.0.0.1", int(first.partition(":")[2]))), embedded_broker(settings) as second:
        assert settings.broker() == second != first
        ensure_topics(settings)


def test_a_compacted_topic_keeps_each_keys_latest_record(settings):
    with embedded_broker(settings):
        ensure_topics(settings)
        produce(settings, settings.topics.state, (b"a", b"1", None), (b"b", b"2", None), (b"a", b"3", None))
        assert contents(settings, settings.topics.state) == [(1, b"b", b"2", None), (2, b"a", b"3", None)]


def test_a_reader_gets_to_the_end_of_a_topic_whose_last_records_were_erased(settings):
    with embedded_broker(settings):
        ensure_topics(settings)
        send_events(settings, [Event(execution_id=f"{n}", project=name) for name in ("ab", "a") for n in range(9)])
        erase_project(settings, "a")
        assert sorted(m.key() for m in read_topic(settings, settings.topics.calls)) == [b"ab/%d" % n for n in range(9)]
    assert [unstored_events(settings, project) for project in (None, "ab", "a")] == [9, 9, 0]


def test_the_worker_and_the_sink_commit_past_unread_records_that_were_erased(settings, database):  # noqa: F811
    with with_kafka(settings) as settings:
        ensure_topics(settings)
        send_events(settings, [Event(execution_id=f"{n}", project=name) for name in ("ab", "a") for n in range(9)])
        erase_project(settings, "a")
        with LocalPipeline(settings, None) as pipeline:
            pipeline.start(partial(run_sink, settings, database=database))
            assert pipeline.finish()
    assert database.query("SELECT project, count() AS n FROM calls GROUP BY project") == [{"project": "ab", "n": 9}]


def test_members_of_a_group_share_the_partitions(settings):
    def assignments(*consumers):
        for consumer in consumers:
            consumer.poll(0.05)
        return sorted(len(consumer.assignment()) for consumer in consumers)

    with embedded_broker(settings):
        ensure_topics(settings)
        config = settings.consumer_config("shared") | {"heartbeat.interval.ms": 100}
        with closing(Consumer(config)) as first:
            first.subscribe([settings.topics.calls])
            wait_for(lambda: assignments(first) == [2])
            with closing(Consumer(config)) as second:
                second.subscribe([settings.topics.calls])
                wait_for(lambda: assignments(first, second) == [1, 1])
            wait_for(lambda: assignments(first) == [2])


def test_a_member_that_was_replaced_cannot_commit():
    def member(connection):
        return Member(connection, 600, 600, {"range": b""})

    async def story():
        group = Group()
        old, first = await group.join("", member("old"))
        joining = asyncio.create_task(group.join("", member("new")))
        await asyncio.sleep(0)
        with pytest.raises(RebalanceInProgressError):
            group.heartbeat(old, first.number)
        group.check_commit(old, first.number)
        group.disconnected("old")
        new, second = await joining
        assert list(second.subscriptions) == [new]
        with pytest.raises(UnknownMemberIdError):
            group.check_commit(old, first.number)
        with pytest.raises(IllegalGenerationError):
            group.check_commit(new, first.number)

    asyncio.run(story())


@pytest.mark.parametrize("junk", [b"GET / HTTP/1.1\r\n\r\n", b"\0\0\0\3abc", b"\0\0\0\x0c\0\0\0\3\0\0\0\1\xff\xff\1\1"])
def test_what_is_no_request_closes_only_its_own_connection(settings, junk):
    with embedded_broker(settings) as address:
        with socket.create_connection(("127.0.0.1", int(address.partition(":")[2])), timeout=60) as line:
            line.sendall(junk)
            assert line.recv(1) == b""
        ensure_topics(settings)


@pytest.mark.parametrize(("spoil", "words"), [("newer", "a newer release"), ("junk", "not a database")])
def test_a_log_that_cannot_be_read_is_named_and_left_alone(settings, spoil, words):
    settings.data_dir.mkdir()
    if spoil == "junk":
        settings.log_file.write_bytes(b"junk" * 100)
    else:
        with closing(sqlite3.connect(settings.log_file)) as file:
            file.execute("PRAGMA user_version = 99")
    before = settings.log_file.read_bytes()
    with pytest.raises(WastewatchError, match=f"topics.sqlite: .*{words}"), embedded_broker(settings):
        pass
    assert settings.log_file.read_bytes() == before


@pytest.fixture
def log(tmp_path):
    with closing(Log(tmp_path / "log")) as opened:
        yield opened


def append(log, topic, day, key=b"", value=b"", batch=None):
    return log.append(log.topics[topic][0], [Record(0, day * DAY_MS, key, value, [])], batch, day * DAY_MS)[0]


def offsets_in(log, topic):
    return [record.offset for record in log.read(log.topics[topic][0], 0, 10**6)]


def test_a_batch_that_is_sent_again_after_a_crash_is_kept_once(log, tmp_path):
    log.create("calls", 1, {})
    assert append(log, "calls", 0, batch="committed") == 0
    log.commit()
    assert append(log, "calls", 0, batch="not committed") == 1
    log.close()
    with closing(Log(tmp_path / "log")) as again:
        assert offsets_in(again, "calls") == [0]
        assert [append(again, "calls", 0, batch=name) for name in ("committed", "not committed")] == [0, 1]
        assert offsets_in(again, "calls") == [0, 1]


def test_old_records_expire_only_once_the_worker_and_the_sink_have_read_them(log):
    log.create("calls", 1, {"retention.ms": str(7 * DAY_MS)})
    (partition,) = log.topics["calls"]
    for day in (0, 1, 2, 30):
        append(log, "calls", day)
    kept = []
    for group, offset in ("worker", 4), ("sink", 1), ("sink", 4):
        log.set_committed(partition, group, offset)
        log.expire(31 * DAY_MS, {"calls": ["worker", "sink"]})
        kept.append((partition.start, offsets_in(log, "calls")))
    assert kept == [(0, [0, 1, 2, 3]), (1, [1, 2, 3]), (3, [3])]


def test_state_never_expires_and_its_tombstones_do_unless_one_is_the_last_record(log):
    log.create("state", 1, {"retention.ms": "1", "cleanup.policy": "compact,delete"})
    for key, value in (b"kept", b"x"), (b"ended", b"x"), (b"ended", None), (b"last", None):
        append(log, "state", 0, key, value)
    log.expire(99 * DAY_MS, {})
    assert offsets_in(log, "state") == [0, 3]
