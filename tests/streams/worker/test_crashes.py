"""Two of the faults of `make faults`, held to the same checker."""

import signal

import pytest

from tests.faults import faults
from tests.faults.checker import Checker
from tests.faults.pipeline import Pipeline
from tests.faults.traffic import Traffic
from tests.support.storage import database  # noqa: F401
from wastewatch.analysis.totals import read_executions

pytestmark = pytest.mark.slow


def problems(comparisons):
    return [str(comparison) for comparison in comparisons if comparison.problems]


def test_a_worker_killed_in_mid_stream_gives_the_totals_and_detections_of_scan(kafka, database, tmp_path):  # noqa: F811
    traffic = Traffic(kafka, seed=1)
    with Pipeline(kafka, tmp_path) as pipeline:
        pipeline.worker.start()
        pipeline.sink.start()
        traffic.send_next(600)
        traffic.settle()
        pipeline.catch_up("worker")
        pipeline.worker.set_trap("with half of its state written")
        traffic.send_next(600)
        traffic.settle()
        pipeline.worker.wait_until_trapped("with half of its state written")
        pipeline.finish_work()
        pipeline.finish_storing()

    checker = Checker(kafka, traffic.acknowledged)
    assert checker.result.total("wasted_usd") > 0
    assert read_executions(database) == checker.result.executions
    assert problems(checker.check_topics() + checker.check_database(database)) == []


def test_a_worker_that_loses_its_partitions_in_mid_checkpoint_cannot_undo_its_successor(kafka, apache_only, tmp_path):
    traffic = Traffic(kafka, seed=2)
    with Pipeline(kafka, tmp_path) as pipeline:
        pipeline.worker.start()
        with traffic.flowing():
            faults.freeze(pipeline, "before writing its state")
        pipeline.catch_up("worker")
        # A new worker has only the changelog to go by, in which stale rows follow newer ones.
        assert pipeline.worker.stop(signal.SIGTERM) == 0
        pipeline.worker.start()
        traffic.send_next(500)
        traffic.settle()
        pipeline.finish_work()

    checker = Checker(kafka, traffic.acknowledged)
    assert checker.result.detections
    assert problems(checker.check_topics()) == []
