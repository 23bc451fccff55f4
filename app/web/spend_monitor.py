"""Threads that add up dollars for `/metrics`, so that a scrape never waits for the database."""

import logging
import threading
import time
from collections.abc import Callable
from datetime import UTC, date, datetime

from wastewatch.analysis.refresh.rounds import current_sums
from wastewatch.analysis.report.gauges import Dollars, Gauges
from wastewatch.analysis.signals.settings import SpendSettings
from wastewatch.analysis.sums import list_projects
from wastewatch.schemas.errors import WastewatchError
from wastewatch.sinks.clickhouse.database import Database

REFRESH_SECONDS = 15
_BUSY_SHARE = 0.05

log = logging.getLogger(__name__)


def utc_today() -> date:
    return datetime.now(UTC).date()


class SpendMonitor:
    """It starts with the first call of `latest`, so a server that nobody scrapes asks nothing. Close it."""

    def __init__(self, settings: SpendSettings, database: Database) -> None:
        self._settings, self._database = settings, database
        self._closed = threading.Event()
        self._turn = threading.Lock()
        """While one thread renews the sums, the other would read the old ones."""
        # Savings take longer with each project, and must not hold up the spend.
        readers: dict[str, Callable[[Gauges], Dollars]] = {
            "spend": Gauges.spent_and_wasted,
            "savings": lambda gauges: gauges.avoidable(settings, self._closed),
        }
        self._samples: dict[str, Dollars] = {name: {} for name in readers}
        self._threads = [
            threading.Thread(target=self._watch, args=(name, read), name=f"web-{name}")
            for name, read in readers.items()
        ]

    def latest(self) -> Dollars:
        """Without what has not been read yet, and empty while the database does not answer. Call it from one thread."""
        for thread in self._threads:
            if thread.ident is None:
                thread.start()
        return self._samples["spend"] | self._samples["savings"]

    def close(self) -> None:
        self._closed.set()
        for thread in self._threads:
            if thread.ident is not None:
                thread.join()

    def _watch(self, name: str, read: Callable[[Gauges], Dollars]) -> None:
        pause, is_failing = 0.0, False
        while not self._closed.wait(pause):
            began = time.monotonic()
            try:
                with self._turn:
                    sums = current_sums(self._database, self._settings, list_projects(self._database))
                self._samples[name], is_failing = read(Gauges(sums, utc_today())), False
                pause = max(REFRESH_SECONDS, (time.monotonic() - began) / _BUSY_SHARE)
            except WastewatchError as error:
                if not is_failing:
                    log.warning("The metrics have no %s for now: %s", name, error)
                self._samples[name], is_failing, pause = {}, True, REFRESH_SECONDS
