from datetime import UTC, datetime, timedelta, timezone
from decimal import Decimal

import msgspec
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.storage import database  # noqa: F401
from tests.support.stored import CALL_USD, call, detection, writer_for
from wastewatch.analysis.totals import read_detections, read_executions
from wastewatch.pricing.pricer import Pricer
from wastewatch.pricing.settings import PricingSettings
from wastewatch.schemas.codec import checked
from wastewatch.schemas.detection import Claim
from wastewatch.schemas.event import MAX_TIMESTAMP, Prompt, ToolCall, Usage
from wastewatch.sinks.clickhouse.ingest.rows import event_version

# ruff: noqa: F811


def test_a_call_keeps_its_usage_and_prices_but_no_text(database):
    usage = Usage(input_tokens=1000, output_tokens=100, cache_read_tokens=400, reasoning_tokens=7)
    text = {"prompt": Prompt(text="SECRET"), "system_text": "SECRET"}
    tools = [ToolCall(name="bash", arguments="SECRET")]
    writer_for(database).write_events([call(usage=usage, tool_calls=tools, reported_cost_usd=0.1, **text)])

    (row,) = database.query("SELECT * FROM calls")
    assert {name: row[name] for name in Usage.__struct_fields__} == msgspec.structs.asdict(usage)
    assert (row["cost_usd"], row["input_cost_usd"]) == (Decimal("0.003"), Decimal("0.002"))
    assert (row["input_rate"], row["cache_read_rate"]) == (Decimal("0.0000025"), Decimal("0.00000125"))
    assert (row["lighter_model"], row["lighter_cost_usd"]) == ("gpt-6-luna", Decimal("0.000114"))
    assert (row["reported_cost_usd"], row["tool_names"]) == (Decimal("0.1"), ["bash"])
    assert "SECRET" not in str(database.query("SELECT * FROM stored_events"))


def test_the_first_copy_counts_until_a_higher_version_replaces_it(database):
    writer = writer_for(database)
    later = call(timestamp=1e9, usage=Usage(input_tokens=5, output_tokens=5))
    writer.write_events([later], [event_version(2000, 0)])
    writer.write_events([call(), later], [event_version(1000, 7), event_version(1000, 8)])
    writer.write_events([later, call(kind="end")])
    assert [(row["calls"], row["cost_usd"]) for row in read_executions(database)] == [(1, CALL_USD)]

    database.command(
        "INSERT INTO stored_events SELECT * REPLACE (version + 1 AS version, 9 AS cost_usd) FROM stored_events FINAL"
    )
    writer.write_events([call()], [event_version(1000, 7)])
    database.command("OPTIMIZE TABLE stored_events FINAL")
    assert database.query("SELECT cost_usd FROM calls") == [{"cost_usd": 9}]


def test_totals_count_failed_and_unpriced_calls_and_list_executions_with_only_marks(database):
    writer = writer_for(database)
    events = [call("1"), call("2", status=429, usage=None), call("3", usage=None), call("4", model="home-made")]
    assert writer.write_events([*events, call("5", execution_id="marks", kind="checkpoint")]) == 2
    writer.write_detections([detection(usd="0.001"), detection(signature="loops", usd="0.002"), detection(None)])

    marks, run = read_executions(database)
    assert set(marks.values()) == {"default", "marks", 0}
    assert run == {
        "project": "default",
        "execution_id": "run",
        "calls": 4,
        "unpriced_calls": 2,
        "input_tokens": 2000,
        "cache_read_tokens": 0,
        "cache_write_tokens": 0,
        "output_tokens": 200,
        "cost_usd": CALL_USD,
        "wasted_usd": Decimal("0.003"),
    }
    assert database.query("SELECT id FROM calls WHERE input_tokens IS NULL AND NOT failed") == [{"id": "3"}]


def test_the_highest_revision_and_its_claims_count_in_any_order(database):
    writer_for(database).write_events([call(id, usage=Usage(input_tokens=2_000_000, output_tokens=0)) for id in "12"])
    newer = detection(revision=9, severity="critical", usd="6", claims=[Claim("1", Decimal(4))])
    older = detection(revision=3, claims=[Claim("1", Decimal(1)), Claim("2", Decimal(2))])
    signal = detection(None, "spend_spike", "0", tags={"team": "a"})
    for message in (newer, older, signal, older):
        writer_for(database).write_detections([message])

    assert [found.as_result() for found in read_detections(database)] == [signal.as_result(), newer.as_result()]
    claims = database.query("SELECT event_id, usd FROM claims ORDER BY event_id")
    assert claims == [{"event_id": "1", "usd": 4}, {"event_id": "2", "usd": 2}]


def test_keys_select_executions_however_many_and_however_named(database):
    names = ["a'b\\", "%s {keys:String}", "tab\tline\n\x00", *(f"{n:03}" + "é" * 500 for n in range(120))]
    writer_for(database).write_events([call(execution_id=name) for name in [*names, "other"]])
    writer_for(database).write_detections([detection(names[0]), detection(names[0], project="another")])

    keys = [("default", name) for name in names]
    assert [row["execution_id"] for row in read_executions(database, keys)] == sorted(names)
    assert [found.project for found in read_detections(database, keys)] == ["default"]
    assert read_executions(database, []) == []


counts = st.sampled_from([0, 1, 999, 2**32, 10**13])
amounts = st.floats(0, 1e10)
names = st.text(max_size=20)
events = st.builds(
    call,
    execution_id=st.text(min_size=1, max_size=20),
    timestamp=st.floats(0, MAX_TIMESTAMP),
    kind=st.sampled_from(["chat", "embedding", "speech", "transcription"]),
    model=st.sampled_from(["o1-pro", "claude-opus-4-1", "whisper-1"]) | names,
    provider=st.just("") | names,
    tags=st.dictionaries(names, names, max_size=3),
    status=st.integers(0, 999) | st.just(200),
    duration_seconds=st.none() | amounts,
    reported_cost_usd=st.none() | amounts,
    tool_calls=st.lists(st.builds(ToolCall, name=names), max_size=2),
    usage=st.none()
    | st.builds(
        Usage,
        **dict.fromkeys(Usage.__struct_fields__, counts) | {"audio_seconds": amounts, "cache_unknown": st.booleans()},
    ),
)


def test_any_valid_event_is_stored_as_it_came(database):
    writer, pricer, batches = writer_for(database), Pricer(PricingSettings()), iter(range(10**6))

    @settings(max_examples=12)
    @given(st.lists(events, min_size=15, max_size=25))
    def check(batch):
        project = str(next(batches))
        batch = [checked(msgspec.structs.replace(e, id=f"{n:02}", project=project)) for n, e in enumerate(batch)]
        writer.write_events(batch)
        rows = database.query("SELECT * FROM calls WHERE project = {p:String} ORDER BY id", {"p": project})
        for event, row in zip(batch, rows, strict=True):
            price = pricer.price(event)
            assert (row["execution_id"], row["tags"], row["model"]) == (event.execution_id, event.tags, event.model)
            assert row["timestamp"] == datetime.fromtimestamp(event.timestamp, UTC)
            assert row["cost_usd"] == (price and price.total)

    check()


def test_a_detection_with_values_beyond_the_columns_is_still_stored(database):
    ancient = datetime(1, 1, 1, tzinfo=timezone(timedelta(hours=5)))
    distant = datetime(9999, 12, 31)  # noqa: DTZ001
    odd = [
        detection("a", usd="NaN", revision=-1, opened_at=ancient, updated_at=distant),
        detection("b", usd="1e400", revision=2**70, claims=[Claim("", Decimal("-Infinity"))]),
        detection("c", usd="1e-400", confidence=1e308),
    ]
    writer_for(database).write_detections(odd)
    stored = database.query("SELECT wasted_usd FROM stored_detections ORDER BY execution_id")
    assert [row["wasted_usd"] for row in stored] == [0, 10**20, 0]
    writer_for(database).write_events([call(execution_id=name) for name in "abc"])
    assert [found.wasted_usd for found in read_detections(database)] == [0, 0, 0]
    writer_for(database).write_detections([detection("c", "loops", "1e400"), detection("c", "zombie", "1e400")])
    assert sum(found.wasted_usd for found in read_detections(database)) == CALL_USD
