"""The Faust application: its settings, credentials, topic and table."""

import ssl
from typing import Any

import faust

from wastewatch.runtime.kafka.settings import KafkaSettings
from wastewatch.schemas.errors import SettingsError
from wastewatch.streams.worker.store import WINDOW_SECONDS


def build_app(settings: KafkaSettings, folder: str) -> faust.App:
    """Topics must exist already. `folder` is scratch space that Faust insists on."""
    session = settings.kafka_session_seconds
    return faust.App(
        settings.topics.group("worker"),
        broker=[f"kafka://{server.strip()}" for server in settings.broker().split(",")],
        broker_credentials=_credentials(settings),
        broker_client_id="wastewatch-worker",
        broker_session_timeout=session,
        broker_heartbeat_interval=min(session / 6, 3),
        broker_rebalance_timeout=session,
        broker_request_timeout=max(session + 10, 40),
        broker_max_poll_records=2000,
        consumer_auto_offset_reset="earliest",
        # A broker that has just started may list no topics. The group then has no partitions until it asks again.
        consumer_metadata_max_age_ms=5000,
        store="memory://",
        datadir=folder,
        web_enabled=False,
        table_standby_replicas=0,
        topic_allow_declare=False,
        topic_disable_leader=True,
        stream_recovery_delay=0,
        stream_wait_empty=False,
    )


def calls_topic(app: faust.App, settings: KafkaSettings) -> Any:
    # Faust commits past unacknowledged offsets and takes a failed commit for done, so it is left out of both.
    return app.topic(settings.topics.calls, key_serializer="raw", value_serializer="raw", allow_empty=True, acks=False)


def state_table(app: faust.App, settings: KafkaSettings) -> Any:
    """The table under the window wrapper, whose keys are (key, window)."""
    table = app.Table("executions", value_type=bytes)
    table.tumbling(WINDOW_SECONDS, expires=2 * WINDOW_SECONDS)
    # Only now, for `tumbling` discards a changelog topic that the table already has.
    table.changelog_topic = app.topic(
        settings.topics.state,
        key_serializer="json",
        value_serializer="raw",
        acks=False,
        allow_empty=True,
        maxsize=4096,
    )
    return table


def _credentials(settings: KafkaSettings) -> Any:
    context = None
    if "SSL" in settings.kafka_security_protocol:
        try:
            context = ssl.create_default_context(cafile=settings.kafka_ssl_ca_file)
            if settings.kafka_ssl_cert_file:
                context.load_cert_chain(settings.kafka_ssl_cert_file, settings.kafka_ssl_key_file)
        except OSError as error:
            raise SettingsError(f"cannot use the kafka_ssl_* files: {error}") from None
    if "SASL" in settings.kafka_security_protocol and settings.kafka_sasl_password:
        return faust.SASLCredentials(
            username=settings.kafka_sasl_username,
            password=settings.kafka_sasl_password.get_secret_value(),
            mechanism=settings.kafka_sasl_mechanism,
            ssl_context=context,
        )
    return context
