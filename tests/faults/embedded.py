"""The run of `up` with nothing set: its broker, worker and ClickHouse all die with it."""

import signal
from functools import partial

from tests.faults import faults, stories
from tests.faults.pipeline import Pipeline
from tests.faults.plans import Fault
from tests.faults.run import Run
from tests.faults.traps import (
    BROKER_STEPS,
    CHILDREN,
    NOTIFIER_STEPS,
    REFRESH_STEPS,
    ROUND_STEPS,
    SINK_STEPS,
    WORKER_STEPS,
)
from wastewatch.services.embedded_broker import embedded_broker

_IS_UP = "wastewatch is up"


def all_faults(up, rng):
    listed = [
        *_endings(up) * 2,
        *_traps(up, "up", SINK_STEPS + NOTIFIER_STEPS + ROUND_STEPS + REFRESH_STEPS),
        *_traps(up, "its worker", WORKER_STEPS, f"{CHILDREN}/"),
        *_traps(up, "its broker", BROKER_STEPS * 2, f"{CHILDREN}/"),
    ]
    return rng.sample(listed, len(listed))


def some_faults(up, rng):
    listed = [
        *_endings(up)[:2],
        *_traps(up, "up", [*rng.sample(SINK_STEPS, 1), rng.choice(NOTIFIER_STEPS), rng.choice(REFRESH_STEPS)]),
        *_traps(up, "its broker", BROKER_STEPS, f"{CHILDREN}/"),
    ]
    return rng.sample(listed, len(listed))


def _endings(up):
    words = {"kill -9 of up": signal.SIGKILL, "its terminal closes": signal.SIGHUP, "SIGTERM to up": signal.SIGTERM}
    return [Fault(f"{each}, and a restart", partial(faults.kill, up, number)) for each, number in words.items()]


def _traps(up, whom, steps, folder=""):
    return [Fault(f"kill -9 of {whom} {step}", partial(up.spring, folder + step)) for step in steps]


class EmbeddedRun(Run):
    """`plan` is a function above. The stories leave out old loops, which need record times of their own choosing."""

    def open_pipeline(self, stack):
        """The clients of the run keep the first address, so it also checks that the broker comes back there."""
        self.settings = self.settings.model_copy(update={"kafka": None})
        with embedded_broker(self.settings) as address:
            self.settings = self.settings.model_copy(update={"kafka": address})
        pipeline = stack.enter_context(Pipeline(self.settings, self.folder, self.say))
        (self.folder / "up" / CHILDREN).mkdir()
        pipeline.up.start()
        pipeline.up.wait_for_log(_IS_UP, 0)
        return pipeline

    def go_through_faults(self):
        up = self.pipeline.up
        # Each start has another port, which would otherwise be in the links of a message that is sent again.
        self.pipeline.configure(f'dashboard_url = "https://dashboard.example"{self.users.config()}')
        faults.kill(up, signal.SIGTERM)
        up.wait_for_log(_IS_UP, 1)
        with self.traffic.flowing(self.events_a_second):
            self.tell(stories.OF_LOOPS + stories.OF_THE_SINK_ALONE)
            self.cause([{"sink": self._plan(up, self.rng)}])
            self.users.finish()
        # Only now, or this process would take the database over when `up` dies.
        self.open_database()

    def stop_pipeline(self, stack):
        assert self.pipeline.up.stop() == 0, "up did not stop cleanly"
        stack.enter_context(embedded_broker(self.settings))
