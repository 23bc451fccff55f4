import json
from decimal import Decimal

import msgspec
import pytest

import wastewatch
from tests.sources.wire_samples import call, user
from tests.support.agent_logs import read
from tests.support.call_log import read_line
from wastewatch.pricing.pricer import Pricer
from wastewatch.schemas.codec import Origin, decode_event, encode_event
from wastewatch.schemas.errors import InvalidEventError
from wastewatch.schemas.event import Event, Usage
from wastewatch.settings import load_settings
from wastewatch.sources.settings import CaptureSettings

HEAD = {"execution_id": "run", "timestamp": 1_793_613_600}
MODEL = {"model": "claude-sonnet-4-6"}
TOTALS = {"input_tokens": 100, "output_tokens": 100}
ANTHROPICS = TOTALS | {"cache_creation_input_tokens": 100_000, "cache_read_input_tokens": 50_000}
CACHE_LEFT_OUT = TOTALS | {"cache_write_tokens": 100_000, "cache_read_tokens": 50_000}
BILLED = Decimal("0.3918")


def on_kafka(fields):
    return decode_event(json.dumps(HEAD | fields).encode(), Origin("calls", 0, 0, 0))


def on_kafka_without_a_time(fields):
    return on_kafka(fields | {"timestamp": None})


def line(fields):
    return read_line(json.dumps(HEAD | fields).encode(), CaptureSettings())


def in_a_call_log(fields):
    return line({"event": fields})


def in_avro(fields):
    return decode_event(encode_event(msgspec.convert(HEAD | fields, Event)), Origin("calls", 0, 0, 0))


def cost(event):
    return Pricer(load_settings()).price(event).total


WAYS = [on_kafka, on_kafka_without_a_time, in_a_call_log]


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize(
    ("fields", "reason"),
    [
        ({"usage": ANTHROPICS}, "`cache_creation_input_tokens`, `cache_read_input_tokens`.* as cache_write_tokens"),
        ({"usage": {"prompt_tokens": 9, "completion_tokens": 1}}, "prompt_tokens as input_tokens"),
        ({"usage": TOTALS | {"cache_reads": 0}}, "`cache_reads`. Its fields are input_tokens, "),
        ({"usage": TOTALS, "passes": [{"usage": ANTHROPICS}]}, r"`passes\[0\].usage` has no field `cache_creation"),
        ({"usage": TOTALS, "passes": [{"usage": TOTALS, "cache_read_tokens": 5}]}, "not `cache_read_tokens`"),
        (TOTALS, "only from `usage`, not from `input_tokens`, `output_tokens`"),
        ({"usage": TOTALS, "cache_read_input_tokens": 50}, "not from `cache_read_input_tokens`"),
        ({"response": {"usage": TOTALS}}, "not from `response`"),
        ({"usage_metadata": TOTALS}, "not from `usage_metadata`"),
    ],
)
def test_a_count_that_would_be_passed_over_is_refused_by_name(way, fields, reason):
    with pytest.raises(InvalidEventError, match=reason):
        way(MODEL | fields)


@pytest.mark.parametrize("way", WAYS)
def test_what_loses_no_count_is_taken(way):
    fields = {"usage": TOTALS | {"cache_creation": None}, "input_tokens": 100, "response": {}, "characters": ["Hamlet"]}
    assert way(fields).usage == Usage(100, 100)


@pytest.mark.parametrize("words", [1, 5000], ids=["short", "with a history"])
def test_counts_at_the_wrong_level_of_a_line_are_refused(words):
    request = MODEL | {"messages": [user("word " * words)]}
    wire = call("https://api.anthropic.com/v1/messages", request, {"content": []})
    for fields, reason in [
        ({"event": MODEL, "usage": TOTALS}, "`usage` is not read beside `event`"),
        ({"event": MODEL} | TOTALS, "only from `event.usage`, not from `input_tokens`"),
        (MODEL | {"usage": TOTALS}, "go inside `event`"),
        (wire | {"usage": TOTALS}, "put it in `response`"),
    ]:
        with pytest.raises(InvalidEventError, match=reason):
            line(fields)
    assert cost(line(wire | {"usage": ANTHROPICS, "response": {"content": [], "usage": ANTHROPICS}})) == BILLED


@pytest.mark.parametrize("way", [on_kafka, in_a_call_log, in_avro])
def test_parts_that_exceed_their_total_are_added_to_it_once(way):
    event = way(MODEL | {"usage": CACHE_LEFT_OUT})
    assert cost(event) == BILLED
    assert in_avro(msgspec.to_builtins(event)) == event
    assert way({"usage": TOTALS | {"reasoning_tokens": 900}}).usage.output_tokens == 1000
    assert way({"usage": TOTALS | {"cache_write_1h_tokens": 900}}).usage == Usage(1000, 100, 0, 900, 900)
    assert way({"usage": TOTALS, "passes": [{"usage": CACHE_LEFT_OUT}]}).usage == Usage(150_200, 200, 50_000, 100_000)


def test_parts_that_fit_change_nothing():
    usage = TOTALS | {"cache_read_tokens": 100, "reasoning_tokens": 100}
    assert on_kafka({"usage": usage, "passes": [{"usage": usage}]}).usage == Usage(**usage)


def test_record_refuses_a_providers_names_and_adds_a_cache_that_was_left_out(tmp_path):
    with wastewatch.Watch(file=tmp_path / "out.jsonl") as watch:
        with pytest.raises(TypeError, match=r"cache_\w+_input_tokens"):
            watch.record(**MODEL, **ANTHROPICS)
        watch.record(**MODEL, **CACHE_LEFT_OUT)
    (event,) = read(tmp_path / "out.jsonl")
    assert (event.usage.input_tokens, cost(msgspec.structs.replace(event, **HEAD))) == (150_100, BILLED)


@pytest.mark.parametrize("way", WAYS)
def test_a_total_passes_only_if_it_is_the_input_and_the_output(way):
    assert way(MODEL | {"usage": TOTALS | {"total_tokens": 200}}).usage == Usage(**TOTALS)
    with pytest.raises(InvalidEventError, match="`total_tokens`"):
        way(MODEL | {"usage": TOTALS | {"total_tokens": 900}})
