"""A thread that adds up spend and waste for `/metrics`, so that a scrape never waits for the database."""

import logging
import threading
import time
from datetime import UTC, date, datetime

from wastewatch.analysis.refresh.rounds import current_sums
from wastewatch.analysis.report.shares import Share, added_up, by_project
from wastewatch.analysis.signals.settings import SpendSettings
from wastewatch.analysis.sums import list_projects
from wastewatch.schemas.errors import WastewatchError
from wastewatch.sinks.clickhouse.database import Database
from wastewatch.sinks.clickhouse.period import Period

MAX_PROJECTS = 100
REFRESH_SECONDS = 15
OTHER_PROJECTS = "/other"
"""No project can have this name."""
_BUSY_SHARE = 0.05

SpendSample = dict[str, list[Share]]
"""By period, `day` or `month`: the share of each project."""

log = logging.getLogger(__name__)


def read_spend(database: Database, settings: SpendSettings, today: date) -> SpendSample:
    """Both periods name the month's costliest projects, so that a series does not come and go within a month."""
    projects = list_projects(database)
    sums = current_sums(database, settings, projects)
    month, day = (
        {share.name: share for share in by_project(sums.during(Period(since, today)))}
        for since in (today.replace(day=1), today)
    )
    named = list(dict.fromkeys([*month, *projects]))[:MAX_PROJECTS]
    sample = {}
    for period, shares in ("day", day), ("month", month):
        sample[period] = [shares.pop(name, added_up([], name)) for name in named]
        if len(projects) > MAX_PROJECTS:
            sample[period].append(added_up(list(shares.values()), OTHER_PROJECTS))
    return sample


class SpendMonitor:
    """It starts with the first call of `latest`, so a server that nobody scrapes asks nothing. Close it."""

    def __init__(self, settings: SpendSettings, database: Database) -> None:
        self._settings, self._database = settings, database
        self._sample: SpendSample = {}
        self._closed = threading.Event()
        self._thread = threading.Thread(target=self._watch, name="web-spend")

    def latest(self) -> SpendSample:
        """Empty until it has been read, and while the database does not answer. Call it from one thread."""
        if self._thread.ident is None:
            self._thread.start()
        return self._sample

    def close(self) -> None:
        self._closed.set()
        if self._thread.ident is not None:
            self._thread.join()

    def _watch(self) -> None:
        pause, is_failing = 0.0, False
        while not self._closed.wait(pause):
            began = time.monotonic()
            try:
                self._sample, is_failing = read_spend(self._database, self._settings, datetime.now(UTC).date()), False
                pause = max(REFRESH_SECONDS, (time.monotonic() - began) / _BUSY_SHARE)
            except WastewatchError as error:
                if not is_failing:
                    log.warning("The metrics have no dollars for now: %s", error)
                self._sample, is_failing, pause = {}, True, REFRESH_SECONDS
