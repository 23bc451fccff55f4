"""A property of the real worker, sink and storage: resends, delays and restarts leave waste within cost."""

import random
import uuid
from contextlib import closing

import msgspec
import pytest

from tests.streams.worker.workers import start_worker, wait_until_read
from tests.support.processes import wait_for
from tests.support.spend import report_of
from tests.support.storage import database  # noqa: F401
from tests.support.stored import CALL_USD, NOON, call, running
from tests.support.waste import amounts_above_cost
from wastewatch.analysis.totals import read_executions
from wastewatch.runtime.kafka.admin import ensure_topics
from wastewatch.runtime.kafka.offsets import GroupOffsets
from wastewatch.schemas.event import Input
from wastewatch.services.sender import send
from wastewatch.settings import load_settings
from wastewatch.sinks.clickhouse.ingest.service import run_sink

pytestmark = pytest.mark.slow

# ruff: noqa: F811

MIDNIGHT = NOON.timestamp() + 12 * 3600
EXECUTIONS = 40


def execution(name, dice):
    """Near midnight: a loop of one request, a mix of a few, or embeddings of a few texts. Some clocks are behind."""
    kind, start, gap = dice.choice(["loop", "mix", "embed"]), MIDNIGHT - dice.randrange(600), dice.choice([1, 20, 90])
    for number in range(dice.randrange(5, 40)):
        at = start + gap * number - dice.choice([0, 0, 0, 0, 600])
        fields = {"request_hash": "same" if kind == "loop" else str(dice.randrange(3))}
        if kind == "embed":
            fields = {"kind": "embedding", "inputs": [Input(hash=str(dice.randrange(4)), length=9) for _ in range(3)]}
        yield call(str(number), execution_id=f"{kind}-{name}", timestamp=at, **fields)


def disturbed(events, dice):
    """A stretch of the events again, some of them late, and some stamped anew."""
    first = dice.randrange(len(events) // 2)
    part = events[first : dice.randrange(first + 3, len(events) + 1)]
    late = {event.id: number + dice.choice([0, 0, 0, 4.5]) for number, event in enumerate(part)}
    part.sort(key=lambda event: late[event.id])
    shift = dice.choice([0, 0, 3 * 3600, 86_400])
    return [msgspec.structs.replace(event, timestamp=event.timestamp + shift) for event in part]


def run_pipeline(settings, database, log, rounds, **env):
    """The worker is killed after each round but the last, wherever it is then."""
    with running(run_sink, settings, database):
        for number, events in enumerate(rounds, 1):
            with start_worker(log, env=env) as worker:
                send(events, settings)
                if number == len(rounds):
                    wait_until_read(settings, worker)
                    assert worker.stop() == 0
                else:
                    wait_for(lambda: database.query("SELECT 1 FROM stored_detections LIMIT 1"))
        with closing(GroupOffsets(settings, "sink")) as offsets:
            wait_for(lambda: not offsets.lag(settings.topics.calls) + offsets.lag(settings.topics.detections))


def test_resends_delays_and_restarts_leave_waste_within_cost(kafka, database, tmp_path, monkeypatch):
    dice = random.Random(11)
    executions = [list(execution(number, dice)) for number in range(EXECUTIONS)]
    monkeypatch.setenv("WASTEWATCH_RULES__WARNING_USD", "0.001")

    def resends():
        return [event for events in executions for event in disturbed(events, dice)]

    def check():
        assert amounts_above_cost(database) == []
        rows = {row["execution_id"]: row for row in read_executions(database)}
        for events in executions:
            row = rows[events[0].execution_id]
            assert (row["calls"], row["cost_usd"]) == (len(events), len(events) * CALL_USD)
            if row["execution_id"].startswith("loop"):
                assert row["wasted_usd"] >= row["cost_usd"] - CALL_USD
        days = [report_of(database, kafka, "default", day.day, day.day) for day in report().days]
        assert len(days) == 2
        assert all(0 < day.wasted_usd <= day.cost_usd for day in days)
        assert sum(day.wasted_usd for day in days) == sum(row["wasted_usd"] for row in rows.values())

    def report():
        return report_of(database, kafka, "default")

    run_pipeline(kafka, database, tmp_path / "log", [[event for events in executions for event in events], resends()])
    check()

    # On new topics the worker remembers nothing, as after a restart of `up` or hours later. A rule is muted by now.
    monkeypatch.setenv("WASTEWATCH_TOPIC_PREFIX", f"test-{uuid.uuid4().hex[:12]}")
    ensure_topics(fresh := load_settings())
    muted = {"WASTEWATCH_RULES__MUTE_SIGNATURES": "retry_storm*"}
    run_pipeline(fresh, database, tmp_path / "log", [resends() + resends()], **muted)
    check()
