import base64
import json
import random
import threading

from confluent_kafka import Producer
from typer.testing import CliRunner

from tests.support.processes import Service, wait_for
from tests.support.secrets import KEY, pieces_in
from tests.support.stored import detection
from tests.support.topics import read_topic, set_topic_limit
from wastewatch.cli.main import build_app
from wastewatch.runtime.kafka.dead_letters import DeadLetterWriter, Unreadable, read_dead_letters
from wastewatch.schemas.codec import Origin, decode_event, encode_detection

READABLE = b'{"execution_id": "run", "model": "gpt-4o", "usage": {"input_tokens": 7, "output_tokens": 1}}'


def dead(*words):
    return CliRunner().invoke(build_app(), ["dead", *words], catch_exceptions=False)


def bury(settings, value, origin, key="default/run", reason="unknown schema"):
    """As a worker of an older release would have."""
    headers = dict(zip(("topic", "partition", "offset", "timestamp"), map(str, origin), strict=True))
    producer = Producer(settings.producer_config())
    producer.produce(settings.topics.dead, value, key, headers=headers | {"reason": reason})
    assert producer.flush(60) == 0


def test_what_the_worker_and_the_sink_refused_is_listed_once_with_its_place_and_reason(kafka, tmp_path):
    assert dead().stdout == "No dead letters.\n"
    producer = Producer(kafka.producer_config())
    producer.produce(kafka.topics.calls, b'{"prompt": "PRIVATE', b"shop/\x1b[2J", partition=2)
    producer.flush()
    with Service(tmp_path / "log", "worker"), Service(tmp_path / "log", "sink"):
        wait_for(lambda: len(read_topic(kafka, kafka.topics.dead)) == 2)

    shown = " ".join(dead().stdout.split())
    assert r"calls 2:0 shop/\x1b[2J 19 unreadable broken JSON" in shown
    assert "PRIVATE" not in shown + dead("--json").stdout
    (letter,) = json.loads(dead("--json", "--values").stdout)
    assert (letter["topic"], letter["partition"], letter["offset"]) == (kafka.topics.calls, 2, 0)
    assert base64.b64decode(letter["value_base64"]) == b'{"prompt": "PRIVATE'


def test_neither_a_key_nor_an_older_releases_reason_shows_a_value(kafka):
    value = b'{"execution_id": "run", "kind": "PRIVATE"}'
    bury(kafka, value, Origin(kafka.topics.calls, 1, 41, 0), f"shop/{KEY}", "Invalid enum value 'PRIVATE' - at `kind`")
    for shown in (dead().stdout, dead("--json").stdout, dead("--resend").stdout):
        assert "`kind`" in shown
        assert "PRIVATE" not in shown and not pieces_in(shown, KEY)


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


def test_a_detection_goes_back_to_its_own_topic_as_it_was(kafka):
    key, value, headers = encode_detection(detection())
    newer = value[:-1] + b', "field_of_next_year": 1}'
    bury(kafka, newer, Origin(kafka.topics.detections, 0, 7, 1_772_452_800_000))
    bury(kafka, READABLE, Origin(kafka.topics.detections, 0, 8, 1_772_452_800_000))

    assert json.loads(dead("--resend", "--json").stdout) == {"resent": 1, "resent_before": 0, "unreadable": 1}
    (message,) = read_topic(kafka, kafka.topics.detections)
    assert (message.key(), message.value()) == (key, newer)
    assert message.headers() == [(name, text.encode()) for name, text in headers]
    assert read_topic(kafka, kafka.topics.calls) == []


def test_only_what_the_topic_cannot_take_is_cut(apache_only, kafka):
    set_topic_limit(kafka, kafka.topics.dead, 50_000)
    noise = random.Random(1).randbytes
    fit = [(b"key", noise(30_000)) for _ in range(5)] + [(None, b"compresses" * 90_000)]
    too_large = [(b"key", noise(900_000)), (noise(60_000), b"value"), (b"key", noise(17_000_000))]
    messages = [Unreadable(*pair, Origin("calls", 0, n, 0), "r" * 2000) for n, pair in enumerate(fit + too_large)]
    DeadLetterWriter(kafka, "sink").write(messages, threading.Event())

    letters = sorted(read_dead_letters(kafka), key=lambda letter: letter.origin)
    assert [letter.value for letter in letters[: len(fit)]] == [value for _, value in fit]
    for letter, (key, value) in zip(letters[len(fit) :], too_large, strict=True):
        assert key.startswith(letter.key) and value.startswith(letter.value)
        kept, whole = max(len(letter.key), len(letter.value)), max(len(key), len(value))
        assert 24_000 < kept < 50_000
        assert letter.reason.endswith(f"only its first {kept:,} of {whole:,} bytes are kept")
