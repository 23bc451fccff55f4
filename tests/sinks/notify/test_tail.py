import json
import signal

import pytest
from confluent_kafka import Producer
from typer.testing import CliRunner

from tests.support.processes import Service
from tests.support.stored import detection, publish
from wastewatch.cli.main import build_app


def tail(*words):
    return CliRunner().invoke(build_app(), ["tail", *words], catch_exceptions=False)


def test_filters_combine_and_json_is_one_line_for_each_message(kafka):
    publish(
        kafka,
        [
            detection("quiet", severity="info"),
            detection("loud", severity="critical", project="shop"),
            detection("storm", "retry_storm:1a2b"),
            detection(None, "spend_spike", project="shop"),
        ],
    )

    def shown(*words):
        lines = tail("--no-follow", "--json", *words).stdout.splitlines()
        return sorted(json.loads(line)["execution_id"] or "signal" for line in lines)

    assert shown() == ["loud", "quiet", "signal", "storm"]
    assert shown("--severity", "WARNING") == ["loud", "signal", "storm"]
    assert shown("--rule", "retry_storm,Spend_Spike") == ["signal", "storm"]
    assert shown("--project", "shop", "--rule", "tool_loop") == ["loud"]


def test_it_follows_from_now_past_a_broken_message_until_ctrl_c(kafka, tmp_path):
    publish(kafka, [detection("earlier")])
    with Service(tmp_path / "log", "tail") as following:
        following.wait_for_output("Following")
        producer = Producer(kafka.producer_config())
        producer.produce(kafka.topics.detections, b"[]")
        producer.flush()
        following.wait_for_output("not a detection")
        publish(kafka, [detection("new\x1b[2J")])
        following.wait_for_output("with the same result")
        assert following.stop(signal.SIGINT) == 0
    words = " ".join(following.output.split())
    assert r"2026-03-02 12:00:00 warning opened $0.25 tool_loop:read_file default/new\x1b[2J" in words
    assert "earlier" not in words


def test_from_the_start_it_prints_what_was_there_and_goes_on(kafka, tmp_path):
    publish(kafka, [detection("earlier")])
    with Service(tmp_path / "log", "tail", "--from-start") as following:
        following.wait_for_output("default/earlier")
        publish(kafka, [detection("later")])
        following.wait_for_output("default/later")
        assert following.stop() == 0


@pytest.mark.parametrize(("name", "hint"), [("tool_lop", "tool_loop"), ("spend_spik", "spend_spike")])
def test_a_mistyped_rule_is_refused_rather_than_silent(name, hint):
    result = tail("--rule", name)
    assert result.exit_code == 2
    assert hint in result.stderr
