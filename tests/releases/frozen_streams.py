"""Reading the events, detections and worker state that the first release wrote."""

import json
from base64 import b64decode
from pathlib import Path

from wastewatch.schemas.codec import Origin, decode_event

FOLDER = Path(__file__).parent / "v1" / "streams"
RULE_SETTINGS = json.loads((FOLDER / "rules.json").read_text())
RECORD_TIME_MS = 1_772_452_800_000
"""Of every event that the frozen changelog has applied."""


def lines(name):
    return [json.loads(line) for line in (FOLDER / f"{name}.jsonl").read_bytes().splitlines()]


def values(name):
    return [b64decode(line) for line in lines(name)]


def event_in(value):
    return decode_event(value, Origin("calls", 0, 0, RECORD_TIME_MS))
