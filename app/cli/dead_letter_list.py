"""Dead letters as a table and as JSON. Older releases quoted a message's values in its reason."""

import base64
from collections import Counter, deque
from collections.abc import Iterable
from typing import Any

from wastewatch.cli.terminal import new_table, out, plain
from wastewatch.runtime.kafka.dead_letters import DeadLetter
from wastewatch.schemas.codec import without_values
from wastewatch.schemas.redaction import masked_start

_SHOWN = 50
_KEY_CHARS = 1024


def as_record(letter: DeadLetter, *, with_value: bool) -> dict[str, Any]:
    record = {
        "topic": letter.origin.topic,
        "partition": letter.origin.partition,
        "offset": letter.origin.offset,
        "timestamp": letter.time,
        "key": _key(letter, _KEY_CHARS),
        "bytes": len(letter.value),
        "reason": without_values(letter.reason),
        "state": letter.state,
    }
    return record | {"value_base64": base64.b64encode(letter.value).decode()} if with_value else record


def _key(letter: DeadLetter, chars: int) -> str:
    """Another producer may put anything there."""
    return masked_start(letter.key.decode(errors="replace"), chars)


def print_dead_letters(letters: Iterable[DeadLetter]) -> None:
    states: Counter[str] = Counter()
    newest: deque[list[str]] = deque(maxlen=_SHOWN)
    for letter in letters:
        states[letter.state] += 1
        topic, partition, offset, _ = letter.origin
        place = [f"{letter.time:%Y-%m-%d %H:%M:%S}", plain(topic.rpartition(".")[2]), f"{partition}:{offset}"]
        key = plain(_key(letter, 60))
        newest.append([*place, key, f"{len(letter.value):,}", letter.state, plain(without_values(letter.reason)[:600])])
    if not newest:
        out.print("No dead letters.")
        return
    table = new_table("Time (UTC)", "Topic", "Partition:offset", "Key", "Bytes>", "State", "Reason")
    for row in newest:
        table.add_row(*row)
    out.print(table)
    summary = ", ".join(f"{count:,} {state}" for state, count in sorted(states.items()))
    more = f" The newest {_SHOWN} are shown; --json gives all." if states.total() > _SHOWN else ""
    out.print(f"\n{summary}.{more}")
    if states["readable"]:
        out.print("`wastewatch dead --resend` sends the readable ones again.")
