import threading
import time
from contextlib import closing

import pytest
from confluent_kafka import Producer

from tests.support.clocks import set_clock_ahead
from tests.support.processes import Service, wait_for
from tests.support.receiver import Receiver
from tests.support.stored import fresh_detection as detection
from tests.support.stored import publish, running
from wastewatch.runtime.kafka.dead_letters import read_dead_letters
from wastewatch.runtime.kafka.offsets import GroupOffsets
from wastewatch.settings import load_settings
from wastewatch.sinks.notify.service import run_notifier


def routed(*urls, **settings):
    return load_settings(routes=[{"url": url} for url in urls], notify_gather_seconds=0.1, **settings)


def executions(receiver):
    return [body["execution_id"] for body in receiver.accepted]


def problem(name):
    return detection(name, f"tool_loop:{name}")


def test_with_no_route_it_returns_at_once_and_needs_no_broker():
    assert run_notifier(load_settings(), threading.Event()) is None


def test_a_failing_route_is_retried_with_one_key_and_holds_up_no_other(kafka):
    script = [(429, {"Retry-After": "3"}), (302, {"Location": "/elsewhere"})]
    with Receiver(script) as flaky, Receiver(status=503) as down, Receiver([(400, {})]) as picky:
        publish(kafka, [problem("a")])
        with running(run_notifier, routed(down.url, flaky.url.replace("//", "//me:pass@"), picky.url)):
            wait_for(lambda: picky.requests)
            publish(kafka, [problem("b")])
            wait_for(lambda: len(flaky.accepted) == 2 and picky.accepted)
    assert (executions(flaky), executions(picky), executions(down)) == (["a", "b"], ["b"], [])
    first, second, third, _ = flaky.requests
    assert second.at - first.at >= 3
    assert first.body == second.body == third.body
    assert first.headers["Idempotency-Key"] == third.headers["Idempotency-Key"]
    assert first.headers["Authorization"] == "Basic bWU6cGFzcw=="


def test_a_restart_sends_what_was_waiting_and_nothing_that_was_sent(kafka):
    with Receiver() as receiver:
        settings = routed(receiver.url)
        publish(kafka, [problem("before routes were set up")], timestamp=int(time.time() - 3600) * 1000)
        publish(kafka, [problem("sent")])
        with running(run_notifier, settings):
            wait_for(lambda: receiver.accepted)
            receiver.status = 500
            publish(kafka, [problem("waiting")])
            wait_for(lambda: len(receiver.requests) > 1)
        receiver.status = 200
        publish(kafka, [detection("sent", "loops"), problem("sent"), problem("while down")])
        with running(run_notifier, settings):
            wait_for(lambda: "while down" in executions(receiver))
    assert executions(receiver) == ["sent", "waiting", "while down"]
    assert len({request.headers["Webhook-Id"] for request in receiver.requests}) == 3


@pytest.mark.thorough
def test_another_sink_takes_over_a_summary_and_an_outbox_after_kill_9(kafka, tmp_path, monkeypatch):
    with Receiver(status=500) as receiver:
        env = {"WASTEWATCH_WEBHOOK_URL": receiver.url, "WASTEWATCH_NOTIFY_QUIET_SECONDS": "3600"}
        with Service(tmp_path / "log", "sink", env=env | {"WASTEWATCH_NOTIFY_GATHER_SECONDS": "0"}):
            publish(kafka, [detection(f"run-{number}") for number in range(200)])
            with closing(GroupOffsets(kafka, "notify")) as offsets:
                wait_for(lambda: receiver.requests and offsets.lag(kafka.topics.detections) == 0)
        receiver.status = 200
        set_clock_ahead(monkeypatch, run_notifier, 3600)
        with running(run_notifier, routed(receiver.url)), running(run_notifier, routed(receiver.url)):
            wait_for(lambda: len(receiver.accepted) >= 2)
    assert [(body["type"], body["executions"]) for body in receiver.accepted] == [("execution", 1), ("summary", 199)]
    assert receiver.accepted[1]["wasted_usd"] == 49.75
    assert b'"url":"http://127.0.0.1:8484/projects/default/execution?id=run-' in receiver.requests[0].body


def test_a_detection_that_it_cannot_read_becomes_a_dead_letter_and_holds_up_no_other(kafka):
    producer = Producer(kafka.producer_config())
    producer.produce(kafka.topics.detections, b'{"severity": "of next year"}')
    producer.flush()
    publish(kafka, [problem("a")])
    with Receiver() as receiver, running(run_notifier, routed(receiver.url)):
        wait_for(lambda: receiver.accepted and list(read_dead_letters(kafka)))
    (letter,) = read_dead_letters(kafka)
    assert (letter.origin.topic, letter.value) == (kafka.topics.detections, b'{"severity": "of next year"}')
