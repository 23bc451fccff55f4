"""What the second release kept beside calls and detections: its smaller topics, and what `send` remembers."""

import json
import os
import shutil
from contextlib import closing

import msgspec
import pytest

from tests.releases.frozen_streams import HERE
from tests.releases.test_journal import holds
from tests.support.agent_logs import START, ClaudeLog
from wastewatch.runtime.kafka.database_claim import DatabaseClaim, bind_database
from wastewatch.runtime.kafka.dead_letters import read_dead_letters
from wastewatch.runtime.kafka.problem_feed import ProblemFeed
from wastewatch.runtime.kafka.side_topics import Appender, ensure_side_topic
from wastewatch.schemas.errors import SettingsError
from wastewatch.settings import load_settings
from wastewatch.sources.files.checkpoints import Checkpoints
from wastewatch.sources.files.collation import Collation
from wastewatch.sources.files.follower import Follower

FOLDER = HERE / "v2"
TOPICS = json.loads((FOLDER / "topics.json").read_text())


def restore(settings, name):
    appender = Appender(settings)
    for message in TOPICS[name]:
        key, headers = message["key"] and message["key"].encode(), list(message["headers"].items())
        appender.append(f"{settings.topic_prefix}.{name}", message["value"].encode(), key, headers)
    appender.flush()


def test_the_problems_topic_gives_every_state_with_every_field(kafka):
    restore(kafka, "problems")
    with closing(ProblemFeed(kafka)) as feed:
        statuses = {"/".join(key): json.loads(msgspec.json.encode(status)) for key, status in feed.statuses.items()}
    assert holds(statuses, {message["key"]: json.loads(message["value"]) for message in TOPICS["problems"]})
    assert [key.partition(":")[2] for key in statuses] == [status["state"] for status in statuses.values()]
    assert len(statuses) == 6


def test_the_topics_stay_with_the_database_that_they_had_moved_to(kafka):
    ensure_side_topic(kafka, f"{kafka.topic_prefix}.database", 1, "")
    restore(kafka, "database")
    with pytest.raises(SettingsError, match="stored in /data on another"):
        bind_database(kafka, DatabaseClaim("0123456789ab", "/data on one"))


def test_a_dead_letter_keeps_its_origin_and_reason(kafka):
    restore(kafka, "dead")
    (letter,) = read_dead_letters(kafka)
    assert (letter.origin, letter.reason) == (("wastewatch.calls", 1, 7, 1_772_452_800_000), "not an event")


def test_a_follower_sends_only_what_the_release_had_not(tmp_path):
    log = tmp_path / "resumed.jsonl"
    log.write_text((FOLDER / "session.jsonl").read_text() + ClaudeLog("first", START + 60).user().reply("c").text())
    os.utime(log, (START, START))
    checkpoints = Checkpoints(
        shutil.copyfile(FOLDER / "sent.sqlite", tmp_path / "sent.sqlite"), "broker:9092/wastewatch.calls"
    )
    with closing(Collation(checkpoints)) as collation:
        sent = Follower([log], load_settings(), collation, print).round()
        assert [(event.execution_id, event.id) for event in sent] == [("first", "req_c")]
