"""Long executions that are sent twice, or have a slow clock, through the real worker."""

import pytest

from tests.streams.stories import CALL_USD, call_at
from tests.streams.worker.workers import start_worker, wait_until_read
from tests.support.topics import read_topic, send_events
from wastewatch.schemas.codec import decode_detection

pytestmark = pytest.mark.slow


def test_a_long_loop_sent_again_after_a_restart_counts_once_and_a_slow_clock_hides_nothing(kafka, tmp_path):
    events = [call_at(n, n // 300, "loop", request_hash="same") for n in range(2300)]
    events += [call_at(n, n, "slow-clock", request_hash=str(n)) for n in range(3000)]
    events += [call_at(f"late-{n}", 400 + n, "slow-clock", request_hash="same") for n in range(30)]
    for _ in range(2):
        send_events(kafka, events)
        with start_worker(tmp_path / "log") as worker:
            wait_until_read(kafka, worker)
            assert worker.stop() == 0

    published = [decode_detection(message.value()) for message in read_topic(kafka, kafka.topics.detections)]
    wasted = {"loop": 0, "slow-clock": 0}
    for found in {found.id: found for found in published}.values():
        wasted[found.execution_id] += found.wasted_usd
    assert wasted == {"loop": 2299 * CALL_USD, "slow-clock": 29 * CALL_USD}
