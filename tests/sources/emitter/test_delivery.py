import gc
import json
import socket
import subprocess
import threading

import pytest

import wastewatch
from tests.app.web.serving import TOKENS, serving
from tests.sources.emitter.calls import TOOLS, asker, note, with_result
from tests.sources.emitter.provider import ANSWER
from tests.support import processes
from tests.support.apache_kafka import free_port, java_command
from tests.support.processes import wait_for
from tests.support.storage import database  # noqa: F401
from tests.support.stored import running
from tests.support.topics import read_topic
from wastewatch.schemas.codec import Origin, decode_event
from wastewatch.services.embedded_broker import embedded_broker
from wastewatch.settings import load_settings
from wastewatch.sinks.clickhouse.ingest.service import run_sink


def events_on(settings):
    messages = read_topic(settings, settings.topics.calls)
    return [decode_event(m.value(), Origin(m.topic(), m.partition(), m.offset(), m.timestamp()[1])) for m in messages]


@pytest.mark.parametrize("capture", ["excerpts", "hashes"])
def test_with_hashes_no_text_is_among_the_topics_bytes(capture, kafka, provider):
    with wastewatch.Watch(capture=capture) as watch, watch.execution("run") as run:
        ask = asker(watch, provider)
        step = with_result(ask("Find the tangerine", tools=TOOLS), "a lychee was found")
        turns = [{"role": "assistant", "content": "A papaya?"}, {"role": "user", "content": "No, the guava"}]
        ask("Find the tangerine", [{"role": "system", "content": "You sell mangoes"}, *step, *turns])
        run.checkpoint("plan", {"next": "a durian"})

    messages = read_topic(kafka, kafka.topics.calls)
    stored = b"".join(message.key() + message.value() + repr(message.headers()).encode() for message in messages)
    excerpts = {"tangerine", "kumquat", "papaya", "guava", "mangoes", "Utrecht"}
    found = {word for word in excerpts | {"lychee", "durian"} if word.encode() in stored}
    assert len(messages) == 3
    assert found == (excerpts if capture == "excerpts" else set())


@pytest.fixture(params=["Apache Kafka", "the embedded broker"])
def either_broker(request, apache_only, monkeypatch):
    if request.param == "Apache Kafka":
        yield request.getfixturevalue("kafka")
        return
    with embedded_broker(load_settings()) as address:
        monkeypatch.setenv("WASTEWATCH_KAFKA", address)
        yield load_settings()


def test_json_from_the_java_console_producer_joins_pythons_executions(either_broker, database):  # noqa: F811
    kafka = either_broker
    names = [f"ticket-{number}" for number in range(12)] + ["bestelling-één"]
    with wastewatch.Watch("support") as watch:
        for name in names:
            with watch.execution(name):
                note(watch)
    usage = {"input_tokens": 5, "output_tokens": 1}
    records = [{"project": "support", "execution_id": name, "model": "from-java", "usage": usage} for name in names]
    lines = "".join(f"support/{record['execution_id']}\t{json.dumps(record)}\n" for record in records)
    options = ["--bootstrap-server", kafka.kafka, "--topic", kafka.topics.calls, "--reader-property", "parse.key=true"]
    java, *rest = java_command("org.apache.kafka.tools.ConsoleProducer", *options)
    subprocess.run([java, "-Dfile.encoding=UTF-8", *rest], input=lines.encode(), check=True)

    with running(run_sink, kafka, database):
        wait_for(lambda: len(database.query("SELECT id FROM calls")) >= 2 * len(names))
    rows = database.query("SELECT project, execution_id, calls, input_tokens FROM executions")
    assert sorted(tuple(row.values()) for row in rows) == sorted(("support", name, 2, 15) for name in names)
    # One worker's rules see both only if they share a partition.
    partitions = {}
    for message in read_topic(kafka, kafka.topics.calls):
        partitions.setdefault(message.key(), set()).add(message.partition())
    assert len(partitions) == len(names)
    assert {len(found) for found in partitions.values()} == {1}
    assert len(set().union(*partitions.values())) > 1


def test_the_first_emitter_creates_the_topics(kafka, apache_only):
    fresh = load_settings(topic_prefix=f"{kafka.topic_prefix}-new")
    with wastewatch.Watch(topic_prefix=fresh.topic_prefix) as watch:
        note(watch)
        assert watch.flush(60)

    assert len(events_on(fresh)) == 1


def test_with_the_broker_down_calls_go_on_and_drops_are_counted_and_logged(provider, caplog):
    limit = 20_000
    watch = wastewatch.Watch(kafka=f"127.0.0.1:{free_port()}", emit_buffer_bytes=limit, emit_exit_seconds=0.1)
    ask = asker(watch, provider)
    with watch.execution("run"):
        answers = {ask("Where is it? " * 100)["content"] for _ in range(40)}

    stats = watch.stats
    assert answers == {ANSWER}
    assert (stats.sent, stats.pending + stats.dropped) == (0, 40)
    assert stats.dropped > 0
    assert limit / 2 < stats.pending_bytes < limit + 5000
    assert not watch.flush(0.05)
    wait_for(lambda: "cannot send to Kafka" in caplog.text and "Connection refused" in caplog.text)
    watch.close()
    assert watch.stats == wastewatch.Stats(dropped=40)
    assert "the buffer is full (emit_buffer_bytes)" in caplog.text
    assert f"dropped {stats.pending} events: Kafka did not acknowledge them in time" in caplog.text


def test_a_call_larger_than_the_buffer_still_gets_through(emitted, provider, tmp_path):
    with wastewatch.Watch(file=tmp_path / "calls.jsonl", emit_buffer_bytes=10_000) as watch:
        asker(watch, provider)("word " * 50_000)

    assert [event.prompt.length > 200_000 for event in emitted()] == [True]


def test_events_wait_for_a_broker_that_starts_later_or_comes_back(caplog):
    settings = load_settings()
    with wastewatch.Watch(kafka_timeout_seconds=1) as watch:
        for model, trouble in [("early", "no Kafka to use"), ("between", "cannot send to Kafka")]:
            caplog.clear()
            note(watch, model)
            wait_for(lambda trouble=trouble: trouble in caplog.text)
            with embedded_broker(settings):
                assert watch.flush(60)
                stored = events_on(settings)
        assert watch.stats == wastewatch.Stats(sent=2)
    assert {event.model for event in stored} == {"early", "between"}


def test_closing_does_not_wait_for_a_broker_that_never_answers():
    with socket.create_server(("127.0.0.1", 0)) as mute:
        address = f"127.0.0.1:{mute.getsockname()[1]}"
        with wastewatch.Watch(kafka=address, kafka_timeout_seconds=600, emit_exit_seconds=0.1) as watch:
            note(watch)

        assert watch.stats == wastewatch.Stats(dropped=1)


def test_events_reach_kafka_through_a_server_that_starts_later(kafka, database, provider, caplog):  # noqa: F811
    port = free_port()
    with wastewatch.Watch("support", url=f"http://127.0.0.1:{port}/") as watch, watch.execution("run") as run:
        asker(watch, provider)()
        run.unmark_long_running()
        wait_for(lambda: "holds events while it retries" in caplog.text)
        with serving(load_settings(port=port), database):
            assert watch.flush(60)

    call, mark = events_on(kafka)
    assert (call.project, call.execution_id, call.usage.input_tokens) == ("support", "run", 1200)
    assert (mark.kind, mark.long_running) == ("long_running", False)


def test_the_token_decides_the_project_and_a_wrong_one_is_logged(kafka, database, caplog):  # noqa: F811
    with serving(load_settings(port=0, tokens=TOKENS), database) as server:
        for token in ("support-write", "not-a-token"):
            with wastewatch.Watch("claimed", url=server.url, token=token) as watch:
                note(watch)
                assert watch.flush(60) == (token == "support-write")

    assert [event.project for event in events_on(kafka)] == ["support"]
    assert watch.stats == wastewatch.Stats(dropped=1)
    assert "refused them: HTTP 401, the token is not one of this server's" in caplog.text
    assert "not-a-token" not in caplog.text


@pytest.mark.parametrize(("statuses", "posts"), [([503, 429, 403], 3), ([307], 1)])
def test_a_busy_server_is_asked_again_and_a_redirect_is_not_followed(statuses, posts, provider):
    provider.troubles = list(statuses)
    with wastewatch.Watch(url=provider.url) as watch:
        note(watch)
        assert (watch.flush(60), watch.flush(60)) == (False, True)

    assert len(provider.requests) == posts
    assert watch.stats == wastewatch.Stats(dropped=1)


def test_scan_reads_what_several_watches_wrote_to_one_file(provider, tmp_path):
    for _ in range(3):
        with wastewatch.Watch("support", file="calls.jsonl.gz") as watch, watch.execution("run"):
            asker(watch, provider)()

    result = json.loads(processes.wastewatch("scan", "calls.jsonl.gz", "--json").stdout)
    assert (result["calls"], result["rejected"]) == (3, [])
    assert "loops" in {detection["rule"] for detection in result["detections"]}
    assert (tmp_path / "calls.jsonl.gz").stat().st_mode & 0o077 == 0


def test_a_watch_that_is_thrown_away_delivers_and_leaves_no_threads(kafka):
    before = set(threading.enumerate())
    note(wastewatch.Watch(emit_exit_seconds=60))
    gc.collect()

    wait_for(lambda: set(threading.enumerate()) <= before)
    assert len(events_on(kafka)) == 1
