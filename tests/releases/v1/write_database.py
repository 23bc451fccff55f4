"""Wrote `database.json`, run by the first release: its tables, their rows, and what its views and report said."""

import io
import json
import sys
import tempfile
from pathlib import Path

import msgspec

from wastewatch.importing import import_export
from wastewatch.schemas.codec import json_encoder
from wastewatch.schemas.event import Event, Input, Usage
from wastewatch.settings import Settings
from wastewatch.sinks.database import open_database
from wastewatch.sinks.spend.report import build_report
from wastewatch.sinks.writer import Writer
from wastewatch.streams.engine import Engine
from wastewatch.streams.state import State

NOON = 1_793_620_800
VIEWS = ("events", "calls", "detections", "claims", "executions", "imported_usage", "usage", "daily_usage")
EXPORTS = (
    "date,model,input_tokens,output_tokens,cache_read_input_tokens,cache_creation_input_tokens\n"
    "2026-11-01,claude-haiku-4-5,1000000,2000,50000,0\n2026-11-02,claude-opus-5,3000000,9000,0,7000\n",
    "generation_id,created_at,model_permaslug,tokens_prompt,tokens_completion,cost_total,api_key_name\n"
    "gen-1,2026-11-03 10:00:00,anthropic/claude-4.6-opus-20260205,9000,100,0.05,ci\n"
    "gen-2,2026-11-03 11:00:00,acme/unknown-9,500,10,,ci\n",
)


def call(execution, number, **fields):
    usual = {"provider": "openai", "model": "gpt-4o", "usage": Usage(input_tokens=4000, output_tokens=100)}
    return Event(project="shop", execution_id=execution, id=str(number), timestamp=NOON + number, **usual | fields)


def executions():
    yield [call("loop", n, request_hash="same", tags={"team": "cx"}) for n in range(8)]
    yield [call("mixed", 0, model="acme-9"), call("mixed", 1, status=429, usage=None), call("mixed", 2, kind="end")]
    embedding = {"kind": "embedding", "model": "text-embedding-3-large", "inputs": [Input(hash="a", length=9)]}
    yield [call("index", n, usage=Usage(input_tokens=900_000, output_tokens=0), **embedding) for n in range(7)]


def rows(database, name):
    return [json.loads(line) for line in database.raw(f"SELECT * FROM {name} FORMAT JSONStringsEachRow").splitlines()]


def main():
    with tempfile.TemporaryDirectory() as folder, open_database(settings := Settings(data_dir=folder)) as database:
        engine = Engine(settings)
        writer = Writer(database, engine.pricer)
        database.command("SYSTEM STOP MERGES")
        for events in executions():
            state = State()
            writer.write_events(events)
            writer.write_detections([found for event in events for found in engine.apply(state, event)])
            writer.write_detections(engine.flush(state))
        # A second copy of a call, which carries another day.
        writer.write_events([msgspec.structs.replace(call("loop", 3), timestamp=NOON + 86_400)])
        for text in EXPORTS:
            import_export(database, settings, io.BytesIO(text.encode()), "usage.csv", "shop")
        database.command(
            "INSERT INTO stored_signal_states SELECT 'shop', 'premium_concentration', 1, t, 1, 'warning', "
            f"toDateTime({NOON}) AS t"
        )
        tables = database.query("SELECT * FROM system.tables WHERE database = 'wastewatch' AND engine != 'View'")
        frozen = {
            "tables": {each["name"]: each["create_table_query"].replace("wastewatch.", "") for each in tables},
            "rows": {t["name"]: database.raw(f"SELECT * FROM {t['name']} FORMAT TSV").decode() for t in tables},
            "views": {name: rows(database, name) for name in VIEWS},
            "report": json.loads(json_encoder.encode(build_report(database, settings, "shop"))),
        }
    Path(sys.argv[1]).write_text(json.dumps(frozen) + "\n")


if __name__ == "__main__":
    main()
