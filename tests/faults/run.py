"""One run: steady traffic, the faults, a fresh event, and the checker."""

import itertools
import random
import time
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from contextlib import ExitStack

from tests.faults import faults
from tests.faults.checker import Checker
from tests.faults.executions import Execution
from tests.faults.pipeline import PATIENCE_SECONDS, Pipeline
from tests.faults.traffic import BAD_INPUT, Traffic
from tests.support.processes import wait_for
from wastewatch.runtime.kafka.admin import ensure_topics
from wastewatch.settings import Settings
from wastewatch.sinks.clickhouse.database import open_database

_FRESH = "SELECT 1 FROM detections WHERE execution_id = 'fresh'"


class Run:
    """`broken` names the services that commit first; they then meet the one fault that shows it."""

    def __init__(self, kafka, folder, seed, short=False, broken=()):
        self._kafka, self._folder, self._seed, self._short, self._broken = kafka, folder, seed, short, broken
        self._settings = Settings(
            kafka=kafka.address,
            topic_prefix=folder.name,
            topic_partitions=4,
            kafka_session_seconds=6,
            kafka_timeout_seconds=60,
            data_dir=folder / "data",
        )
        self._numbers, self._started = itertools.count(1), time.monotonic()

    def say(self, text):
        print(f"{time.monotonic() - self._started:4.0f} s  {text}\n", end="", flush=True)

    def comparisons(self):
        settings, rng = self._settings, random.Random(self._seed)
        self._folder.mkdir()
        ensure_topics(settings)
        traffic = Traffic(settings, self._seed)
        with ExitStack() as stack:
            # This process holds the embedded database, so it outlives the sink as a server would.
            database = stack.enter_context(open_database(settings, share=True))
            threads = stack.enter_context(ThreadPoolExecutor(2))
            pipeline = stack.enter_context(Pipeline(settings, self._folder, self.say))
            if self._broken:
                lists = faults.plan_for_broken_order(pipeline, self._broken)
            else:
                lists = faults.plan(rng, pipeline, self._kafka, database, self._short)
            bad_input = itertools.cycle(rng.sample(BAD_INPUT, len(BAD_INPUT)))
            turns = {
                service: [(fault, next(bad_input), rng.uniform(0, 1.5)) for fault in listed]
                for service, listed in lists.items()
            }
            pipeline.worker.start()
            pipeline.sink.start()
            with traffic.flowing():
                running = [threads.submit(self._cause, pipeline, traffic, *lane) for lane in turns.items()]
                for lane in wait(running, return_when=FIRST_EXCEPTION).done:
                    lane.result()
            self._send_a_fresh_storm(traffic, database, rng)
            pipeline.finish_work()
            pipeline.finish_storing()
            checker = Checker(settings, traffic.acknowledged)
            self._sum_up(checker.result, traffic)
            return checker.check_topics() + checker.check_database(database)

    def _cause(self, pipeline, traffic, service, turns):
        wait_for(lambda: len(traffic.acknowledged) > 400, PATIENCE_SECONDS, "some traffic")
        pipeline.catch_up(service)
        for fault, bad_input, pause in turns:
            traffic.spoil(bad_input)
            self.say(f"{next(self._numbers):2}. {bad_input} events")
            time.sleep(pause)
            self.say(f"{next(self._numbers):2}. {fault.words}")
            fault.cause()
            pipeline.catch_up(service)

    def _send_a_fresh_storm(self, traffic, database, rng):
        for event in Execution("fresh", rng).storm(6):
            traffic.send(event)
        traffic.settle()
        wait_for(lambda: database.query(_FRESH), PATIENCE_SECONDS, "a fresh detection to be stored")
        self.say("A fresh retry storm is detected and stored.")

    def _sum_up(self, result, traffic):
        warned = [found for found in result.detections if found.severity != "info"]
        rules = {found.rule for found in warned if found.execution_id.startswith("long-")}
        assert rules >= {"tool_loop", "retry_storm"}, "the long executions waste too little for lost state to show"
        assert self._broken or set(traffic.spoiled) == set(BAD_INPUT), f"only {list(traffic.spoiled)} were sent"
        self.say(
            f"Offline: {result.total('calls'):,} calls in {len(result.executions):,} executions cost "
            f"${result.total('cost_usd'):,.2f}, and {len(warned):,} warnings claim ${result.total('wasted_usd'):,.2f}."
        )
