"""The changes that a problem makes by itself, and passing every status on to the problems topic.

Every sink does this. An automatic change is the same row whoever makes it, and a status that is published twice or out
of order is put right in a later round, which compares the topic with the database.
"""

import threading
import time
from collections.abc import Sequence
from contextlib import closing
from datetime import UTC, datetime, timedelta

import msgspec
from msgspec.structs import replace

from wastewatch.analysis.problems import sql
from wastewatch.analysis.problems.settings import ProblemSettings
from wastewatch.analysis.problems.store import Activity, following, read_activity, read_statuses, store_changes
from wastewatch.runtime.kafka.admin import ensure_topics
from wastewatch.runtime.kafka.problem_feed import ProblemFeed
from wastewatch.runtime.kafka.side_topics import Appender
from wastewatch.runtime.periodic import run_periodically
from wastewatch.schemas.outages import STORM
from wastewatch.schemas.phrases import duration
from wastewatch.schemas.problem import BUDGET, RATE_DOUBLED, ProblemChange, ProblemKey
from wastewatch.sinks.clickhouse.database import Database

_LOOKS_BACK = timedelta(days=7)
_SHORTEST_WINDOW, _LONGEST_WINDOW = 60, 3600

Points = Sequence[tuple[int, float]]
"""Amounts by their second, in order."""
ROUND_SECONDS = 1
_WHOLE_ROUND_SECONDS = 60
"""Other rounds read only what has changed lately, to see whether there is anything to do."""
_SLOW_SECONDS = 10
"""Between looks at snoozed problems' rates, and at the signals that have stopped."""


def has_doubled(database: Database, snooze: ProblemChange) -> bool:
    """Whether some hour since has twice the dollars of the worst hour of the week before.

    For a problem younger than an hour, its age takes the hour's place. One without dollars counts executions.
    """
    since = (snooze.changed_at - _LOOKS_BACK).date()
    rows = database.query(sql("pace"), {"project": snooze.project, "problem": snooze.problem, "since": since})
    start = snooze.seen_until.timestamp()
    column = "usd" if any(row["usd"] for row in rows if row["second"] <= start) else "executions"
    before = [(row["second"], row[column]) for row in rows if row["second"] <= start]
    after = [(row["second"], row[column]) for row in rows if row["second"] > start]
    if not before:
        return False
    window = min(max(start - before[0][0], _SHORTEST_WINDOW), _LONGEST_WINDOW)
    # Sums of equal calls can differ in their last digits.
    return _peak(after, window) >= 1.9999 * _peak(before, window) > 0


def _peak(points: Points, window: float) -> float:
    peak, total, first = 0.0, 0.0, 0
    for second, amount in points:
        total += amount
        while points[first][0] < second - window:
            total -= points[first][1]
            first += 1
        peak = max(peak, total)
    return peak


def run_lifecycle(settings: ProblemSettings, stop: threading.Event, database: Database) -> None:
    """Blocks until `stop` is set. An outage is logged and tried again."""
    ensure_topics(settings)
    with closing(Lifecycle(settings, database)) as lifecycle:
        run_periodically("keep the problems' states", lifecycle.round, ROUND_SECONDS, stop)


class Lifecycle:
    def __init__(self, settings: ProblemSettings, database: Database) -> None:
        self._settings, self._database = settings, database
        self._feed: ProblemFeed | None = None
        self._statuses: dict[ProblemKey, ProblemChange] = {}
        self._activity: dict[ProblemKey, Activity] = {}
        self._whole_at = self._slow_at = datetime.min.replace(tzinfo=UTC)

    def round(self, now: datetime) -> None:
        """Blocks; raises WastewatchError."""
        is_whole = now - self._whole_at >= timedelta(seconds=_WHOLE_ROUND_SECONDS)
        is_slow = now - self._slow_at >= timedelta(seconds=_SLOW_SECONDS)
        if not is_whole:
            for key, status in read_statuses(self._database, since=time.time() - _WHOLE_ROUND_SECONDS).items():
                if key not in self._statuses or status.rank > self._statuses[key].rank:
                    self._statuses[key] = status
            self._activity |= read_activity(self._database, last_seconds=_WHOLE_ROUND_SECONDS)
            # Nothing is written from memory, which may be of a project that has been deleted since.
            is_whole = bool(self._changes(now, is_slow=is_slow) or self._news(is_whole=False))
        if is_whole:
            self._statuses, self._activity = read_statuses(self._database), read_activity(self._database)
            changes = self._changes(now, is_slow=is_slow)
            store_changes(self._database, changes)
            self._statuses |= {change.key: change for change in changes}
            self._publish(self._news(is_whole=True))
        self._whole_at, self._slow_at = now if is_whole else self._whole_at, now if is_slow else self._slow_at

    def close(self) -> None:
        if self._feed:
            self._feed.close()

    def _changes(self, now: datetime, *, is_slow: bool) -> list[ProblemChange]:
        firing = self._firing(now) if is_slow else None
        return [change for key in self._activity | self._statuses if (change := self._next(key, now, firing))]

    def _firing(self, now: datetime) -> set[ProblemKey]:
        projects = sorted({activity.project for activity in self._activity.values() if activity.is_signal})
        rows = (
            self._database.query(sql("firing"), {"projects": projects, "now": int(now.timestamp())}) if projects else []
        )
        return {(row["project"], row["problem"]) for row in rows}

    def _next(self, key: ProblemKey, now: datetime, firing: set[ProblemKey] | None) -> ProblemChange | None:
        """`firing` is given in the rounds that have time for the costlier questions."""
        status, activity = self._statuses.get(key), self._activity.get(key)
        last_at, rule = activity.last_at if activity else now, key[1].partition(":")[0]
        if status is None:
            return following(key, status, "open", now, last_at)
        if activity and status.regresses(last_at):
            return following(key, status, "regressed", now, last_at)
        if status.state == "snoozed" and not (status.until and now >= status.until):
            has_news = activity and last_at > status.seen_until and now - last_at < timedelta(days=1)
            # When retry storms multiply, that is an outage, which has an alert and a state of its own.
            if firing is not None and has_news and rule != STORM and has_doubled(self._database, status):
                return following(key, status, "open", now, last_at, RATE_DOUBLED)
            return None
        if activity and activity.is_signal and not status.is_closed:
            if firing is None:
                return None
            # A signal is stored before its state. One that stopped during a snooze wakes nobody.
            has_waited = status.state == "snoozed" or (now - status.changed_at).total_seconds() >= _SLOW_SECONDS
            if key not in firing and has_waited:
                # A budget can be spent anew within seconds, and that alert may not be stored yet.
                covered = last_at if rule == BUDGET else max(now, last_at)
                return following(key, status, "resolved", now, covered, "It has stopped.")
        if rule == BUDGET and activity and status.state == "resolved" and last_at > status.seen_until:
            return following(key, status, "open", now, last_at)
        if status.state == "snoozed":
            return following(key, status, "open", now, last_at, "The snooze ended.")
        return self._after_quiet(status, last_at, now) if activity and not activity.is_signal else None

    def _after_quiet(self, status: ProblemChange, last_at: datetime, now: datetime) -> ProblemChange | None:
        quiet = timedelta(seconds=self._settings.resolve_after_seconds)
        is_quiet = now - last_at >= quiet
        if status.state == "resolved" and not status.by_hand and last_at > status.seen_until:
            # The quiet was only in the data. Past traffic has arrived since, and that is no regression.
            if is_quiet:
                return replace(status, changed_at=now, seen_until=last_at, resolved_until=last_at)
            return following(status.key, status, "open", now, last_at, "Its calls had arrived late.")
        # A person's change stands for a while, however old the problem is.
        if status.is_closed or not is_quiet or (status.by_hand and now - status.changed_at < quiet):
            return None
        return following(
            status.key, status, "resolved", now, last_at, f"It was quiet for {duration(quiet.total_seconds())}."
        )

    def _news(self, *, is_whole: bool) -> dict[ProblemKey, ProblemChange | None]:
        feed = self._feed = self._feed or ProblemFeed(self._settings)
        feed.poll()
        news: dict[ProblemKey, ProblemChange | None] = {
            key: status
            for key, status in self._statuses.items()
            if (known := feed.statuses.get(key)) != status and (is_whole or not known or status.rank > known.rank)
        }
        if is_whole:
            news |= dict.fromkeys(feed.statuses.keys() - self._statuses.keys())
        return news

    def _publish(self, news: dict[ProblemKey, ProblemChange | None]) -> None:
        if news:
            appender = Appender(self._settings)
            for key, change in news.items():
                value = msgspec.json.encode(change) if change else None
                appender.append(self._settings.topics.problems, value, "/".join(key).encode())
            appender.flush()
