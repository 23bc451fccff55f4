"""Changes that keep an input's syntax, so that it gets past the parser."""

import json
import random
from contextlib import suppress
from typing import Any

from tests.sources import wire_samples
from wastewatch.sources.providers.wire import split_reply

ODD_VALUES = [
    None,
    True,
    0,
    -1,
    1.5,
    2**63,
    10**40,
    1e308,
    10**11,
    4102444799,
    "",
    " ",
    "0",
    "nan",
    "\0",
    "İ" * 300,
    "\ud83d",
    [],
    {},
    [[]],
    [{}],
]


def reshaped(value: Any, rng: random.Random) -> Any:
    """The JSON with one part replaced, dropped, repeated or moved, also inside strings that hold JSON."""
    if isinstance(value, str) and value.startswith(("{", "[")) and rng.random() < 0.8:
        with suppress(ValueError):
            return json.dumps(reshaped(json.loads(value), rng))
    if not value or not isinstance(value, dict | list) or rng.random() < 0.08:
        return rng.choice([rng.choice(ODD_VALUES), rng.choice(ODD_VALUES), [value], json.dumps(value)])
    keys = [*value] if isinstance(value, dict) else [*range(len(value))]
    key = rng.choices(keys, [len(str(value[key])) ** 0.5 + 1 for key in keys])[0]
    match rng.randrange(25):
        case 0:
            del value[key]
        case 1:
            value[key] = value[rng.choice(keys)]
        case 2 if isinstance(value, list):
            value.append(value[key])
        case _:
            value[key] = reshaped(value[key], rng)
    return value


def reshape_json(data: bytes, rng: random.Random) -> bytes:
    return json.dumps(reshaped(json.loads(data), rng)).encode()


def reshape_lines(data: bytes, rng: random.Random) -> bytes:
    """A line of a transcript is changed, moved, repeated or dropped, or gets a field of another."""
    lines = data.splitlines() or [b"{}"]
    one, other = rng.randrange(len(lines)), rng.randrange(len(lines))
    match rng.randrange(10):
        case 0:
            lines.insert(other, lines.pop(one))
        case 1:
            lines.insert(other, lines[one])
        case 2:
            del lines[one]
        case 3:
            taker, giver = json.loads(lines[one]), json.loads(lines[other])
            if giver and isinstance(taker, dict) and isinstance(giver, dict):
                lines[one] = json.dumps(taker | dict([rng.choice([*giver.items()])])).encode()
        case _:
            lines[one] = reshape_json(lines[one], rng)
    return b"".join(line + b"\n" for line in lines)


def reshape_stream(data: bytes, rng: random.Random) -> bytes:
    body, chunks = split_reply(data[1:])
    changed = reshaped(chunks or body, rng)
    return data[:1] + (wire_samples.sse(*changed) if isinstance(changed, list) else json.dumps(changed)).encode()


def reshape_table(data: bytes, rng: random.Random) -> bytes:
    cells = data.split(b",")
    cells[rng.randrange(len(cells))] = json.dumps(rng.choice(ODD_VALUES)).encode()
    return b",".join(cells)
