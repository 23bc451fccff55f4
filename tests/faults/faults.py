"""The faults. Each function returns once its fault has happened."""

import signal
import time

TOOK_OVER = {"worker": "The worker reads", "sink": "The sink reads"}
_REFUSED = "The sink cannot insert"
_TABLES = ("stored_events", "stored_detections", "stored_problem_changes", "stored_signal_states", "stored_budgets")


def kill(process, number=signal.SIGKILL):
    process.stop(number)
    process.start()


def pause(process, seconds):
    process.send(signal.SIGSTOP)
    time.sleep(seconds)
    process.send(signal.SIGCONT)


def kill_successor(worker, step):
    """For the steps that only a worker that has just started goes through."""
    worker.stop(signal.SIGKILL)
    worker.set_trap(step)
    worker.start()
    worker.wait_until_trapped(step)


def join_and_leave(pipeline, service, number):
    second = getattr(pipeline, f"second_{service}")
    joins = second.times_logged(TOOK_OVER[service])
    second.start()
    second.wait_for_log(TOOK_OVER[service], joins)
    pipeline.catch_up(service)
    second.stop(number)


def freeze(pipeline, step=None):
    """The frozen worker wakes with stale state after another has gone on without it, and ends up alone again."""
    worker, second, took_over = pipeline.worker, pipeline.second_worker, TOOK_OVER["worker"]
    pipeline.catch_up("worker")
    if step:
        worker.spring(step, signal.SIGSTOP)
    else:
        worker.send(signal.SIGSTOP)
    joins = worker.times_logged(took_over), second.times_logged(took_over)
    second.start()
    second.wait_for_log(took_over, joins[1])
    pipeline.catch_up("worker")
    worker.send(signal.SIGCONT)
    worker.wait_for_log(took_over, joins[0])
    second.stop()


def restart(kafka):
    kafka.stop()
    kafka.start()


def lose_leader(cluster, pipeline, topic):
    """The worker and the sink have to go on while the broker is away."""
    lost = cluster.leader_of(topic)
    cluster.nodes[lost].stop()
    cluster.wait_for_leaders_without(lost)
    pipeline.catch_up("worker")
    pipeline.catch_up("sink")
    cluster.nodes[lost].start()
    cluster.wait_until_in_sync()


def refuse_notifications(receiver, seconds):
    receiver.status = 503
    time.sleep(seconds)
    receiver.status = 200


def refuse_inserts(pipeline, database, seconds):
    for table in _TABLES:
        database.command(f"ALTER TABLE {table} ADD CONSTRAINT refusal CHECK project = ''")
    # The sink complains of one problem only now and then, so only the first refusal of a run waits here.
    pipeline.sink.wait_for_log(_REFUSED, 0)
    time.sleep(seconds)
    for table in _TABLES:
        database.command(f"ALTER TABLE {table} DROP CONSTRAINT refusal")
