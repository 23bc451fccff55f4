import asyncio
import socket

import pytest
from confluent_kafka import Consumer

import wastewatch
from tests.app.web.serving import serving
from tests.sources.emitter.calls import asker, note
from tests.sources.emitter.feeds import detection, publish
from tests.support.apache_kafka import free_port
from tests.support.processes import wait_for
from tests.support.storage import database  # noqa: F401
from tests.support.topics import read_topic
from wastewatch.pricing.pricer import Pricer
from wastewatch.runtime.kafka.admin import ensure_topics
from wastewatch.services.embedded_broker import embedded_broker
from wastewatch.settings import load_settings
from wastewatch.sinks.clickhouse.ingest.writer import Writer


@pytest.fixture
def guarded(kafka):
    with wastewatch.Watch("support", guard_wait_seconds=60) as watch:
        yield watch


def is_blocked(run):
    try:
        run.check()
    except wastewatch.WasteDetected:
        return True
    return False


def test_a_block_stops_only_its_own_execution(kafka, guarded):
    publish(kafka, "stuck", blocks=True)
    publish(kafka, "only warned")
    publish(kafka, "of another project", project="support2", blocks=True)
    publish(kafka, "long ago", blocks=True, minutes_ago=61)
    publish(kafka, "ended", blocks=True)
    publish(kafka, "ended", revision=4)
    publish(kafka, "ended", blocks=True)

    names = ["stuck", "only warned", "of another project", "long ago", "ended", "new"]
    assert [name for name in names if is_blocked(guarded.execution(name))] == ["stuck"]


def test_a_block_that_is_published_while_the_guard_connects_is_heard(kafka, monkeypatch):
    class Overtaken(Consumer):
        def incremental_assign(self, partitions):
            publish(kafka, "stuck", blocks=True)
            super().incremental_assign(partitions)

    monkeypatch.setattr("wastewatch.sources.emitter.destinations.kafka.Consumer", Overtaken)
    with wastewatch.Watch("support", guard_wait_seconds=60) as watch:
        assert is_blocked(watch.execution("stuck"))


def test_a_running_execution_is_blocked_and_then_released(kafka, guarded, provider):
    ask = asker(guarded, provider)
    with guarded.execution("run") as run:
        ask()
        publish(kafka, "run", blocks=True)
        wait_for(lambda: is_blocked(run))
        with pytest.raises(wastewatch.WasteDetected, match="The same request succeeded 3 times"):
            ask()
        publish(kafka, "run", revision=4)
        wait_for(lambda: not is_blocked(run))
        ask()

    assert len(provider.requests) == 2


def test_being_stopped_does_not_end_the_execution_and_lift_the_block(kafka, guarded):
    with pytest.raises(wastewatch.WasteDetected), guarded.execution() as run:
        publish(kafka, run.id, blocks=True)
        wait_for(run.check)

    assert guarded.flush(60)
    assert read_topic(kafka, kafka.topics.calls) == []


def test_handlers_get_each_revision_of_this_processs_detections_once(kafka, guarded, caplog):
    seen = []
    guarded.on_detection(lambda found: 1 / 0)
    guarded.on_detection(seen.append)
    publish(kafka, "mine", revision=1, minutes_ago=5)
    with guarded.execution("mine"):
        publish(kafka, "another process's")
        for revision in (3, 3, 6):
            publish(kafka, "mine", revision=revision)
        wait_for(lambda: seen and seen[-1].revision == 6)

    assert [(found.execution_id, found.revision) for found in seen] == [("mine", 3), ("mine", 6)]
    assert "ZeroDivisionError" in caplog.text


def test_a_coroutine_hears_of_calls_outside_any_execution_on_its_own_loop(kafka, guarded):
    async def main():
        heard = asyncio.get_running_loop().create_future()

        @guarded.on_detection
        async def handle(found):
            heard.set_result((found.execution_id, asyncio.get_running_loop()))

        note(guarded)
        assert guarded.flush(60)
        (message,) = read_topic(kafka, kafka.topics.calls)
        name = message.key().decode().removeprefix("support/")
        publish(kafka, name)
        assert await asyncio.wait_for(heard, 60) == (name, asyncio.get_running_loop())

    asyncio.run(main())


def test_calls_are_allowed_once_kafka_goes_away(caplog):
    settings = load_settings()
    with wastewatch.Watch("support", guard_wait_seconds=60) as watch:
        with embedded_broker(settings):
            ensure_topics(settings)
            publish(settings, "stuck", blocks=True)
            run = watch.execution("stuck")
            assert is_blocked(run)

        wait_for(lambda: not is_blocked(run))
    assert "cannot follow detections, and allows every call meanwhile" in caplog.text


@pytest.mark.timeout(50)
@pytest.mark.parametrize("way", ["kafka", "url"])
def test_a_refused_connection_ends_the_wait_for_earlier_blocks(way):
    address = {"kafka": "", "url": "http://"}[way] + f"127.0.0.1:{free_port()}"
    with wastewatch.Watch(**{way: address}, guard_wait_seconds=60, kafka_timeout_seconds=600) as watch:
        assert not is_blocked(watch.execution("run"))


@pytest.mark.timeout(50)
def test_a_silent_broker_makes_only_one_execution_wait():
    with socket.create_server(("127.0.0.1", 0)) as mute:
        address = f"127.0.0.1:{mute.getsockname()[1]}"
        with wastewatch.Watch(kafka=address, guard_wait_seconds=0.3, kafka_timeout_seconds=600) as watch:
            assert not any(is_blocked(watch.execution(number)) for number in range(1000))


def test_over_http_earlier_and_later_blocks_both_stop_calls(kafka, database, provider):  # noqa: F811
    store, seen = Writer(database, Pricer(kafka)).write_detections, []
    store([detection("earlier & odd/é", blocks=True)])
    with (
        serving(load_settings(port=0), database) as server,
        wastewatch.Watch("support", url=server.url, guard_wait_seconds=60) as watch,
    ):
        watch.on_detection(seen.append)
        ask = asker(watch, provider)
        with watch.execution("later") as run:
            ask()
            store([detection("later", blocks=True)])
            wait_for(lambda: is_blocked(run) and seen)
        with pytest.raises(wastewatch.WasteDetected), watch.execution("earlier & odd/é"):
            ask()

    assert len(provider.requests) == 1
    assert [found.execution_id for found in seen] == ["later"]
