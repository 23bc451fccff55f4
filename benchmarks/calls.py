"""A log's calls as Kafka messages, as read by whichever release is on the path. Prints them as one MessagePack array.

python -m benchmarks.calls FILE
"""

import sys
from pathlib import Path

import msgspec

from wastewatch.schemas.codec import encode_event
from wastewatch.schemas.event import Event
from wastewatch.settings import Settings
from wastewatch.sources.files.reader import read_file


def read_calls(log: Path) -> list[Event]:
    with log.open("rb") as file:
        return [item for item in read_file(file, "", Settings()) if isinstance(item, Event) and item.is_call]


if __name__ == "__main__":
    sys.stdout.buffer.write(msgspec.msgpack.encode(list(map(encode_event, read_calls(Path(sys.argv[1]))))))
