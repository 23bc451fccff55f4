"""Fixtures for the real parts.

TEST_KAFKA=apache requires Apache Kafka, `embedded` takes the embedded broker, and `host:port` a running broker.
Unset, it is Apache Kafka where Java and Maven exist.
"""

import os
import uuid

import pytest
from hypothesis import HealthCheck
from hypothesis import settings as hypothesis_settings

from tests.support import apache_kafka
from tests.support.shell import forget_the_shell
from wastewatch.runtime.kafka.admin import ensure_topics
from wastewatch.runtime.kafka.settings import KafkaSettings
from wastewatch.services.embedded_broker import embedded_broker
from wastewatch.settings import load_settings

KAFKA = os.environ.get("TEST_KAFKA") or ("apache" if apache_kafka.can_run() else "embedded")

hypothesis_settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, max_examples=60, suppress_health_check=list(HealthCheck)
)
hypothesis_settings.load_profile("seeded")


@pytest.hookimpl(tryfirst=True)
def pytest_collection():
    """By now pytest has chosen its own colours, and has started its workers with the shell's proxies."""
    forget_the_shell()


def pytest_terminal_summary(terminalreporter):
    if KAFKA == "embedded":
        notice = "NOTICE: these tests used the embedded broker. Install Java 17 and Maven to test on Apache Kafka."
        terminalreporter.write_line(notice, yellow=True, bold=True)


@pytest.fixture(autouse=True)
def isolated(monkeypatch, tmp_path):
    """Keeps the developer's own settings and data out of every test."""
    for name in [name for name in os.environ if name.startswith("WASTEWATCH_")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("WASTEWATCH_DATA_DIR", str(tmp_path / "data"))
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="session")
def broker(tmp_path_factory):
    """The address of the Kafka that all tests share."""
    folder = tmp_path_factory.mktemp("kafka")
    if KAFKA == "apache":
        with apache_kafka.ApacheKafka(folder) as kafka:
            yield kafka.address
    elif KAFKA == "embedded":
        with embedded_broker(KafkaSettings(data_dir=folder)) as address:
            yield address
    else:
        yield KAFKA


@pytest.fixture
def apache_only():
    if KAFKA == "embedded":
        pytest.skip("needs Apache Kafka")


@pytest.fixture
def kafka(broker, monkeypatch):
    """Settings with fresh topics of this test's own. The environment has them too, for commands that it runs."""
    monkeypatch.setenv("WASTEWATCH_KAFKA", broker)
    monkeypatch.setenv("WASTEWATCH_TOPIC_PREFIX", f"test-{uuid.uuid4().hex[:12]}")
    monkeypatch.setenv("WASTEWATCH_TOPIC_PARTITIONS", "4")
    monkeypatch.setenv("WASTEWATCH_KAFKA_SESSION_SECONDS", "6")
    monkeypatch.setenv("WASTEWATCH_KAFKA_TIMEOUT_SECONDS", "30")
    settings = load_settings()
    ensure_topics(settings)
    return settings
