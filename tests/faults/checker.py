"""Holds the topics and ClickHouse against the engine, run offline on the events that Kafka acknowledged."""

from collections import Counter, defaultdict
from typing import NamedTuple

from tests.faults.traffic import home_partition
from tests.support.topics import read_topic
from wastewatch.analysis.totals import read_detections, read_executions
from wastewatch.jobs.scanning import scan
from wastewatch.schemas.codec import Origin, decode_detection, decode_event, encode_detection
from wastewatch.streams.engine import Engine
from wastewatch.streams.state import State

FORWARDS, DEAD_LETTERS, DETECTIONS_TOPIC = "forwarded events", "dead letters", "detections on the topic"
STORED_EVENTS, STORED_TOTALS = "events in ClickHouse", "executions' totals in ClickHouse"


class Comparison(NamedTuple):
    subject: str
    expected: int
    missing: list
    invented: list
    twice: list
    different: list

    @property
    def problems(self):
        return {name: keys for name in self._fields[2:] if (keys := getattr(self, name))}

    def __str__(self):
        found = [f"{len(keys):,} {name} (such as {keys[0]})" for name, keys in self.problems.items()]
        return f"{'FAIL' if found else 'ok':4}  {self.expected:7,} {self.subject}" + "".join(
            f"\n{'':16}{problem}" for problem in found
        )


def compare(subject, expected, pairs):
    """`expected` maps keys to values; `pairs` are the keys and values found."""
    pairs = list(pairs)
    counts = Counter(key for key, _ in pairs)
    return Comparison(
        subject,
        len(expected),
        missing=[key for key in expected if key not in counts],
        invented=[key for key in counts if key not in expected],
        twice=[key for key, count in counts.items() if count > 1],
        different=[key for key, value in pairs if key in expected and expected[key] != value],
    )


def distinct(pairs):
    """A topic may repeat a message after a fault, but the copies must be equal."""
    values = defaultdict(list)
    for key, value in pairs:
        if value not in values[key]:
            values[key].append(value)
    return [(key, value) for key in values for value in values[key]]


class Checker:
    """Make it once the pipeline has read everything and the worker has stopped."""

    def __init__(self, settings, acknowledged):
        self._settings, self._acknowledged = settings, acknowledged
        self._messages = {(m.partition(), m.offset()): m for m in read_topic(settings, settings.topics.calls)}
        self._misplaced, self._forwarded, at_home = {}, [], []
        for place, message in sorted(self._messages.items()):
            if place in acknowledged and not acknowledged[place].readable:
                continue
            event = decode_event(message.value(), Origin(message.topic(), *place, message.timestamp()[1]))
            home = home_partition(event, settings.topic_partitions)
            if place not in acknowledged:
                self._forwarded.append(((place[0], event.execution_id, event.id), event))
            if place[0] == home:
                at_home.append(event)
            elif place in acknowledged:
                self._misplaced[home, event.execution_id, event.id] = event
        self._events = at_home
        self.result = scan(at_home, settings)
        self._final = {found.id: _as_read(found) for found in self.result.detections}
        self._revisions, self._claims = _every_revision(at_home, settings)

    def check_topics(self):
        settings, acknowledged = self._settings, self._acknowledged
        kept = [(place, message.value()) for place, message in self._messages.items() if place in acknowledged]

        published = [decode_detection(message.value()) for message in read_topic(settings, settings.topics.detections)]
        published = sorted((found for found in published if found.execution_id), key=lambda found: found.revision)
        revisions = distinct(((found.id, found.revision), found.as_result()) for found in published)
        # Which revisions are published depends on timing. Each must be one that the engine goes through.
        possible = {key: self._revisions[key] for key, _ in revisions if key in self._revisions}
        return [
            compare("messages that Kafka acknowledged", {p: sent.value for p, sent in acknowledged.items()}, kept),
            compare(FORWARDS, self._misplaced, distinct(self._forwarded)),
            self._check_dead_letters("worker"),
            compare(DETECTIONS_TOPIC, self._final, {found.id: found.as_result() for found in published}.items()),
            compare("revisions of them", possible, revisions),
        ]

    def check_database(self, database):
        pricer = Engine(self._settings).pricer
        costs = {(e.execution_id, e.id): pricer.price(e).total if e.is_call else None for e in self._events}
        events = database.query("SELECT execution_id, id, cost_usd FROM events")
        claims = database.query("SELECT detection_id, event_id, usd FROM claims")
        detections = [(found.id, found.as_result()) for found in read_detections(database) if found.execution_id]
        totals = {row["execution_id"]: row for row in self.result.executions}
        return [
            compare(STORED_EVENTS, costs, (((row["execution_id"], row["id"]), row["cost_usd"]) for row in events)),
            compare("detections in ClickHouse", self._final, detections),
            compare(
                "claims on calls in ClickHouse",
                self._claims,
                (((row["detection_id"], row["event_id"]), row["usd"]) for row in claims),
            ),
            compare(STORED_TOTALS, totals, ((row["execution_id"], row) for row in read_executions(database))),
            self._check_dead_letters("sink"),
        ]

    def _check_dead_letters(self, service):
        """Each service answers for its own, or the other's copies would hide a loss."""
        topics, written = self._settings.topics, []
        for letter in read_topic(self._settings, topics.dead):
            headers = {name: value.decode() for name, value in letter.headers()}
            # The first release named no service, and only its worker wrote here.
            if headers.get("service", "worker") == service:
                written.append(((headers["topic"], int(headers["partition"]), int(headers["offset"])), letter.value()))
        unreadable = {(topics.calls, *at): sent.value for at, sent in self._acknowledged.items() if not sent.readable}
        return compare(f"{DEAD_LETTERS} of the {service}", unreadable, distinct(written))


def _every_revision(events, settings):
    engine, states, revisions, claims = Engine(settings), defaultdict(State), {}, {}
    for event in events:
        state = states[event.execution_id]
        for found in engine.apply(state, event) + engine.flush(state):
            revisions[found.id, found.revision] = _as_read(found)
            claims |= {(found.id, claim.event_id): claim.usd for claim in found.claims}
    return revisions, claims


def _as_read(detection):
    return decode_detection(encode_detection(detection).value).as_result()
