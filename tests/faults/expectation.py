"""What the stories say has to come of them, and holding the outcome against that. None of it asks the product."""

from collections import defaultdict
from itertools import groupby
from typing import NamedTuple

from tests.faults.comparing import compare, distinct
from tests.faults.inbox import case_in


class Due(NamedTuple):
    word: str
    since: float
    """When its cause began. A message that comes earlier has another cause."""


class Change(NamedTuple):
    state: str
    note: str | None = None
    """A person's. None is for a change that the problem makes by itself."""


def change_of(status):
    return Change(status.state, status.note if status.by_hand else None)


def phase_of(detection):
    """Of a budget's alert or a signal."""
    return "ended" if detection.evidence.get("has_ended") else "blocks" if detection.blocks else detection.severity


class Expectation:
    def __init__(self):
        self.messages = defaultdict(list)
        """`Due`, by route and case."""
        self.changes = defaultdict(list)
        """`Change`, by case."""
        self.alerts = defaultdict(list)
        """By case, its budget alerts or signals, each as the list of its phases."""
        self.blocks = {}
        """By a tag and its value, whether guards refuse calls."""
        self.stateless = set()
        """The cases that the first release judged. It named problems otherwise."""

    def check_messages(self, inbox):
        due, heard, bodies = _numbered(self.messages), _numbered(inbox.heard()), inbox.bodies()
        found = [
            (key, f"{each.word}, too early" if key in due and each.at < due[key].since else each.word)
            for key, each in heard.items()
        ]
        requests = [(key, body) for key, copies in bodies.items() for body in copies]
        return [
            compare("things that on-call is told", {key: each.word for key, each in due.items()}, found),
            compare(
                "notifications' ids, each with one body", dict(requests), distinct(requests), copies_among=len(requests)
            ),
        ]

    def check_changes(self, stored, published):
        """`stored` has every change in ClickHouse, and `published` the latest of each problem on the topic."""
        expected = {case: changes for case, changes in self.changes.items() if case not in self.stateless}
        stored, published = (
            [(case, status) for status in statuses if (case := case_in(status.problem)) not in self.stateless]
            for statuses in (stored, published)
        )
        return [
            compare(
                "changes of problems in ClickHouse",
                _numbered(expected),
                (((case, status.number), change_of(status)) for case, status in stored),
            ),
            compare(
                "problems' states on the topic",
                {case: (len(changes), changes[-1]) for case, changes in expected.items()},
                ((case, (status.number, change_of(status))) for case, status in published),
            ),
        ]

    def check_alerts(self, published, stored):
        """Both are detections of no execution. One that is published again keeps its id, and may have a later time."""
        published, stored = ([d for d in found if d.severity != "info"] for found in (published, stored))
        revisions, ids = defaultdict(list), defaultdict(list)
        for found in sorted(published, key=lambda found: (found.updated_at, found.revision)):
            if found.id not in revisions:
                ids[case_in(found.signature)].append(found.id)
            revisions[found.id].append(phase_of(found))
        keys = {name: key for key, name in _numbered(ids).items()}
        phases = [(keys[name], [phase for phase, _ in groupby(each)]) for name, each in revisions.items()]
        expected = _numbered(self.alerts)
        repeats = len(published) - sum(len(each) for _, each in phases)
        return [
            compare("budgets' alerts and signals on the topic", expected, phases)._replace(
                remark=f"{repeats:,} renewals and repeats under their ids"
            ),
            compare(
                "budgets' alerts and signals in ClickHouse",
                {key: each[-1] for key, each in expected.items()},
                ((keys.get(found.id, found.id), phase_of(found)) for found in stored),
            ),
        ]

    def check_blocks(self, refuses):
        return [compare("budgets as a guard sees them", self.blocks, ((tag, refuses(tag)) for tag in self.blocks))]


def _numbered(lists):
    return {(key, number): item for key, items in lists.items() for number, item in enumerate(items, 1)}
