import time
from datetime import timedelta

import pytest

from tests.streams.worker.workers import start_worker, wait_until_read
from tests.support.company import cron, outage, stuck
from tests.support.conversations import START
from tests.support.processes import Service, wait_for
from tests.support.receiver import Receiver
from tests.support.spend import noon
from tests.support.stored import writer_for
from tests.support.topics import send_events
from wastewatch.analysis.problems.transitions import decide
from wastewatch.analysis.refresh.live_signals import LiveSignals
from wastewatch.settings import load_settings


def raised(kafka, account, minutes):
    """By a sink that has just started."""
    # A round leaves out the projects that it has no time for, and the module's tests share a database.
    kafka = kafka.model_copy(update={"signals": kafka.signals.model_copy(update={"live_seconds": 3600})})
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


def test_an_outage_names_the_worst_hit_first_and_is_published_again_as_it_spreads(kafka, account):
    settings = load_settings(routes=[{"url": "http://127.0.0.1/", "tags": {"team": ["a", "b", "c"]}}])
    services = {"billing": 3, "checkout": 4, "digest": 5, "search": 20}
    account.judge(*(e for name, n in services.items() for e in outage(n, service=name, tags={"team": "a", "id": name})))
    account.judge(*cron(1, tags={"team": "c"}))
    (first,) = raised(settings, account, 1)
    assert first.note.endswith("in 32 executions of search (60), digest (15), checkout (12) and 1 more.")
    assert (first.evidence["audiences"], first.evidence["symptoms"]) == ([{"team": "a"}], ["retry_storm:gpt-4o"])
    writer_for(account.database).write_detections([first])
    assert raised(settings, account, 3) == []
    account.judge(*outage(9, START + 200, "mail", tags={"team": "b"}, model="o3"), *outage(9, START + 200, ""))
    (second,) = raised(settings, account, 4)
    assert (second.id, second.change, second.revision > first.revision) == (first.id, "updated", True)
    assert second.evidence["audiences"] == [{}, {"team": "a"}, {"team": "b"}]
    assert second.evidence["symptoms"] == ["retry_storm:gpt-4o", "retry_storm:o3"]


@pytest.mark.thorough
def test_a_muted_outage_is_published_as_info_so_that_its_storms_are_known_for_symptoms(kafka, account):
    account.judge(*outage(20))
    decide(account.database, account.project, "provider_errors:openai", "not_waste", is_signal=True)
    (found,) = raised(kafka, account, 1)
    assert (found.severity, found.evidence["symptoms"]) == ("info", ["retry_storm:gpt-4o"])


@pytest.mark.parametrize(
    "rules",
    [
        {"mute_problems": ["stuck:*"]},
        pytest.param({}, marks=pytest.mark.slow),
        pytest.param({"mute_signatures": ["*:read_file", "zombie", "token_waste*"]}, marks=pytest.mark.slow),
    ],
)
def test_a_loop_does_not_page_again_as_repeated_requests_and_a_job_beside_it_does(kafka, account, rules):
    account.settings = load_settings(rules=rules, routes=[{"url": "http://127.0.0.1/", "tags": {"team": "a"}}])
    # The second run has not gone on for long enough to look stuck.
    account.judge(*stuck("first", START), *stuck("second", START + 100, calls=10)[:5], *stuck("apart", START, "digest"))
    account.judge(*cron(9, every=5, tags={"team": "a"}))
    found = {each.signature: each for each in raised(account.settings, account, 5)}
    assert (found["repeated_request:fixer"].severity, found["repeated_request:digest"].severity) == ("info", "warning")
    assert found["repeated_request:fixer"].note.endswith("Not paged: it is a symptom of stuck:read_file.")
    assert found["repeated_request:digest"].tags["team"] == "a"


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
