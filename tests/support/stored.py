"""Small events and detections, and a way to run a service beside a test."""

import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from datetime import UTC, datetime
from decimal import Decimal

from confluent_kafka import Producer

from wastewatch.pricing.pricer import Pricer
from wastewatch.pricing.settings import PricingSettings
from wastewatch.schemas.codec import encode_detection
from wastewatch.schemas.detection import Detection
from wastewatch.schemas.event import Event, Usage
from wastewatch.sinks.clickhouse.ingest.writer import Writer

NOON = datetime(2026, 3, 2, 12, tzinfo=UTC)
CALL_USD = Decimal("0.0035")
"""1,000 tokens in at $2.50 a million, and 100 out at $10."""


def call(id="1", **fields):
    usage = Usage(input_tokens=1000, output_tokens=100)
    usual = {"execution_id": "run", "timestamp": NOON.timestamp(), "provider": "openai", "model": "gpt-4o"}
    return Event(id=id, **(usual | {"usage": usage} | fields))


def detection(execution_id="run", signature="tool_loop:read_file", usd="0.25", **fields):
    usual = {
        "id": f"{execution_id}-{signature}",
        "revision": 1,
        "project": "default",
        "rule": signature.partition(":")[0],
        "severity": "warning",
        "note": "read_file was called 4 times with the same result.",
        "confidence": 0.9,
        "suggested_action": "pause_for_human_review",
        "evidence": {"tool": "read_file", "mean_similarity": 0.98},
        "opened_at": NOON,
        "updated_at": NOON,
        "estimated_burn": Decimal(usd),
        "wasted_usd": Decimal(usd),
    }
    return Detection(execution_id=execution_id, signature=signature, **(usual | fields))


def fresh_detection(*arguments, **fields):
    """About calls of a moment ago."""
    now = datetime.now(UTC)
    return detection(*arguments, **({"opened_at": now, "updated_at": now} | fields))


def writer_for(database):
    return Writer(database, Pricer(PricingSettings()))


def publish(settings, detections, **options):
    producer = Producer(settings.producer_config())
    for key, value, headers in map(encode_detection, detections):
        producer.produce(settings.topics.detections, value, key, headers=headers, **options)
    assert producer.flush(60) == 0


@contextmanager
def running(service, settings, *arguments):
    """Runs `service(settings, stop, *arguments)` in a thread. Leaving stops it, and raises what it raised."""
    stop = threading.Event()
    with ThreadPoolExecutor(1) as threads:
        result = threads.submit(service, settings, stop, *arguments)
        try:
            yield
        finally:
            stop.set()
            result.result()
