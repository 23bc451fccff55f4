"""A rolling upgrade from the first release under traffic, in the order of docs/operations/deployment.md."""

import signal
import time

from tests.faults import stories
from tests.faults.checker import Checker
from tests.faults.faults import TOOK_OVER
from tests.faults.run import Run
from tests.faults.traffic import BAD_INPUT, Traffic
from tests.support.releases import FIRST, NEEDS, unpack

_STAY_SECONDS = 5


class UpgradeRun(Run):
    def new_traffic(self):
        # The releases differ on loops that come back or have gaps. On the rest of the traffic they have to agree.
        return Traffic(self.settings, self.seed, plain=True)

    def go_through_faults(self):
        pipeline, users = self.pipeline, self.users
        first, second, sink = pipeline.worker, pipeline.second_worker, pipeline.sink
        release = unpack(self.folder / "first-release", FIRST)
        assert release, f"the upgrade {NEEDS}"
        pipeline.configure(users.config(first_release=True))
        for process in first, second, sink:
            process.release = release
            process.start()
        with self.traffic.flowing(self.events_a_second):
            for worker in first, second:
                worker.wait_for_log(TOOK_OVER["worker"], 0)
            loops = [self._begin_a_loop() for _ in range(4)]
            self._stay()
            self._end_a_loop(*loops.pop())

            self.announce("the sink is upgraded, and migrates ClickHouse")
            assert sink.stop() == 0, "the old sink did not stop cleanly"
            # The old workers keep their settings, in which the present keys would be errors.
            for process in sink, pipeline.server:
                process.release = None
                process.configure(users.config())
            self.open_database()
            sink.start()
            pipeline.server.start()
            self.tell(stories.OF_THE_SINK_ALONE)
            self._stay(spoil=True)
            self._end_a_loop(*loops.pop())

            self.announce("one of two workers is upgraded")
            self._upgrade(first)
            loops += [self._begin_a_loop() for _ in range(2)]
            self._stay(spoil=True)
            self._end_a_loop(*loops.pop(0))
            for worker, other, words in (first, second, "new"), (second, first, "old"):
                self.announce(f"kill -9 of the {words} worker, whose state the other takes over")
                self._rebalance(other, lambda worker=worker: worker.stop(signal.SIGKILL))
                self._stay()
                self._rebalance(worker, worker.start)
                self._stay()

            self.announce("the other worker is upgraded")
            self._upgrade(second)
            self.tell(stories.OF_LOOPS)
            for loop in loops:
                self._end_a_loop(*loop)
            users.finish()
        assert second.stop() == 0, "the second worker did not stop cleanly"

    def check(self):
        checker = Checker(self.settings, self.traffic.acknowledged, leave_out=("problem",))
        return self.check_events(checker) + self.check_users()

    def _begin_a_loop(self):
        case = self.users.new_case()
        self.users.expected.stateless.add(case.name)
        rest = case.loop(30, hold_back=22)
        case.is_told("warning")
        return case, rest

    def _end_a_loop(self, case, rest):
        """Whichever release warned of it, on-call hears only that it has turned critical."""
        case.send(rest)
        case.is_told("now critical")

    def _stay(self, spoil=False):
        """Bad events wait for the present sink, because the first release's wrote no dead letters."""
        for kind in BAD_INPUT if spoil else ():
            self.traffic.spoil(kind)
        time.sleep(_STAY_SECONDS)
        self.pipeline.catch_up("worker")
        self.pipeline.catch_up("sink")

    def _upgrade(self, worker):
        assert worker.stop() == 0, "an old worker did not stop cleanly"
        worker.release = None
        worker.configure(self.users.config())
        self._rebalance(worker, worker.start)

    def _rebalance(self, worker, cause):
        joins = worker.times_logged(TOOK_OVER["worker"])
        cause()
        worker.wait_for_log(TOOK_OVER["worker"], joins)
