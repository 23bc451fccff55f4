"""With nothing set, the emitter finds the server that uses its data folder."""

import pytest

import wastewatch
from tests.app.web.serving import TOKENS, serving
from tests.sources.emitter.calls import note
from tests.sources.emitter.feeds import detection
from tests.sources.emitter.test_delivery import events_on
from tests.sources.emitter.test_guard import is_blocked
from tests.support.apache_kafka import free_port
from tests.support.processes import wait_for
from tests.support.storage import database  # noqa: F401
from wastewatch.pricing.pricer import Pricer
from wastewatch.runtime.local import live_address
from wastewatch.services.embedded_broker import embedded_broker
from wastewatch.settings import load_settings
from wastewatch.sinks.clickhouse.ingest.writer import Writer
from wastewatch.sources.emitter import destinations


@pytest.fixture
def no_extra(monkeypatch):
    monkeypatch.setattr(destinations, "_KAFKA_EXTRA", ("confluent_kafka", "not_installed"))


@pytest.fixture(params=["with the Kafka extra", "without it"])
def either_install(request):
    if request.param == "without it":
        request.getfixturevalue("no_extra")


@pytest.fixture
def settings(kafka, monkeypatch):
    """Of a server on a Kafka that the emitter is not told of."""
    monkeypatch.delenv("WASTEWATCH_KAFKA")
    return kafka.model_copy(update={"port": 0})


def test_events_wait_for_a_server_that_starts_later_or_comes_back_elsewhere(
    either_install,
    settings,
    database,  # noqa: F811
    caplog,
    monkeypatch,
):
    monkeypatch.setenv("http_proxy", f"http://127.0.0.1:{free_port()}")
    with wastewatch.Watch() as watch:
        for model in ("early", "between"):
            caplog.clear()
            with watch.execution("run"):
                note(watch, model)
            wait_for(lambda: "holds events while it retries" in caplog.text and "`wastewatch up`" in caplog.text)
            with serving(settings, database):
                assert watch.flush(60)
        assert watch.stats == wastewatch.Stats(sent=2)

    assert [(event.model, event.usage.input_tokens) for event in events_on(settings)] == [
        ("early", 10),
        ("between", 10),
    ]


def test_the_guard_blocks_through_it_and_allows_calls_while_it_is_away(either_install, settings, database):  # noqa: F811
    Writer(database, Pricer(settings)).write_detections([detection("stuck", blocks=True)])
    with wastewatch.Watch("support", guard_wait_seconds=60) as watch:
        run = watch.execution("stuck")
        with serving(settings, database):
            assert (is_blocked(run), is_blocked(watch.execution("other"))) == (True, False)
        wait_for(lambda: not is_blocked(run))
        with serving(settings, database):
            wait_for(lambda: is_blocked(run))


def test_the_embedded_broker_needs_no_token_and_the_server_does(database, request, caplog):  # noqa: F811
    def sent(**options):
        with wastewatch.Watch(**options) as watch:
            note(watch)
            assert watch.flush(60) == bool(watch.stats.sent)
            return watch.stats.sent

    with embedded_broker(load_settings()), serving(load_settings(port=0, tokens=TOKENS), database):
        assert sent() == 1
        request.getfixturevalue("no_extra")
        assert (sent(), sent(token="support-write")) == (0, 1)
    assert "the local server refused them: HTTP 401, send a token" in caplog.text


def test_a_second_server_is_found_once_the_first_has_stopped(settings, database):  # noqa: F811
    first = serving(settings, database)
    url = first.__enter__().url
    try:
        with serving(settings, database) as second:
            assert live_address(settings.server_address_file) == url
            first.__exit__(None, None, None)
            wait_for(lambda: live_address(settings.server_address_file) == second.url)
    finally:
        first.__exit__(None, None, None)
    assert live_address(settings.server_address_file) is None


def test_a_server_that_cannot_publish_its_address_says_so_and_serves(settings, database, caplog):  # noqa: F811
    settings.server_address_file.mkdir(parents=True)
    with serving(settings, database) as server, wastewatch.Watch(url=server.url) as watch:
        note(watch)
        assert watch.flush(60)

    assert len(events_on(settings)) == 1
    assert "Local emitters need emit_url" in caplog.text


def test_kafka_without_the_extra_is_refused_at_once_unless_events_go_elsewhere(no_extra, monkeypatch):
    monkeypatch.setenv("WASTEWATCH_KAFKA", "127.0.0.1:9")
    with pytest.raises(wastewatch.SettingsError, match=r"No module named 'not_installed'.*client\[kafka\]"):
        wastewatch.Watch()
    with wastewatch.Watch(file="calls.jsonl") as watch:
        note(watch)
    assert watch.stats == wastewatch.Stats(sent=1)
