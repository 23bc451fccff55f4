"""The notifier: from the detections topic to the routes, remembering in a journal what it has said.

Quiet periods span partitions, so one process at a time, the leader, does all of it. The others stand by.
"""

import logging
import queue
import threading
import time
from contextlib import ExitStack, closing

from confluent_kafka import KafkaException, Message, TopicPartition

from wastewatch.runtime.kafka.dead_letters import DeadLetterWriter, Unreadable
from wastewatch.runtime.kafka.group_reader import GroupReader, RateLimitedLogger, next_offsets, origin_of
from wastewatch.runtime.kafka.problem_feed import ProblemFeed
from wastewatch.runtime.kafka.side_topics import partitions_of
from wastewatch.runtime.status import Count, StatusReporter
from wastewatch.schemas.codec import decode_detection
from wastewatch.schemas.errors import InvalidEventError, WastewatchError
from wastewatch.sinks.notify.journal import Journal, LeaderElection, ensure_journal
from wastewatch.sinks.notify.planner import Planner
from wastewatch.sinks.notify.records import Changes, Notification
from wastewatch.sinks.notify.sender import GIVE_UP_SECONDS, Outcome, WebhookSender
from wastewatch.sinks.notify.settings import NotifierSettings

log = logging.getLogger(__name__)

FIRST_LOOK_BACK_SECONDS = 600
_POLL_SECONDS = 0.2


def run_notifier(settings: NotifierSettings, stop: threading.Event) -> None:
    """Blocks until `stop` is set; returns at once with no routes. Raises WastewatchError if it cannot start."""
    if not settings.all_routes():
        return
    since = time.time() - FIRST_LOOK_BACK_SECONDS
    ensure_journal(settings)
    limited_log = RateLimitedLogger()
    with closing(StatusReporter(settings, "notify")) as status, closing(GroupReader(settings, "notify")) as member:
        election = LeaderElection(settings, member)
        while not stop.is_set():
            try:
                if term := election.poll(_POLL_SECONDS):
                    with ExitStack() as cleanup:
                        leader = _Leader(settings, member, status, cleanup, since)
                        while not stop.is_set() and election.poll(0) == term:
                            leader.step(stop)
                            status.report_if_due()
            except (WastewatchError, KafkaException) as error:
                # What was not journalled was neither sent nor committed, so the next term does it again.
                limited_log.warn("Notifications wait for Kafka", error)
                stop.wait(1)


class _Leader:
    """The work of one term. Everything raises WastewatchError when Kafka fails."""

    def __init__(
        self,
        settings: NotifierSettings,
        member: GroupReader,
        status: StatusReporter,
        cleanup: ExitStack,
        first_since: float,
    ) -> None:
        self._member = member
        self._status = status
        self._journal = Journal(settings)
        self._planner = Planner(settings)
        topic = settings.topics.detections
        partitions = [TopicPartition(topic, number) for number in partitions_of(settings, member.consumer, topic)]
        self._problems = cleanup.enter_context(closing(ProblemFeed(settings)))
        self._planner.learn(self._problems.statuses)
        if (since := self._replay()) is None:
            since = self._starting_time(partitions, settings.kafka_timeout_seconds, first_since)
            self._journal.append(self._planner.adopt(time.time()))
        self._since = since
        self._forget_deleted()
        self._journal.append([Changes(since=self._since)])
        self._dead_letters = cleanup.enter_context(closing(DeadLetterWriter(settings, "notify")))
        self._reader = cleanup.enter_context(closing(GroupReader(settings, "notify")))
        self._reader.consumer.assign(partitions)
        self._outcomes: queue.SimpleQueue[tuple[Notification, Outcome]] = queue.SimpleQueue()
        routes = self._planner.router.routes
        self._senders = {
            key: WebhookSender(route, settings.dashboard_url, self._outcomes) for key, route in routes.items()
        }
        self._in_flight: set[str] = set()
        cleanup.callback(self._finish)
        log.info("Notifications go to %s", ", ".join(sorted({route.host for route in routes.values()})))
        if all(route.tags for route in settings.all_routes()):
            log.warning("Every route has tags, so other warnings reach nobody: set webhook_url for a default route")

    def step(self, stop: threading.Event) -> None:
        # 1. Read, and decide.
        messages = self._reader.take(5000, _POLL_SECONDS)
        now = time.time()
        if self._problems.poll():
            self._planner.learn(self._problems.statuses)
            self._forget_deleted()
        unreadable = self._hear(messages, now)
        self._journal.append(self._planner.advance(now))
        self._note_outcomes()
        # 2. Journal. After this, a restart finds every decision.
        self._journal.flush()
        # 3. Send. A notification stays in the journal's outbox until a later step notes its outcome.
        for notification in list(self._planner.outbox.values()):
            if notification.id not in self._in_flight:
                self._send(notification)
        # 4. Write dead letters, for the sink that stores these detections may be of a newer release, and commit.
        self._dead_letters.write(unreadable, stop)
        self._member.commit(next_offsets(messages))

    def _forget_deleted(self) -> None:
        self._journal.append(self._planner.forget(self._problems.deletions, time.time()))
        self._problems.deletions.clear()

    def _replay(self) -> float | None:
        """Restores the planner, and returns the journal's `since`."""
        since = None
        for changes in self._journal.replay():
            self._planner.restore(changes)
            since = changes.since or since
        return since

    def _starting_time(self, partitions: list[TopicPartition], timeout: float, first_since: float) -> float:
        """For an empty journal. If the group has offsets, the journal has expired, and this is no first start."""
        committed = self._member.consumer.committed(partitions, timeout=timeout)
        return 1.0 if any(partition.offset >= 0 for partition in committed) else first_since

    def _hear(self, messages: list[Message], now: float) -> list[Unreadable]:
        unreadable = []
        for message in messages:
            if message.timestamp()[1] / 1000 < max(self._since, now - GIVE_UP_SECONDS):
                continue
            try:
                detection = decode_detection(message.value())
            except InvalidEventError as error:
                unreadable.append(Unreadable(message.key(), message.value(), origin_of(message), str(error)))
            else:
                self._journal.append(self._planner.hear(detection, now))
        return unreadable

    def _send(self, notification: Notification) -> None:
        self._in_flight.add(notification.id)
        if sender := self._senders.get(notification.destination):
            sender.send(notification)
        else:
            log.warning("Dropped notification %s: its route is no longer in the settings", notification.id)
            self._outcomes.put((notification, "dropped"))

    def _note_outcomes(self) -> None:
        while not self._outcomes.empty():
            notification, outcome = self._outcomes.get()
            self._status.counts[Count.NOTIFICATIONS if outcome == "sent" else Count.NOTIFICATION_FAILURES] += 1
            if outcome != "failed":
                self._in_flight.discard(notification.id)
                self._journal.append([self._planner.done(notification)])

    def _finish(self) -> None:
        for sender in self._senders.values():
            sender.stop()
        for sender in self._senders.values():
            sender.join()
        self._note_outcomes()
        self._journal.flush()
