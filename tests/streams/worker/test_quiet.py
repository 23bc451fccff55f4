"""What becomes of executions that fall silent."""

import pytest

from tests.streams.worker.workers import retry_counts, start_worker, storm, wait_until_read
from tests.support.processes import wait_for
from tests.support.topics import read_topic, send_events


def rows_in_changelog(settings):
    latest = {message.key(): message.value() for message in read_topic(settings, settings.topics.state)}
    return [key for key, value in latest.items() if value is not None]


@pytest.mark.thorough
def test_last_changes_are_published_after_silence_even_by_the_next_worker(kafka, tmp_path):
    events = storm(calls=7)
    send_events(kafka, events[:6])
    with start_worker(tmp_path / "log", "processor.IDLE_SECONDS = 3600") as worker:
        wait_until_read(kafka, worker)
    assert retry_counts(kafka) == [5]

    with start_worker(tmp_path / "log", "processor.IDLE_SECONDS = 0.5"):
        wait_for(lambda: retry_counts(kafka) == [5, 6])
        send_events(kafka, events[6:])
        wait_for(lambda: len(retry_counts(kafka)) > 2)
    assert retry_counts(kafka) == [5, 6, 7]


@pytest.mark.thorough
def test_what_a_killed_worker_had_not_published_does_not_wait_for_silence(kafka, tmp_path):
    send_events(kafka, storm(calls=6))
    with start_worker(tmp_path / "log", "processor.IDLE_SECONDS = 3600") as worker:
        wait_until_read(kafka, worker)
    assert retry_counts(kafka) == [5]
    with start_worker(tmp_path / "log", "processor.IDLE_SECONDS = 3600"):
        wait_for(lambda: retry_counts(kafka) == [5, 6])


@pytest.mark.thorough
def test_old_state_leaves_the_changelog_and_is_not_recovered(kafka, tmp_path):
    send_events(kafka, [event for name in "abc" for event in storm(name)])
    hurried = ("store.WINDOW_SECONDS = 1", "store._CACHED_SECONDS = 0", "processor.IDLE_SECONDS = 2")
    with start_worker(tmp_path / "first.log", *hurried, "service.SWEEP_SECONDS = 0") as worker:
        wait_until_read(kafka, worker)
        assert read_topic(kafka, kafka.topics.state)
        wait_for(lambda: not rows_in_changelog(kafka))
        assert worker.stop() == 0
    assert [retry_counts(kafka, name) for name in "abc"] == [[5, 6]] * 3

    with start_worker(tmp_path / "second.log") as worker:
        worker.wait_for_output("executions recovered")
    assert "4 partitions, with 0 executions recovered" in worker.output
