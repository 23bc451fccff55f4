import time
from datetime import timedelta

import pytest

from tests.streams.worker.workers import start_worker, wait_until_read
from tests.support.company import cron, outage
from tests.support.conversations import START
from tests.support.processes import Service, wait_for
from tests.support.receiver import Receiver
from tests.support.spend import noon
from tests.support.topics import send_events
from wastewatch.analysis.refresh.live_signals import LiveSignals


def raised(kafka, account, minutes):
    """By a sink that has just started."""
    published = LiveSignals(kafka, account.database).round(noon(0) + timedelta(minutes=minutes))
    return [found for found in published if found.project == account.project]


def test_an_outage_is_raised_once_across_restarts_and_again_when_it_comes_back(kafka, account):
    account.judge(*outage(20))
    (first,) = raised(kafka, account, 1)
    assert (first.signature, first.severity, first.execution_id) == ("provider_errors:openai", "warning", None)
    assert raised(kafka, account, 2) == raised(kafka, account, 60) == []
    account.judge(*outage(20, START + 7200))
    (second,) = raised(kafka, account, 121)
    assert second.id != first.id


def test_an_outage_in_an_old_log_is_not_raised(kafka, account):
    account.judge(*outage(20, START - 7200))
    assert raised(kafka, account, 0) == []


def test_a_crash_loop_warns_once_it_has_reached_the_floor(kafka, account):
    account.judge(*cron(3, every=5))
    (cheap,) = raised(kafka, account, 1)
    account.judge(*cron(9, every=5))
    (dear,) = raised(kafka, account, 2)
    assert (cheap.severity, dear.severity, dear.id, dear.estimated_burn) == ("info", "warning", cheap.id, 2)


@pytest.mark.thorough
def test_an_outage_and_its_retry_storms_reach_on_call_as_one_message(kafka, tmp_path):
    send_events(kafka, outage(8, time.time() - 20, calls=8, request_hash="again"))
    # Storms wait for the signal, but the signal does not wait for a worker that is slow to start.
    with start_worker(tmp_path / "worker.log") as worker:
        wait_until_read(kafka, worker)
        assert worker.stop() == 0
    with Receiver() as receiver:
        env = {"WASTEWATCH_WEBHOOK_URL": receiver.url, "WASTEWATCH_SIGNALS__LIVE_SECONDS": "2"}
        with Service(tmp_path / "up.log", "up", "--port", 0, env=env) as up:
            up.wait_for_output("wastewatch is up")
            message = wait_for(lambda: receiver.accepted, what="a notification")[0]
    assert message["title"] == "Warning: provider_errors:openai in default"
    assert message["signatures"]["retry_storm:gpt-4o"] == message["executions"] > 1
