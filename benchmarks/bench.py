"""What the measurements share: the traffic, a broker, and the form of a result."""

import os
import uuid
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import msgspec

from benchmarks.processes import run
from benchmarks.traffic import write_agent_logs, write_log
from tests.support import releases
from tests.support.apache_kafka import ApacheKafka, can_run
from wastewatch.runtime.kafka.admin import delete_topics, ensure_topics
from wastewatch.schemas.codec import Origin, decode_event
from wastewatch.schemas.event import Event
from wastewatch.settings import Settings
from wastewatch.sources.files.reader import read_file


class Figure(NamedTuple):
    name: str
    text: str
    met: bool | None = None
    """None where there is no target."""

    def __str__(self) -> str:
        verdict = {True: "met", False: "MISSED", None: ""}[self.met]
        return f"{verdict:7}{self.name}: {self.text}"


@dataclass
class Bench:
    given_log: Path | None
    given_agents: Path | None
    folder: Path
    stack: ExitStack
    live_executions: int

    @cached_property
    def log(self) -> Path:
        return self.given_log.resolve() if self.given_log else write_log(self.folder / "generated.jsonl")

    @cached_property
    def agents(self) -> Path:
        """A folder of coding agents' logs."""
        return self.given_agents.resolve() if self.given_agents else write_agent_logs(self.folder / "agents")

    @cached_property
    def events(self) -> list[Event]:
        with self.log.open("rb") as file:
            return [item for item in read_file(file, "", Settings()) if isinstance(item, Event) and item.is_call]

    @cached_property
    def last_release_events(self) -> list[Event]:
        """As that release's reader makes them. The script comes with the release's code."""
        values = msgspec.msgpack.decode(run("benchmarks.calls", self.log, release=self.last_release).output)
        return [decode_event(value, Origin("", 0, 0, 0)) for value in values]

    @cached_property
    def broker(self) -> str:
        if address := os.environ.get("WASTEWATCH_KAFKA"):
            return address
        if not can_run():
            raise SystemExit("this measurement needs Apache Kafka: install Java and Maven, or set WASTEWATCH_KAFKA")
        return self.stack.enter_context(ApacheKafka(self.folder / "kafka")).address

    @cached_property
    def last_release(self) -> dict[str, str]:
        """The environment variables with which `wastewatch` is the last release."""
        if environment := releases.unpack(self.folder / "release", releases.LAST):
            return environment
        raise SystemExit(f"this measurement {releases.NEEDS}")

    @contextmanager
    def topics(self) -> Iterator[Settings]:
        """Settings with topics and a data folder of their own."""
        name = f"bench-{uuid.uuid4().hex[:8]}"
        settings = Settings(kafka=self.broker, kafka_timeout_seconds=60, topic_prefix=name, data_dir=self.folder / name)
        ensure_topics(settings)
        try:
            yield settings
        finally:
            delete_topics(settings)


def percentile(values: Sequence[float], share: float) -> float:
    return sorted(values)[min(int(len(values) * share), len(values) - 1)]
