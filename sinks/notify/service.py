"""The notifier: from the detections topic to the routes, remembering in a journal topic what it has said.

Quiet periods span partitions, so one process at a time does all of it: the member of the
`notify` group that holds the journal's first partition. The others stand by.
"""

import logging
import queue
import threading
import time
from collections.abc import Iterable
from contextlib import ExitStack, closing

import msgspec
from confluent_kafka import Consumer, KafkaException, Message, TopicPartition

from wastewatch.runtime.kafka.consuming import Complaints, GroupReader, next_offsets
from wastewatch.runtime.kafka.settings import KafkaSettings
from wastewatch.runtime.kafka.side_topics import Appender, ensure_side_topic, partitions_of, read_to_end
from wastewatch.runtime.status import Count, StatusReporter
from wastewatch.schemas.codec import decode_detection
from wastewatch.schemas.errors import InvalidEventError, WastewatchError
from wastewatch.sinks.notify.planner import Planner
from wastewatch.sinks.notify.records import Changes, Notification
from wastewatch.sinks.notify.sender import GIVE_UP_SECONDS, Outcome, WebhookSender
from wastewatch.sinks.notify.settings import NotifierSettings

log = logging.getLogger(__name__)

JOURNAL_DAYS = 7
FIRST_LOOK_BACK_SECONDS = 600
_POLL_SECONDS = 0.2


def journal_topic(settings: KafkaSettings) -> str:
    return f"{settings.topic_prefix}.notifications"


def run_notifier(settings: NotifierSettings, stop: threading.Event) -> None:
    """Blocks until `stop` is set; returns at once with no routes. Raises WastewatchError if it cannot start."""
    if not settings.all_routes():
        return
    since = time.time() - FIRST_LOOK_BACK_SECONDS
    ensure_side_topic(settings, journal_topic(settings), JOURNAL_DAYS)
    complaints = Complaints()
    with closing(StatusReporter(settings, "notify")) as status, closing(GroupReader(settings, "notify")) as member:
        seat = _Seat(settings, member)
        while not stop.is_set():
            try:
                if term := seat.poll(_POLL_SECONDS):
                    with ExitStack() as cleanup:
                        shift = _Shift(settings, member, status, cleanup, since)
                        while not stop.is_set() and seat.poll(0) == term:
                            shift.step()
                            status.report_if_due()
            except (WastewatchError, KafkaException) as error:
                # What was not journalled was neither sent nor committed, so the next shift does it again.
                complaints.warn("Notifications wait for Kafka", error)
                stop.wait(1)


class _Seat:
    def __init__(self, settings: KafkaSettings, member: GroupReader) -> None:
        self._member = member
        self._terms = 0
        self._held = False
        partitions_of(settings, member.consumer, journal_topic(settings))
        member.consumer.subscribe([journal_topic(settings)], on_assign=self._on_assign, on_revoke=self._on_revoke)

    def poll(self, seconds: float) -> int:
        """0 while another process has the seat; else a number that changes each time that this one gets it."""
        self._member.take(100, seconds)
        return self._terms if self._held else 0

    def _on_assign(self, consumer: Consumer, partitions: list[TopicPartition]) -> None:
        consumer.assign(partitions)
        consumer.pause(partitions)
        self._terms += 1
        self._held = any(partition.partition == 0 for partition in partitions)

    def _on_revoke(self, _: Consumer, __: list[TopicPartition]) -> None:
        self._held = False
        self._member.forget()


class _Shift:
    """The work of one process while it has the seat. Everything raises WastewatchError when Kafka fails."""

    def __init__(
        self, settings: NotifierSettings, member: GroupReader, status: StatusReporter, cleanup: ExitStack, since: float
    ) -> None:
        self._member = member
        self._status = status
        self._topic = journal_topic(settings)
        self._journal = Appender(settings)
        self._planner = Planner(settings)
        self._since = self._restore(settings, since)
        self._reader = cleanup.enter_context(closing(GroupReader(settings, "notify")))
        topic = settings.topics.detections
        numbers = partitions_of(settings, self._reader.consumer, topic)
        self._reader.consumer.assign([TopicPartition(topic, number) for number in numbers])
        self._outcomes: queue.SimpleQueue[tuple[Notification, Outcome]] = queue.SimpleQueue()
        routes = {route.destination: route for route in reversed(settings.all_routes())}
        self._senders = {
            key: WebhookSender(route, settings.dashboard_url, self._outcomes) for key, route in routes.items()
        }
        self._handed_over: set[str] = set()
        cleanup.callback(self._finish)
        log.info("Notifications go to %s", ", ".join(sorted({route.host for route in routes.values()})))

    def step(self) -> None:
        # 1. Read, and decide.
        messages = self._reader.take(5000, _POLL_SECONDS)
        now = time.time()
        for message in messages:
            self._hear(message, now)
        self._write(self._planner.advance(now))
        self._note_outcomes()
        # 2. Journal. After this, a restart finds every decision.
        self._journal.flush()
        # 3. Send. A notification stays in the journal's outbox until a later step notes its outcome.
        for notification in list(self._planner.outbox.values()):
            if notification.id not in self._handed_over:
                self._hand_over(notification)
        # 4. Commit.
        self._member.commit(next_offsets(messages))

    def _restore(self, settings: KafkaSettings, first_start: float) -> float:
        since = None
        for message in read_to_end(settings, self._topic):
            try:
                changes = msgspec.json.decode(message.value() or b"", type=Changes)
            except ValueError as error:
                log.error("Skipping offset %s of %s: %s", message.offset(), self._topic, error)
                continue
            self._planner.restore(changes)
            since = changes.since or since
        if since is None:
            topic = settings.topics.detections
            committed = self._member.consumer.committed(
                [TopicPartition(topic, number) for number in partitions_of(settings, self._member.consumer, topic)],
                timeout=settings.kafka_timeout_seconds,
            )
            since = 1.0 if any(partition.offset >= 0 for partition in committed) else first_start
        self._write([Changes(since=since)])
        return since

    def _hear(self, message: Message, now: float) -> None:
        if message.timestamp()[1] / 1000 < max(self._since, now - GIVE_UP_SECONDS):
            return
        try:
            detection = decode_detection(message.value())
        except InvalidEventError:
            return  # The sink reports it.
        self._write(self._planner.hear(detection, now))

    def _write(self, steps: Iterable[Changes]) -> None:
        for changes in steps:
            self._journal.append(self._topic, msgspec.json.encode(changes))

    def _hand_over(self, notification: Notification) -> None:
        self._handed_over.add(notification.id)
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
                self._handed_over.discard(notification.id)
                self._write([self._planner.done(notification)])

    def _finish(self) -> None:
        for sender in self._senders.values():
            sender.stop()
        for sender in self._senders.values():
            sender.join()
        self._note_outcomes()
        self._journal.flush()
