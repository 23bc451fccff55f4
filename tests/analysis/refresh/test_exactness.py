"""Whatever changes the facts, and wherever a refresh is cut short, the sums equal a recount."""

import random
from contextlib import suppress

import msgspec
import pytest
from msgspec.structs import replace

from tests.support import recount
from tests.support.company import cron, outage, plain_call, questions, steady, stuck
from tests.support.conversations import DAY, START, Conversation, clock, events_of
from tests.support.spend import HAIKU, Account, M, claude, day
from tests.support.storage import database  # noqa: F401
from wastewatch.analysis.refresh.rounds import fresh_sums, refresh
from wastewatch.analysis.report.report import build_report
from wastewatch.analysis.signals.kinds import KINDS
from wastewatch.analysis.tag import Tag
from wastewatch.pricing.pricer import Pricer
from wastewatch.schemas.codec import json_encoder
from wastewatch.services.judging import by_execution, judge
from wastewatch.settings import Settings
from wastewatch.sinks.clickhouse.connection.clients import DatabaseError
from wastewatch.sinks.clickhouse.deletion import delete_before, delete_project
from wastewatch.sinks.clickhouse.imports.history import list_imports, undo_import
from wastewatch.sinks.clickhouse.ingest.writer import Writer
from wastewatch.sinks.clickhouse.period import Period
from wastewatch.sinks.clickhouse.reprice import reprice
from wastewatch.streams.engine.engine import Engine

DAYS = 5
TAGS = [Tag("team", "cx"), Tag("team", ""), Tag("service", "fixer"), Tag("step", "odd")]


class History:
    """One project, and the things that can happen to it."""

    def __init__(self, account, rng):
        self.account, self.database, self.rng = account, account.database, rng
        self.sent, self.late, self.number = [], [], 0

    def arrive(self):
        """Some of it is held back."""
        events = [replace(event, project=self.account.project) for event in self._traffic()]
        for batch in events[::2], events[1::2], self._found_in(events):
            (self.late.append if self.rng.random() < 0.25 else self._write)(batch)
        self.sent.append(events)

    def arrive_late(self):
        while self.late:
            self._write(self.late.pop())

    def resend(self):
        if self.sent:
            events = self.rng.choice(self.sent)
            self._write(events)
            self._write(self._found_in(events))

    def resend_under_another_date(self):
        if self.sent:
            self._write([replace(event, timestamp=event.timestamp + DAY) for event in self.rng.choice(self.sent)[:3]])

    def import_(self):
        days = self.rng.sample(range(DAYS), 2)
        self.account.load(claude(*((number, self.rng.choice([HAIKU, "claude-sonnet-4-6"]), M) for number in days)))

    def undo(self):
        for each in list_imports(self.database, self.account.project)[:1]:
            undo_import(self.database, self.account.project, each.import_id)

    def reprice(self):
        prices = [
            {"model": model, "input_mtok": self.rng.randint(1, 9), "output_mtok": 9} for model in ("gpt-4o", "acme")
        ]
        self.account.settings = Settings(prices=prices)
        reprice(self.database, Pricer(self.account.settings), self.account.project, Period(day(self.rng.randint(0, 2))))

    def expire(self):
        delete_before(self.database, day(1))

    def delete(self):
        delete_project(self.database, self.account.project)

    def _found_in(self, events):
        return [each for _, found in judge(by_execution(events), Engine(self.account.settings)) for each in found]

    def _write(self, batch):
        writer = Writer(self.database, Pricer(self.account.settings))
        (writer.write_detections if batch and hasattr(batch[0], "signature") else writer.write_events)(batch)

    def _traffic(self):
        rng, self.number = self.rng, self.number + 1
        name, midnight = f"run-{self.number}", START + rng.randrange(DAYS - 1) * DAY + DAY / 2
        at = midnight - rng.choice([20, 7200, 40_000])
        talk = Conversation(f"talk-{name}", at, service="chat").turns(
            4, hit=False, gap=rng.choice([20, 600]), system=clock
        )
        parts = [
            stuck(name, at),
            events_of(talk),
            cron(3, every=rng.choice([60, DAY]), start=at, service=f"job-{self.number % 2}", id=name),
            [plain_call("always-on", at + n, "fixer", model=rng.choice(["gpt-4o", "acme"])) for n in range(3)],
            rng.choice([events_of(*questions(6, start=at)), outage(9, at - 3), steady(2, start=at, a_day=11, id=name)]),
        ]
        events = []
        for part in parts:
            team, has_steps = rng.choice([{}, {"team": "cx"}, {"team": "data"}]), rng.random() < 0.3
            steps = [{"step": "odd"} if has_steps and n % 2 else {} for n in range(len(part))]
            events += [replace(e, tags=e.tags | team | step) for e, step in zip(part, steps, strict=True)]
        return sorted(events, key=lambda event: event.timestamp)


def cut_short(history, monkeypatch):
    """A refresh whose process dies just after one of its writes."""
    connection, left = history.database.connection, [history.rng.randint(1, 12)]

    def call(method, *arguments, real=connection.call):
        if left[0] <= 0 and "_lock" not in arguments[0]:
            raise DatabaseError("killed")
        answer = real(method, *arguments)
        left[0] -= method != "query"
        return answer

    with monkeypatch.context() as patch, suppress(DatabaseError):
        patch.setattr(connection, "call", call)
        refresh(history.database, history.account.settings)


def whole_report(sums, settings):
    text = json_encoder.encode(build_report(sums, settings))
    return msgspec.json.Decoder(float_hook=lambda number: round(float(number), 7)).decode(text)


@pytest.mark.parametrize("seed", [1, *(pytest.param(seed, marks=pytest.mark.slow) for seed in (2, 3))])
def test_the_sums_equal_a_recount_from_the_facts(database, monkeypatch, seed):  # noqa: F811
    rng, account = random.Random(seed), Account(database)
    history = History(account, rng)
    changes = [history.arrive_late, history.resend, history.resend_under_another_date, history.import_, history.import_]
    changes = [*rng.sample([*changes, history.reprice, history.arrive], 7), history.undo, history.expire]
    changes.insert(rng.randrange(2, 5), history.delete)
    history.arrive()
    for number, change in enumerate(changes):
        if number % 3 == 0 or changes[number - 1] == history.delete:
            history.arrive()
            cut_short(history, monkeypatch)
            account.sums()
        change()
        period = rng.choice([Period(), Period(day(1), day(2)), Period(day(2))])
        sums = account.sums(*period, tag=rng.choice([None, *TAGS]))
        wanted = recount.recounted(database, account.project, period, sums.tag)
        assert recount.summed(sums, account.settings) == wanted, change.__name__

    sums = account.sums()
    report = whole_report(sums, account.settings)
    assert report["wasted_usd"] and report["avoidable_usd"] > report["wasted_usd"]
    assert recount.summed(sums, account.settings) == recount.recounted(database, account.project, Period())
    for name in KINDS:
        recount.assert_finds_as_its_view(sums, account.settings, name)
    # Other settings have slices of their own, so these are all built at once, and from nothing.
    others = Settings(signals={"cost_regression": {"min_executions": 11}})
    anew = fresh_sums(database, others, [account.project])
    assert anew.freshness.as_of > sums.freshness.as_of
    assert whole_report(anew, account.settings) == report
