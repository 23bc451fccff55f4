"""A project to fill with exports and calls. Tests of one module share a database, and each has a project in it."""

import io
import uuid
from datetime import UTC, date, datetime, timedelta
from urllib.parse import urlsplit

import pytest
from msgspec.structs import replace

from tests.support.storage import SERVER
from wastewatch.analysis.refresh.rounds import fresh_sums
from wastewatch.analysis.replay.what_if import what_if
from wastewatch.analysis.report.report import build_report
from wastewatch.pricing.pricer import Pricer
from wastewatch.pricing.replay.changes import parse_changes
from wastewatch.schemas.event import Event, Usage
from wastewatch.services.importer import import_export
from wastewatch.services.scratch_database import load
from wastewatch.settings import Settings
from wastewatch.sinks.clickhouse.database import open_database
from wastewatch.sinks.clickhouse.ingest.writer import Writer
from wastewatch.sinks.clickhouse.period import Period

M = 1_000_000
ANTHROPIC = "date,model,input_tokens,output_tokens,cache_read_input_tokens,cache_creation_input_tokens"
HAIKU, OPUS = "claude-haiku-4-5", "claude-opus-5"


def day(number):
    return date(2026, 11, 2) + timedelta(days=number)


def noon(number):
    return datetime(2026, 11, 2, 12, tzinfo=UTC) + timedelta(days=number)


def table(header, *rows):
    return "\n".join([header, *(",".join(map(str, row)) for row in rows)]) + "\n"


def claude(*rows):
    """Each row is a day's number, a model, and up to four counts: fresh input, output, cache reads and writes."""
    return table(ANTHROPIC, *((day(number), model, *[*counts, 0, 0, 0][:4]) for number, model, *counts in rows))


class Account:
    def __init__(self, database, project=""):
        self.database = database
        self.project = project or uuid.uuid4().hex
        self.settings = Settings()

    def load(self, text):
        return import_export(self.database, self.settings, io.BytesIO(text.encode()), "usage.csv", self.project)

    def call(self, number, model, input_tokens, output_tokens=0, cached=0, **fields):
        usage = Usage(input_tokens=input_tokens, output_tokens=output_tokens, cache_read_tokens=cached)
        fields = {"execution_id": "run", "provider": "anthropic", "id": uuid.uuid4().hex, "usage": usage} | fields
        return Event(project=self.project, timestamp=noon(number).timestamp(), model=model, **fields)

    def store(self, *events):
        """Those that name no project go to its own."""
        events = [replace(event, project=self.project) if event.project == "default" else event for event in events]
        Writer(self.database, Pricer(self.settings)).write_events(events)

    def judge(self, *events):
        """Stores them in its project with what the rules find."""
        load(self.database, [replace(event, project=self.project) for event in events], self.settings)

    def total(self, column="input_tokens"):
        query = "SELECT sum({column:Identifier}) AS total FROM usage WHERE project = {project:String}"
        return self.database.query(query, {"column": column, "project": self.project})[0]["total"]

    def sums(self, since=None, until=None, tag=None):
        return fresh_sums(self.database, self.settings, [self.project], Period(since, until), tag)

    def what_if(self, since=None, until=None, tag=None, **changes):
        changes = parse_changes((name, str(value)) for name, value in changes.items())
        return what_if(self.database, self.settings, [self.project], Period(since, until), tag, changes)

    def report(self, since=None, until=None, tag=None):
        return build_report(self.sums(since, until, tag), self.settings)


def report_of(database, settings, project, since=None, until=None):
    return build_report(fresh_sums(database, settings, [project], Period(since, until)), settings)


@pytest.fixture(scope="module")
def shared_storage(tmp_path_factory):
    """The settings that reach the module's database, and that database."""
    name = f"test_{uuid.uuid4().hex[:12]}"
    where = {"data_dir": str(tmp_path_factory.mktemp("spend"))}
    if SERVER:
        where["clickhouse_url"] = urlsplit(SERVER)._replace(path=name).geturl()
    with open_database(Settings(**where)) as database:
        yield where, database
        if SERVER:
            database.command("DROP DATABASE {name:Identifier}", {"name": name})


@pytest.fixture
def account(shared_storage, isolated, monkeypatch):
    where, database = shared_storage
    for key, value in where.items():
        monkeypatch.setenv(f"WASTEWATCH_{key.upper()}", value)
    return Account(database)
