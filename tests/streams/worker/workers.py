"""Starting a worker, and seeing what it has done."""

import random
import sys
from contextlib import closing

from confluent_kafka import TopicPartition
from confluent_kafka.admin import AdminClient

from tests.faults.executions import Execution
from tests.support.processes import Service, wait_for
from tests.support.topics import read_topic
from wastewatch.runtime.kafka.offsets import GroupOffsets
from wastewatch.schemas.codec import decode_detection


def start_worker(log, *patches, env=None):
    """The real command. Each patch is a module of the worker and a statement, such as `store.WINDOW_SECONDS = 1`."""
    lines = [f"from wastewatch.streams.worker import {patch.partition('.')[0]}; {patch}" for patch in patches]
    script = "\n".join([*lines, "from wastewatch.cli.main import main; main()"])
    return Service(log, "worker", env=env, command=[sys.executable, "-c", script])


def wait_until_read(settings, worker):
    with closing(GroupOffsets(settings, "worker")) as offsets:

        def read():
            assert worker.process.poll() is None, worker.output
            return all(at.committed == at.end for at in offsets.positions(settings.topics.calls).values())

        wait_for(read, what="the worker to commit everything")


def storm(name="run", calls=6):
    """Opens a detection at the fifth call. Up to the eighth, later ones change it too little to be published."""
    events = list(Execution(name, random.Random(1)).storm(calls))
    for event in events:
        event.status, event.usage = 200, events[0].usage
    return events


def retry_counts(settings, name="run"):
    """Of each published revision of the execution's retry storm."""
    published = [decode_detection(message.value()) for message in read_topic(settings, settings.topics.detections)]
    return [d.evidence["retry_count"] for d in published if (d.execution_id, d.rule) == (name, "retry_storm")]


def expire(settings, partition, before):
    admin = AdminClient(settings.client_config())
    for deletion in admin.delete_records([TopicPartition(settings.topics.calls, partition, before)]).values():
        deletion.result()
