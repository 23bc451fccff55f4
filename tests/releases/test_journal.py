"""A notifier goes on from the journal that a release left."""

import json

import msgspec
import pytest

from tests.releases.frozen_streams import HERE, RELEASES
from tests.releases.journal_inputs import SENT, URL
from tests.support.processes import wait_for
from tests.support.receiver import Receiver
from tests.support.stored import publish, running
from wastewatch.runtime.kafka.offsets import GroupOffsets
from wastewatch.runtime.kafka.side_topics import Appender
from wastewatch.settings import load_settings
from wastewatch.sinks.notify import planner
from wastewatch.sinks.notify.journal import Journal, ensure_journal, journal_topic
from wastewatch.sinks.notify.records import Changes
from wastewatch.sinks.notify.service import run_notifier

pytestmark = pytest.mark.parametrize("release", RELEASES)
REPLACED = {"is_outage"}
"""An outage that goes on is published again, and names its symptoms itself."""


def lines(release, name):
    return (HERE / release / f"{name}.jsonl").read_bytes().splitlines()


def holds(new, old):
    """Whether the new JSON has all of the old, and perhaps further keys."""
    if isinstance(old, dict):
        return isinstance(new, dict) and all(key in new and holds(new[key], old[key]) for key in old.keys() - REPLACED)
    if isinstance(old, list):
        return len(new) == len(old) and all(map(holds, new, old))
    return new == old


def test_every_field_of_every_entry_is_read(release):
    entries, kinds = lines(release, "journal"), {"cases", "incidents", "outbox", "since"}
    assert {key for entry in entries for key in json.loads(entry)} == (kinds if release == "v1" else kinds | {"alerts"})
    for entry in entries:
        assert holds(json.loads(msgspec.json.encode(msgspec.json.decode(entry, type=Changes))), json.loads(entry))


@pytest.fixture
def receiver(monkeypatch):
    with Receiver() as proxy:
        monkeypatch.setenv("http_proxy", proxy.url.removesuffix("/hook"))
        monkeypatch.setenv("no_proxy", "")
        yield proxy


def test_all_that_was_pending_is_sent_and_nothing_is_sent_again(kafka, receiver, monkeypatch, release):
    monkeypatch.setattr(planner, "REMEMBER_SECONDS", 10**10)  # The sample gets older.
    ensure_journal(kafka)
    appender = Appender(kafka)
    for entry in lines(release, "journal"):
        appender.append(journal_topic(kafka), entry)
    appender.flush()
    # As if that release had not committed them. Only the journal knows of the pending ones.
    publish(kafka, SENT)

    # All that waits is due, however young the sample is.
    advance = planner.Planner.advance
    monkeypatch.setattr(planner.Planner, "advance", lambda self, now: advance(self, now + 10**8))

    def is_outbox_empty():
        restored = planner.Planner(settings)
        for changes in Journal(kafka).replay():
            restored.restore(changes)
        return not restored.outbox

    settings, offsets = load_settings(webhook_url=URL), GroupOffsets(kafka, "notify")
    with running(run_notifier, settings):
        wait_for(lambda: offsets.lag(kafka.topics.detections) == 0 and is_outbox_empty())

    assert [
        (body["type"], body["execution_id"], body["executions"], body["wasted_usd"]) for body in receiver.accepted
    ] == [
        ("execution", "refused", 1, 1.5),
        ("execution", "gathering", 1, 0.75),
        ("summary", None, 3, 0.375),
    ]
    *_, refused = map(json.loads, lines(release, "journal_requests"))
    assert holds(receiver.accepted[0], {key: refused[key] for key in refused.keys() - {"title", "text"}})
