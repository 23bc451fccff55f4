import pytest

from tests.support.apache_kafka import free_port
from tests.support.topics import read_topic, send_events, topic_config
from wastewatch.runtime.kafka.admin import ensure_topics
from wastewatch.runtime.kafka.offsets import GroupOffsets
from wastewatch.schemas.errors import SettingsError, WastewatchError
from wastewatch.schemas.event import Event
from wastewatch.services.embedded_broker import embedded_broker
from wastewatch.settings import load_settings


def test_the_calls_topic_is_made_with_broker_time_and_a_week_of_retention(apache_only, kafka):
    config = topic_config(kafka, kafka.topics.calls)
    assert (config["message.timestamp.type"], config["retention.ms"]) == ("LogAppendTime", "604800000")


def test_unread_events_are_lag(kafka):
    send_events(kafka, [Event(execution_id=f"e{n}") for n in range(9)])
    assert GroupOffsets(kafka, "sink").lag(kafka.topics.calls) == len(read_topic(kafka, kafka.topics.calls)) == 9


def test_an_unreachable_broker_names_the_setting():
    with pytest.raises(WastewatchError, match=r"WASTEWATCH_KAFKA.*refused"):
        ensure_topics(load_settings(kafka=f"127.0.0.1:{free_port()}", kafka_timeout_seconds=1))


def test_other_commands_find_the_embedded_broker_only_while_it_runs():
    settings = load_settings()
    with embedded_broker(settings) as address:
        assert settings.broker() == address
        ensure_topics(settings)
    with pytest.raises(SettingsError, match="WASTEWATCH_KAFKA"):
        settings.broker()
