"""From an emitted call to its detection on the topic, while other traffic keeps the worker half busy."""

import gc
import multiprocessing
import random
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager

from confluent_kafka import Consumer, Producer, TopicPartition

from benchmarks.bench import Bench, Figure, percentile
from benchmarks.processes import WORKER, Encoded, consuming, encoded
from benchmarks.throughput import Load, rates
from benchmarks.traffic import reshaped
from wastewatch import Watch
from wastewatch.schemas.event import Event, ToolCall, ToolResult, Usage
from wastewatch.settings import Settings

SECONDS, PROBES, RUNS = 30, 1000, 3
_URL = "https://api.openai.com/v1/chat/completions"
# One such call opens a `model_misroute` detection.
_REQUEST = {"model": "gpt-4o", "messages": [{"role": "user", "content": "Classify this ticket: charged twice."}]}
_RESPONSE = {"choices": [{"message": {"content": "billing"}}], "usage": {"prompt_tokens": 20, "completion_tokens": 2}}


def measure(bench: Bench) -> Iterator[Figure]:
    pace = int(rates(bench, Load())[0] / 2)
    usual = Load(events=pace * SECONDS).messages(bench, "run")
    for run in range(1, RUNS + 1):
        ours, bare = _through_worker(bench, usual), _through_broker(bench, usual)
        text = f"{_spread(ours)} at {pace:,} events a second (250 allowed); bare produce and consume {_spread(bare)}"
        yield Figure(f"Emit to detection, run {run}", text, percentile(ours, 0.99) < 0.25)


def measure_hostile(bench: Bench) -> Iterator[Figure]:
    for name, events in _hostile().items():
        delays = _through_worker(bench, list(encoded(events)))
        text = f"{_spread(delays)} (1,000 allowed)"
        yield Figure(f"Emit to detection, beside one execution with {name}", text, percentile(delays, 0.99) < 1)


def _spread(delays: Sequence[float]) -> str:
    return f"median {percentile(delays, 0.5) * 1000:.0f} ms, p99 {percentile(delays, 0.99) * 1000:.0f} ms"


def _hostile() -> dict[str, Iterator[Event]]:
    dice = random.Random(1)

    def calls(per_second: int, parallel: int, size: int) -> Iterator[Event]:
        for n in range(per_second * SECONDS):
            arguments = [f'{{"query": "{dice.randbytes(size // 2).hex()}"}}' for _ in range(parallel)]
            yield Event(
                execution_id="hostile",
                id=str(n),
                timestamp=1_772_409_600 + n / per_second,
                provider="openai",
                model="gpt-4o",
                usage=Usage(input_tokens=1000, output_tokens=100),
                request_hash=str(n),
                tool_calls=[ToolCall(name="search", id=f"{n}-{i}", arguments=text) for i, text in enumerate(arguments)],
                tool_results=[ToolResult(hash=f"{n}-{i}", call_id=f"{n - 1}-{i}") for i in range(parallel)],
            )

    return {
        "1 MB arguments, 10 times a second": calls(10, 1, 990_000),
        "1,000 calls a second": calls(1000, 1, 300),
        "50 parallel tool calls, 50 times a second": calls(50, 50, 300),
    }


def _through_worker(bench: Bench, background: list[Encoded]) -> list[float]:
    with bench.topics() as settings, consuming(settings, "worker", *WORKER) as worker:
        worker.feed(encoded(reshaped(bench.events, 400, 10, 40, "warm-up")))
        with _paced(settings, background), Watch(kafka=settings.kafka, topic_prefix=settings.topic_prefix) as watch:

            def emit(name: str) -> None:
                with watch.execution(name):
                    watch.record(url=_URL, request=_REQUEST, response=_RESPONSE)

            return _probe(settings, emit)


def _through_broker(bench: Bench, background: list[Encoded]) -> list[float]:
    with bench.topics() as settings, _paced(settings, background):
        producer = Producer(settings.producer_config())
        return _probe(
            settings, lambda name: producer.produce(settings.topics.detections, bytes(600), f"default/{name}")
        )


def _probe(settings: Settings, emit: Callable[[str], None]) -> list[float]:
    """The delay of each probe until a message with its key is read from the detections topic."""
    # Or a collection of this process's own traffic would hold up the probes.
    gc.freeze()
    sent: dict[bytes | None, float] = {}
    delays: list[float] = []

    def send() -> None:
        for number in range(PROBES):
            sent[f"default/probe-{number}".encode()] = time.perf_counter()
            emit(f"probe-{number}")
            time.sleep((SECONDS - 3) / PROBES)

    with closing(Consumer(settings.consumer_config("probe"))) as consumer:
        topic = settings.topics.detections
        consumer.assign([TopicPartition(topic, n, 0) for n in consumer.list_topics(topic).topics[topic].partitions])
        emit("connecting")
        time.sleep(2)
        threading.Thread(target=send).start()
        deadline = time.monotonic() + 10 * SECONDS
        while len(delays) < PROBES:
            if time.monotonic() > deadline:
                raise SystemExit(f"only {len(delays)} of {PROBES} probes arrived")
            if (message := consumer.poll(0.1)) is not None and (at := sent.pop(message.key(), None)):
                delays.append(time.perf_counter() - at)
    return delays


@contextmanager
def _paced(settings: Settings, messages: list[Encoded]) -> Iterator[None]:
    """Sends the messages evenly over the measurement, from another process."""

    def send() -> None:
        producer, start = Producer(settings.producer_config()), time.monotonic()
        for number, (key, value) in enumerate(messages):
            if (early := start + number * SECONDS / len(messages) - time.monotonic()) > 0.002:
                time.sleep(early)
            producer.produce(settings.topics.calls, value, key)
        producer.flush()

    process = multiprocessing.get_context("fork").Process(target=send, daemon=True)
    process.start()
    yield
    process.join()
