import json
from importlib import resources

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

from wastewatch.schemas.codec import Origin, decode_event, encode_event
from wastewatch.schemas.detection import Detection
from wastewatch.schemas.errors import InvalidEventError
from wastewatch.schemas.event import Event, Prompt, ToolCall, ToolResult, Usage
from wastewatch.schemas.hashes import digest

ORIGIN = Origin("wastewatch.calls", 3, 41, 1_790_000_000_500)
EVENT = Event(
    execution_id="ticket-42",
    id="chatcmpl-1",
    timestamp=1_790_000_000.25,
    tags={"team": "cx"},
    usage=Usage(input_tokens=10, output_tokens=0),
    prompt=Prompt(text="Grüße", hash="ab", length=5),
    tool_calls=[ToolCall(name="read", arguments='{"path": "a"}', value_lengths={"path": 3})],
    tool_results=[ToolResult(hash="cd")],
)


def decode_json(**fields):
    return decode_event(json.dumps(fields).encode(), ORIGIN)


def avro_records(node):
    if isinstance(node, dict):
        if node.get("type") == "record":
            yield node
        node = list(node.values())
    if isinstance(node, list):
        for child in node:
            yield from avro_records(child)


@pytest.mark.parametrize(("name", "record"), [("event", Event), ("detection", Detection)])
def test_the_avro_schema_documents_every_field_of_the_typed_records(name, record):
    schema = json.loads(resources.files("wastewatch.schemas").joinpath(f"{name}.avsc").read_text())
    typed = msgspec.json.schema(record)["$defs"]
    documented = {found["name"]: found["fields"] for found in avro_records(schema)}
    assert {key: [field["name"] for field in fields] for key, fields in documented.items()} == {
        key: list(definition["properties"]) for key, definition in typed.items()
    }
    assert all(field["doc"] for fields in documented.values() for field in fields)


@pytest.mark.parametrize("event", [EVENT, Event(execution_id="e", id="1", timestamp=1.0, usage=Usage())])
def test_avro_and_json_carry_the_same_event(event):
    assert decode_event(encode_event(event), ORIGIN) == event
    assert decode_event(msgspec.json.encode(event), ORIGIN) == event


def test_plain_usage_takes_its_id_and_time_from_kafka():
    event = decode_json(execution_id="e", model="gpt-4o", usage={"input_tokens": 5}, tags=None, added_later=1)
    assert (event.id, event.timestamp) == ("wastewatch.calls-3-41-1790000000500", 1_790_000_000.5)
    assert event.usage.output_tokens is None


@pytest.mark.parametrize("time", [1_793_613_600, 1_793_613_600.0, "2026-11-02T10:00:00Z"])
@pytest.mark.parametrize("unset", [{}, {"answered": None, "tool_results": None}, {"model": None, "tags": {"a": None}}])
def test_json_gives_one_event_however_its_time_and_its_unset_fields_are_written(time, unset):
    event = decode_json(execution_id="e", id="x" * 200, timestamp=time, **unset)
    assert event == Event(execution_id="e", id=digest("x" * 200, 32), timestamp=1_793_613_600)


def test_a_time_of_zero_is_not_the_time_of_the_record():
    assert decode_json(execution_id="e", timestamp=0).timestamp < 1


@pytest.mark.parametrize("text", ["2026-11-02T10:00:00Z", "2026-11-02 10:00:00", "2026-11-02t12:00:00+02:00"])
def test_json_may_spell_the_time_out(text):
    assert decode_json(execution_id="e", timestamp=text).timestamp == 1_793_613_600


@pytest.mark.parametrize(
    ("value", "reason"),
    [
        (None, "empty"),
        (b"hello", "neither Avro"),
        (b"{", "broken JSON"),
        (b'{"a":' * 100_000, "broken JSON"),
        (b"{}", "execution_id"),
        (b'{"execution_id": "e", "usage": {"input_tokens": -1}}', "usage.input_tokens"),
        (b'{"execution_id": "e", "timestamp": 1793613600000}', "milliseconds"),
        (b'{"execution_id": "e", "project": "a/b"}', "project"),
        (b"\xc3\x01" + bytes(20), "newer wastewatch"),
        (encode_event(EVENT)[:30], "broken Avro"),
        (b" " * 1_000_001, "the limit is 1,000,000"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_message_is_refused_with_its_reason(value, reason):
    with pytest.raises(InvalidEventError, match=reason):
        decode_event(value, ORIGIN)


@given(st.integers(10, len(encode_event(EVENT))), st.binary(min_size=1, max_size=8))
def test_damaged_avro_is_refused_or_gives_an_event_that_can_be_sent_on(place, junk):
    value = encode_event(EVENT)
    try:
        event = decode_event(value[:place] + junk + value[place + 1 :], ORIGIN)
    except InvalidEventError:
        return
    assert decode_event(encode_event(event), ORIGIN) == event
