import uuid

import pytest

from tests.sources.wire_samples import OPENAI, call, read, sse
from wastewatch.services.scanner import scan
from wastewatch.settings import Settings

REQUEST = {"model": "gpt-5", "input": "Research it.", "background": True}


class Job:
    def __init__(self):
        self.id = f"resp_{uuid.uuid4().hex}"

    def body(self, status, **fields):
        usage = {"input_tokens": 8000, "output_tokens": 1000} if status == "completed" else None
        return {"id": self.id, "model": "gpt-5", "status": status, "background": True, "usage": usage} | fields

    def start(self, status="queued"):
        return call(f"{OPENAI}/responses", REQUEST, self.body(status))

    def poll(self, status="completed", **fields):
        return call(f"{OPENAI}/responses/{self.id}", None, self.body(status, **fields))


def totals(*lines):
    result = scan(map(read, lines), Settings())
    return result.total("calls"), float(result.total("cost_usd")), result.total("unpriced_calls")


@pytest.fixture
def job():
    return Job()


def test_a_polled_response_is_one_call(job):
    refused = job.poll() | {"status": 429, "response": {"error": {"code": "rate_limit_exceeded"}}}
    lines = [job.start(), job.poll("in_progress"), refused, job.poll(), job.poll()]
    assert totals(*lines) == totals(*(line | {"id": number} for number, line in enumerate(lines))) == (1, 0.02, 0)


def test_it_counts_without_its_start_and_not_without_its_end(job):
    assert totals(job.poll(), job.poll()) == (1, 0.02, 0)
    assert totals(job.start(), job.poll("in_progress")) == (0, 0, 0)


def test_it_belongs_to_the_execution_that_started_it(job):
    start = job.start() | {"execution_id": "starter", "tags": {"team": "research"}}
    assert totals(start, job.poll() | {"execution_id": "a"}, job.poll() | {"execution_id": "b"}) == (1, 0.02, 0)
    fetched = read(job.poll())
    assert (fetched.execution_id, fetched.tags, fetched.prompt.text) == ("starter", start["tags"], "Research it.")
    assert read(job.poll() | {"project": "other"}).prompt is None


def test_a_stream_that_broke_is_counted_when_it_is_resumed(job):
    broken = job.start() | {"response": sse({"response": job.body("in_progress")}), "error": "ReadTimeout"}
    resumed = job.poll() | {"response": sse({"response": job.body("completed")})}
    assert totals(broken, resumed) == (1, 0.02, 0)


def test_fetching_what_was_counted_already_adds_nothing(job):
    assert totals(job.start("completed") | {"id": "mine"}, job.poll()) == (1, 0.02, 0)
    assert totals(Job().poll(background=False), Job().poll(background=None) | {"id": "mine"}) == (0, 0, 0)


def test_a_cancelled_response_without_usage_is_unpriced(job):
    cancel = job.poll("cancelled")
    assert totals(job.start(), cancel | {"url": f"{cancel['url']}/cancel"}) == (1, 0, 1)


def test_the_same_request_again_and_again_is_still_a_loop():
    lines = [line for job in (Job(), Job(), Job(), Job()) for line in (job.start(), job.poll())]
    assert "loops" in [found.rule for found in scan(map(read, lines), Settings()).detections]
