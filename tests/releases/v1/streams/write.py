"""Wrote the samples beside it, from made-up traffic. It runs only with the first release (commit 8774943) installed.

The samples stand for what users have stored, so never write them again with later code.
"""

import asyncio
import json
import tempfile
from base64 import b64encode
from collections import defaultdict
from pathlib import Path
from typing import get_args

import msgspec

from wastewatch.schemas import event as records
from wastewatch.schemas.codec import Origin, encode_detection, encode_event
from wastewatch.schemas.event import Event, Usage
from wastewatch.schemas.hashing import digest
from wastewatch.schemas.kafka import Position
from wastewatch.streams.engine import Engine
from wastewatch.streams.rules import RULES
from wastewatch.streams.settings import WorkerSettings
from wastewatch.streams.state import State, save
from wastewatch.streams.worker.faust_app import build_app, state_table
from wastewatch.streams.worker.outbox import Outbox
from wastewatch.streams.worker.processor import Processor
from wastewatch.streams.worker.store import Store

HERE = Path(__file__).parent
START = 1_772_452_800.0
RULE_SETTINGS = {"enabled": list(RULES), "block": ["loops"], "warning_usd": "0.01", "cost_limit": {"max_usd": "0.4"}}
SETTINGS = WorkerSettings(kafka="127.0.0.1:9092", rules=RULE_SETTINGS)


def with_every_field(kind):
    """No two numbers are equal, and no field but the kind can have its default."""
    counts = {name: 1000 - number for number, name in enumerate(Usage.__struct_fields__)}
    return Event(
        execution_id="ticket-42 ✓",
        project="support",
        id=f"every-{kind}",
        timestamp=START + 0.25,
        kind=kind,
        tags={"team": "cx", "città": "Zürich"},
        provider="openai",
        api="openai_chat",
        model="gpt-4o",
        status=429,
        error="rate_limit_error",
        duration_seconds=1.5,
        usage=Usage(**counts | {"input_tokens": 9000, "output_tokens": 4000, "audio_seconds": 12.5}),
        service_tier="flex",
        speed="fast",
        reported_cost_usd=0.125,
        request_hash="request",
        stable_hash="stable",
        system_hash="system",
        system_text="Be brief.",
        message_count=3,
        prompt=records.Prompt(text="Where is my parcel?", hash="prompt", length=19),
        keywords=["classify"],
        answered=False,
        tool_calls=[
            records.ToolCall(name="find", id="c2", arguments='{"n": 7}', arguments_hash="args", value_lengths={"n": 1})
        ],
        tool_results=[records.ToolResult(hash="result", call_id="c1", name="track", length=11, failed=True)],
        tools=records.ToolDefinitions(count=4, bytes=800, largest=[records.ToolSize(name="find", bytes=300)]),
        images=[
            records.Image(
                hash="image",
                perceptual_hash="00ff",
                bytes=5000,
                detail="high",
                tokens=765,
                low_detail_tokens=85,
                in_history=True,
            )
        ],
        turns=[records.Turn(role="user", length=9, hash="turn", text="No, wrong", keywords=["no"])],
        inputs=[records.Input(hash="input", length=21)],
        voice="narrator",
        channels=2,
        multichannel=True,
        name="plan",
        state_hash="state",
        long_running=False,
    )


def chat(tokens=2000, out=100, image_tokens=0, **fields):
    usage = Usage(input_tokens=tokens, output_tokens=out, input_image_tokens=image_tokens)
    return {"provider": "openai", "model": "gpt-4o", "usage": usage} | fields


def step(n, tool, arguments, result, failed=False, **fields):
    call = records.ToolCall(name=tool, id=f"c{n}", arguments=arguments, arguments_hash=digest(arguments))
    results = [records.ToolResult(hash=result, call_id=f"c{n - 1}", failed=failed)] if n else []
    return chat(tool_calls=[call], tool_results=results, answered=False, **fields)


def prompt(text):
    return records.Prompt(text=text, hash=digest(text), length=len(text))


def other(kind, provider, model, usage, **fields):
    return {"kind": kind, "provider": provider, "model": model, "usage": usage, "inputs": INPUTS} | fields


INPUTS = [records.Input(hash="text", length=400)]
REPORT = " ".join(digest(str(n), 6) for n in range(30))
PHOTO = records.Image(hash="photo", detail="high", tokens=765, low_detail_tokens=85)
ANSWER = records.Turn(role="assistant", text="Your parcel left our store today.", length=33)
CORRECTION = records.Turn(role="user", text="No", length=2)

# By execution: the seconds between its events, how many come before the worker stops, and the nth event.
STORIES = {
    "tool-loop": (3, 6, lambda n: step(n, "read_file", '{"path": "a.py"}', "missing")),
    "search": (3, 3, lambda n: step(n, "search_docs", '{"query": "refunds"}', "nothing")),
    "same-error": (3, 9, lambda n: step(n, "edit", digest(str(n)), "denied", failed=True)),
    "silent": (50, 5, lambda n: step(n, "bash", digest(str(n)), f"output {n}")),
    "storm": (1, 4, lambda n: chat(request_hash="again", stable_hash="again", prompt=prompt(REPORT))),
    "near-prompts": (9, 2, lambda n: chat(prompt=prompt(f"{REPORT} {n}"))),
    "bloat": (9, 6, lambda n: chat(tokens=5000 * (n + 1), tools=records.ToolDefinitions(count=60, bytes=9000))),
    "photo": (5, 2, lambda n: chat(480, 3, 450, images=[PHOTO], prompt=prompt(f"Classify photo {digest(str(n))}"))),
    "repair": (9, 1, lambda n: chat(turns=[*[ANSWER, CORRECTION] * min(n + 1, 2), ANSWER])),
    "plan": (9, 5, lambda n: chat() if n % 2 else {"kind": "checkpoint", "name": "plan", "state_hash": "same"}),
    "index": (1, 2, lambda n: other("embedding", "openai", "text-embedding-3-large", Usage(input_tokens=100))),
    "rerank": (1, 1, lambda n: other("rerank", "cohere", "rerank-v3.5", Usage(rerank_searches=1))),
    "voices": (1, 2, lambda n: other("speech", "elevenlabs", "eleven_v3", Usage(characters=400), voice=f"v{n}")),
    "stereo": (
        9,
        2,
        lambda n: other("transcription", "deepgram", "nova-3", Usage(audio_seconds=60), channels=2, multichannel=True),
    ),
}


def traffic():
    """The events before the worker stops, and those after."""
    before, after = [], []
    for name, (gap, stop, nth) in STORIES.items():
        for n, fields in enumerate([*map(nth, range(stop + 4)), {"kind": "end"}]):
            event = Event(execution_id=name, id=f"e{n}", timestamp=START + gap * n, tags={"team": "cx"}, **fields)
            (before if n < stop else after).append(event)
    return before, after


class Recorder(Outbox):
    """Keeps what the worker would send to Kafka."""

    def __init__(self):
        self.rows = []

    def publish(self, detections):
        pass

    def changelog(self, partition, key, value):
        self.rows.append({"key": key.decode(), "value": value and text(value)})

    async def acknowledged(self):
        pass


async def changelog_of(events, folder):
    """From two assignments of one partition, so that it has replaced rows and deletions."""

    async def commit(_):
        return True

    recorder = Recorder()
    store = Store(state_table(build_app(SETTINGS, folder), SETTINGS), recorder)
    processor = Processor(Engine(SETTINGS), store, recorder, commit, defaultdict(float))
    for offsets in (range(3), range(3, len(events))):
        await processor.take_over({0: Position(0, offsets.start, len(events))}, [0])
        for offset in offsets:
            processor.handle(None, encode_event(events[offset]), Origin("calls", 0, offset, int(START) * 1000))
        await processor.checkpoint()
    return recorder.rows


def text(value):
    return b64encode(value).decode()


def write(name, lines):
    (HERE / f"{name}.jsonl").write_text("".join(json.dumps(line, ensure_ascii=False) + "\n" for line in lines))


def main():
    whole = map(with_every_field, get_args(records.Kind))
    write("events", ({"avro": text(encode_event(event)), "fields": msgspec.to_builtins(event)} for event in whole))

    before, after = traffic()
    write("traffic-before", (text(encode_event(event)) for event in before))
    write("traffic-after", (text(encode_event(event)) for event in after))
    (HERE / "rules.json").write_text(json.dumps(RULE_SETTINGS) + "\n")
    with tempfile.TemporaryDirectory() as folder:
        write("changelog", asyncio.run(changelog_of(before, folder)))

    engine, states = Engine(SETTINGS), defaultdict(State)
    published = [found for event in before for found in engine.apply(states[event.execution_id], event)]
    write("states", (text(save(state)) for state in states.values()))
    published += [found for event in after for found in engine.apply(states[event.execution_id], event)]
    richest = {found.rule: found for found in sorted(published, key=lambda found: (found.blocks, len(found.claims)))}
    assert richest.keys() == RULES.keys() and not engine.rule_errors
    (HERE / "detections.jsonl").write_bytes(b"".join(encode_detection(d).value + b"\n" for d in richest.values()))

    # Long enough to have dropped ids, and to have calls that the ledger no longer names.
    state = State()
    for n in range(2600):
        engine.apply(state, Event(execution_id="long", id=str(n), timestamp=START + n, **chat(request_hash="same")))
    (HERE / "long-loop.state").write_bytes(save(state))


if __name__ == "__main__":
    main()
