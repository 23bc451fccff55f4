from tests.support.agent_logs import read
from wastewatch.pricing.pricer import Pricer
from wastewatch.services.judging import by_execution, judge
from wastewatch.services.scratch_database import load, scratch_database
from wastewatch.settings import Settings
from wastewatch.sinks.clickhouse.ingest.writer import Writer
from wastewatch.streams.engine.engine import Engine


def test_loading_stores_what_the_sinks_writer_does(call_log):
    settings, events = Settings(), read(call_log)

    def write(database):
        writer = Writer(database, Pricer(settings))
        writer.write_events(events)
        writer.write_detections(d for _, found in judge(by_execution(events), Engine(settings)) for d in found)

    def stored(fill):
        with scratch_database(settings) as database:
            fill(database)
            tables = "SELECT name FROM system.tables WHERE database = currentDatabase() AND total_rows ORDER BY name"
            calls = "SELECT * EXCEPT version FROM stored_events ORDER BY project, execution_id, id"
            return database.query(tables), database.query(calls)

    tables, calls = stored(write)
    assert stored(lambda database: load(database, events, settings)) == (tables, calls)
    assert len(calls) == len(events) and {"name": "stored_waste"} in tables
