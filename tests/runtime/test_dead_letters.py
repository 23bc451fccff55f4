import base64
import json

from confluent_kafka import Producer
from typer.testing import CliRunner

from tests.support.processes import Service, wait_for
from tests.support.topics import read_topic
from wastewatch.cli.main import build_app
from wastewatch.schemas.codec import Origin, decode_event

READABLE = b'{"execution_id": "run", "model": "gpt-4o", "usage": {"input_tokens": 7, "output_tokens": 1}}'


def dead(*words):
    return CliRunner().invoke(build_app(), ["dead", *words], catch_exceptions=False)


def bury(settings, value, origin):
    """As a worker of an older release would have."""
    headers = dict(zip(("topic", "partition", "offset", "timestamp"), map(str, origin), strict=True))
    producer = Producer(settings.producer_config())
    producer.produce(settings.topics.dead, value, b"default/run", headers=headers | {"reason": "unknown schema"})
    assert producer.flush(60) == 0


def test_what_the_worker_refused_is_listed_with_its_place_and_reason(kafka, tmp_path):
    assert dead().stdout == "No dead letters.\n"
    producer = Producer(kafka.producer_config())
    producer.produce(kafka.topics.calls, b'{"prompt": "PRIVATE', b"shop/\x1b[2J", partition=2)
    producer.flush()
    with Service(tmp_path / "log", "worker"):
        wait_for(lambda: read_topic(kafka, kafka.topics.dead))

    shown = " ".join(dead().stdout.split())
    assert r"2:0 shop/\x1b[2J 19 unreadable broken JSON" in shown
    assert "PRIVATE" not in shown + dead("--json").stdout
    (letter,) = json.loads(dead("--json", "--values").stdout)
    assert (letter["topic"], letter["partition"], letter["offset"]) == (kafka.topics.calls, 2, 0)
    assert base64.b64decode(letter["value_base64"]) == b'{"prompt": "PRIVATE'


def test_a_readable_one_is_resent_once_with_the_id_and_time_that_it_would_have_had(kafka):
    origin = Origin(kafka.topics.calls, 1, 41, 1_772_452_800_000)
    bury(kafka, READABLE, origin)
    bury(kafka, READABLE, origin)
    bury(kafka, b"\xff", Origin(kafka.topics.calls, 1, 42, 1_772_452_800_000))
    assert "1 readable, 1 unreadable." in dead().stdout

    first, second = dead("--resend", "--json"), dead("--resend", "--json")
    assert (first.exit_code, json.loads(first.stdout)) == (1, {"resent": 1, "resent_before": 0, "unreadable": 1})
    assert json.loads(second.stdout) == {"resent": 0, "resent_before": 1, "unreadable": 1}
    (message,) = read_topic(kafka, kafka.topics.calls)
    assert message.key() == b"default/run"
    assert decode_event(message.value(), Origin("elsewhere", 0, 0, 0)) == decode_event(READABLE, origin)
