"""From calls posted to a running `up` to what on-call receives."""

import json
import re
import time
import urllib.request
from contextlib import closing, contextmanager

import pytest

from tests.support.clocks import set_clock_ahead
from tests.support.processes import Service, wait_for
from tests.support.receiver import Receiver
from tests.support.stored import running
from wastewatch.runtime.kafka.offsets import GroupOffsets
from wastewatch.settings import load_settings
from wastewatch.sinks.notify.service import run_notifier

QUIET_SECONDS = 3600
PRIVATE = "the-private-invoice.py"


def stuck_agent(project, execution, calls, input_tokens):
    """Reads one file again and again, a second apart, and learns nothing."""
    start, history = time.time() - calls, [{"role": "user", "content": f"Fix {PRIVATE}"}]
    line = {"project": project, "execution_id": execution, "tags": {"team": "billing"}}
    for number in range(calls):
        function = {"name": "read_file", "arguments": json.dumps({"path": PRIVATE})}
        reply = {"role": "assistant", "tool_calls": [{"id": f"call-{number}", "function": function}]}
        usage = {"prompt_tokens": input_tokens + 30 * number, "completion_tokens": 20}
        yield line | {
            "timestamp": start + number,
            "url": "https://api.openai.com/v1/chat/completions",
            "status": 200,
            "request": {"model": "gpt-4o", "messages": history},
            "response": {"id": f"reply-{number}", "choices": [{"message": reply}], "usage": usage},
        }
        history = [*history, reply, {"role": "tool", "tool_call_id": f"call-{number}", "content": f"no {PRIVATE}"}]


def post(url, lines):
    body = "".join(json.dumps(line) + "\n" for line in lines).encode()
    request = urllib.request.Request(f"{url}/v1/calls", body, {"Content-Type": "application/x-ndjson"})
    with urllib.request.urlopen(request) as response:
        assert json.load(response)["rejected"] == []


def end(url, project, executions):
    line = {"project": project, "timestamp": time.time(), "end": "failed"}
    post(url, [line | {"execution_id": name} for name in executions])


def drain(settings):
    topics = settings.topics
    for service, topic in ("worker", topics.calls), ("notify", topics.detections), ("sink", topics.detections):
        with closing(GroupOffsets(settings, service)) as offsets:
            wait_for(lambda: offsets.lag(topic) == 0, what=service)  # noqa: B023


@contextmanager
def up(folder, receiver):
    env = {
        "WASTEWATCH_WEBHOOK_URL": receiver.url,
        "WASTEWATCH_NOTIFY_GATHER_SECONDS": "1",
        "WASTEWATCH_NOTIFY_QUIET_SECONDS": str(QUIET_SECONDS),
    }
    with Service(folder / "log", "up", "--port", 0, env=env) as service:
        service.wait_for_output("Notifications go to")
        yield re.search(r"dashboard is at (\S+);", service.output)[1]
        assert service.stop() == 0, service.output


@pytest.mark.thorough
def test_one_loop_is_one_message_and_a_bad_deploy_at_most_three(kafka, tmp_path, monkeypatch):
    fleet = [f"run-{number}" for number in range(200)]
    dear = list(stuck_agent("dear", "run", 100, 100_000))

    def heard(project):
        return [body for body in receiver.accepted if body["project"] == project]

    with Receiver() as receiver:
        with up(tmp_path, receiver) as url:
            post(url, [*stuck_agent("cheap", "run", 100, 500), *dear[:10]])
            wait_for(lambda: heard("cheap") and heard("dear"))
            post(url, dear[10:])
            end(url, "cheap", ["run"])
            end(url, "dear", ["run"])
            post(url, [line for name in fleet for line in stuck_agent("fleet", name, 10, 500)])
            end(url, "fleet", fleet)
            drain(kafka)
            wait_for(lambda: heard("fleet") and len(heard("dear")) > 1)
            with urllib.request.urlopen(heard("cheap")[0]["url"]) as page:
                assert "read_file" in page.read().decode()
        set_clock_ahead(monkeypatch, run_notifier, QUIET_SECONDS)
        with running(run_notifier, load_settings(webhook_url=receiver.url)):
            wait_for(lambda: sum(body["executions"] for body in heard("fleet")) >= 200)

    assert [(body["type"], body["severity"]) for body in heard("cheap")] == [("execution", "warning")]
    assert len(heard("cheap")[0]["detections"]) > 1
    assert [(body["type"], body["severity"]) for body in heard("dear")] == [
        ("execution", "warning"),
        ("escalation", "critical"),
    ]
    assert len(heard("fleet")) <= 3
    assert sum(body["executions"] for body in heard("fleet")) == 200
    assert not any(PRIVATE.encode() in request.body for request in receiver.requests)
