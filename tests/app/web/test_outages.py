"""With a Kafka of its own, which the test takes away."""

from contextlib import ExitStack

from tests.app.web.serving import call_line, serving
from tests.support.processes import wait_for
from wastewatch.runtime.kafka.admin import ensure_topics
from wastewatch.services.embedded_broker import embedded_broker
from wastewatch.settings import load_settings


def test_with_kafka_away_a_post_is_not_acknowledged_and_health_fails(database, monkeypatch):
    with ExitStack() as kafka:
        address = kafka.enter_context(embedded_broker(load_settings()))
        settings = load_settings(kafka=address, port=0, kafka_timeout_seconds=2, health_stall_seconds=1)
        # The short time limit is for the outage. Starting may take longer on a busy machine.
        patient = load_settings(kafka=address, kafka_timeout_seconds=60)
        monkeypatch.setattr("wastewatch.web.server.ensure_topics", lambda _: ensure_topics(patient))
        with serving(settings, database) as server:
            wait_for(lambda: server.post_lines([call_line(1)]).status == 200)
            kafka.close()

            reply = server.post_lines([call_line(2)])
            assert (reply.status, reply.headers["Retry-After"]) == (503, "2")
            assert "send them again" in reply.json["error"]
            health = wait_for(lambda: (reply := server.get("/healthz/serve")).status == 503 and reply)
            assert health.json["checks"] == {"kafka": "unreachable", "database": "ok"}
            assert 'wastewatch_healthy{check="kafka"} 0.0' in server.get("/metrics").text
