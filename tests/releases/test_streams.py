"""Events, detections and worker state of each release open whole, and work goes on from them."""

import asyncio
import json
from base64 import b64decode
from collections import defaultdict
from functools import cache
from types import SimpleNamespace
from typing import get_args

import msgspec
import pytest
import zstandard
from msgspec.structs import replace

from tests.releases.frozen_streams import HERE, RECORD_TIME_MS, RELEASES, event_in, lines, rule_settings, sample, values
from tests.streams.stories import call_at
from tests.support.engine import apply_event
from tests.support.topics import read_topic
from wastewatch.runtime.kafka.offsets import Position
from wastewatch.schemas.codec import Origin, decode_detection, encode_detection
from wastewatch.schemas.event import Kind, Usage
from wastewatch.streams.engine.engine import Engine
from wastewatch.streams.engine.registry import RULES
from wastewatch.streams.engine.rule import Memory
from wastewatch.streams.engine.settings import EngineSettings
from wastewatch.streams.engine.state import State, restore, save
from wastewatch.streams.worker.faust_app import build_app, state_table
from wastewatch.streams.worker.processor import Processor
from wastewatch.streams.worker.producer import WorkerProducer
from wastewatch.streams.worker.store import Store

# The frozen state holds what the lighter model of that time would have saved.
LIGHTER = {"gpt-4o": "gpt-4o-mini"}
ENGINES = {name: Engine(EngineSettings(rules=rule_settings(name), quality_tier=LIGHTER)) for name in RELEASES}
MEMORIES = [
    (release, rule)
    for release in RELEASES
    for rule in rule_settings(release)["enabled"]
    if RULES[rule].Remembers is not Memory
]
each_release = pytest.mark.parametrize("release", RELEASES)


def holds(new, old):
    """Whether all of the old value is in the new one, which may have further fields."""
    if isinstance(old, dict):
        return all(key in new and holds(new[key], value) for key, value in old.items())
    if isinstance(old, list):
        return len(new) >= len(old) and all(map(holds, new, old))
    return new == old


def content(stored):
    return msgspec.msgpack.decode(zstandard.decompress(stored[1:]))


def traffic(release, *parts):
    return [value for part in parts for value in values(release, f"traffic-{part}")]


def frozen_states(release):
    return {state.execution_id: state for state in map(restore, values(release, "states"))}


def published(release, states, *parts):
    events = map(event_in, traffic(release, *parts))
    found = [each for event in events for each in apply_event(ENGINES[release], states[event.execution_id], event)]
    return list(map(in_dollars, found))


def in_dollars(found):
    """What was waiting to be published in frozen state has no shares, and `repair_loop` kept no times of calls."""
    if found.rule == "repair_loop":
        found = replace(found, burns=[replace(burn, timestamp=found.opened_at) for burn in found.burns])
    claims = [replace(claim, shares=()) for claim in found.claims if claim.usd]
    return replace(found, claims=claims, burns=[replace(burn, share=None, has_fix=False) for burn in found.burns])


@cache
def uninterrupted(release):
    """What is published after the point at which the samples were frozen."""
    states = defaultdict(State)
    published(release, states, "before")
    if release == "v1":
        # It did not list the calls of a burn, so its state has none waiting to be published.
        # Nor did it name problems, so a warning stays the problem that on-call was told of: its signature.
        for found in (found for state in states.values() if state.run for found in state.run.detections):
            found.burns, found.problem = {}, ""
    return published(release, states, "after")


@each_release
def test_an_event_of_every_kind_opens_with_every_field(release):
    samples = lines(release, "events")
    events = [event_in(b64decode(each["avro"])) for each in samples]
    assert [msgspec.to_builtins(event) for event in events] == [each["fields"] for each in samples]
    assert len({event.kind for event in events} & set(get_args(Kind))) == 9
    schemas = [json.loads(file.read_text()) for file in (HERE.parents[1] / "schemas").rglob("event*.avsc")]
    assert samples[-1]["fields"].keys() in [{field["name"] for field in schema["fields"]} for schema in schemas]


@each_release
def test_a_detection_of_every_rule_opens_with_every_field(release):
    messages = sample(release, "detections.jsonl").splitlines()
    for message in messages:
        assert holds(json.loads(encode_detection(decode_detection(message)).value), json.loads(message))
    assert {decode_detection(message).rule for message in messages} == set(rule_settings(release)["enabled"])


@each_release
def test_state_opens_whole(release):
    for stored in [*values(release, "states"), sample(release, "long-loop.state")]:
        old = content(stored)
        # The second release kept an estimate of what a cache mark would save, which the replay has replaced.
        for thread in old["run"].get("memories", {}).get("cache_miss", {}).get("threads", ()):
            del thread[8:]
        assert holds(content(save(restore(stored))), old)


@each_release
def test_runs_go_on_from_frozen_state_as_if_they_had_not_been_interrupted(release):
    assert published(release, frozen_states(release), "before", "after") == uninterrupted(release)


@pytest.mark.parametrize(("release", "rule"), MEMORIES)
def test_they_would_not_without_a_rules_memory(release, rule):
    states = frozen_states(release)
    for state in states.values():
        setattr(state.run.memories, rule, RULES[rule].Remembers())
    assert published(release, states, "after") != uninterrupted(release)


@each_release
def test_a_long_loop_that_had_dropped_ids_goes_on_and_passes_over_all_its_events(release):
    engine = ENGINES[release]
    events = [call_at(n, n, "long", request_hash="same", provider="openai") for n in range(2900)]
    for event in events:
        event.usage = Usage(input_tokens=2000, output_tokens=100)

    def last_detections(state):
        found = [found for event in events for found in apply_event(engine, state, event)] + engine.flush(state)
        return {each.id: each.as_result() for each in found}

    wanted = last_detections(State())
    if release == "v1":
        wanted = {key: found | {"problem": found["signature"]} for key, found in wanted.items()}
    assert last_detections(restore(sample(release, "long-loop.state"))) == wanted


@each_release
def test_the_changelog_replays_and_its_rows_are_replaced(kafka, release):
    states, messages = frozen_states(release), traffic(release, "before", "after")
    rows = [
        SimpleNamespace(key=row["key"].encode(), value=row["value"] and b64decode(row["value"]))
        for row in lines(release, "changelog")
    ]

    async def commit(_):
        return True

    async def go_on():
        counts = defaultdict(float)
        producer = WorkerProducer(kafka, counts)
        store = Store(state_table(build_app(kafka, "faust"), kafka), producer)
        processor = Processor(ENGINES[release], store, producer, commit, counts)
        store.replay(rows)
        # As if no commit had gone through, so that every event is read again.
        await processor.assign({0: Position(0, 0, len(messages))}, [0])
        assert {name: store.get((0, f"default/{name}")).state for name in states} == states
        for offset, value in enumerate(messages):
            processor.handle([(None, value, Origin("calls", 0, offset, RECORD_TIME_MS + 3_600_000))])
        await processor.checkpoint()

    asyncio.run(go_on())
    sent = [in_dollars(decode_detection(message.value())) for message in read_topic(kafka, kafka.topics.detections)]
    assert sorted(map(encode_detection, sent)) == sorted(map(encode_detection, uninterrupted(release)))
    live = {key for key, value in {row.key: row.value for row in rows}.items() if value}
    assert {message.key() for message in read_topic(kafka, kafka.topics.state) if not message.value()} == live
