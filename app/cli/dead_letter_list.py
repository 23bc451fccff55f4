"""Dead letters as a table and as JSON."""

import base64
from collections import Counter, deque
from collections.abc import Iterable
from typing import Any

from wastewatch.cli.terminal import new_table, out, plain
from wastewatch.runtime.kafka.dead_letters import DeadLetter

_SHOWN = 50


def as_record(letter: DeadLetter, *, with_value: bool) -> dict[str, Any]:
    record = {
        "topic": letter.origin.topic,
        "partition": letter.origin.partition,
        "offset": letter.origin.offset,
        "timestamp": letter.time,
        "key": letter.key.decode(errors="replace"),
        "bytes": len(letter.value),
        "reason": letter.reason,
        "state": letter.state,
    }
    return record | {"value_base64": base64.b64encode(letter.value).decode()} if with_value else record


def print_dead_letters(letters: Iterable[DeadLetter]) -> None:
    states: Counter[str] = Counter()
    newest: deque[list[str]] = deque(maxlen=_SHOWN)
    for letter in letters:
        states[letter.state] += 1
        topic, partition, offset, _ = letter.origin
        place = [f"{letter.time:%Y-%m-%d %H:%M:%S}", plain(topic.rpartition(".")[2]), f"{partition}:{offset}"]
        key = plain(letter.key[:60].decode(errors="replace"))
        newest.append([*place, key, f"{len(letter.value):,}", letter.state, plain(letter.reason[:300])])
    if not newest:
        out.print("No dead letters.")
        return
    table = new_table("Time (UTC)", "Topic", "Partition:offset", "Key", "Bytes>", "State", "Reason")
    for row in newest:
        table.add_row(*row)
    out.print(table)
    summary = ", ".join(f"{count:,} {state}" for state, count in sorted(states.items()))
    out.print(f"\n{summary}." + f" The newest {_SHOWN} are shown; --json gives all." * (states.total() > _SHOWN))
    if states["readable"]:
        out.print("`wastewatch dead --resend` sends the readable ones again.")
