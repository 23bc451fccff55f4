"""One database and two servers on it, with tokens and without, that the tests of a module share."""

import html
import json
import re
import uuid
from contextlib import ExitStack
from typing import NamedTuple
from urllib.parse import urlencode

import pytest

from tests.app.web.serving import TOKENS, Server, call_line, serving
from tests.support.engine import apply_event
from tests.support.stored import writer_for
from wastewatch.settings import Settings
from wastewatch.sources.files.call_log import read_record
from wastewatch.streams.engine.engine import Engine
from wastewatch.streams.engine.state import State

FORM = {"Content-Type": "application/x-www-form-urlencoded"}


class Site(NamedTuple):
    open: Server
    guarded: Server
    database: object

    def store(self, project, lines):
        """One execution's lines, with what the real rules find in them. Returns the detections' messages."""
        events = [read_record(line, self.open.settings, project) for line in lines]
        engine, state, writer = Engine(self.open.settings), State(), writer_for(self.database)
        detections = [found for event in events for found in apply_event(engine, state, event)] + engine.flush(state)
        writer.write_events(events)
        writer.write_detections(detections)
        return detections

    def sign_in(self, secret, headers=None, **fields):
        return self.guarded.post("/sign-in", urlencode({"token": secret, **fields}), FORM | (headers or {}))

    def session(self, secret, headers=None):
        """The header that a browser would send after signing in."""
        return {"Cookie": self.sign_in(secret, headers).headers["Set-Cookie"].partition(";")[0]}


@pytest.fixture(scope="module")
def site(broker, shared_storage):
    where, database = shared_storage
    common = where | {"kafka": broker, "kafka_timeout_seconds": 30, "port": 0, "topic_partitions": 1}
    common["topic_prefix"] = f"test-{uuid.uuid4().hex[:12]}"
    with ExitStack() as stack:
        servers = [stack.enter_context(serving(Settings(**common, tokens=given), database)) for given in ([], TOKENS)]
        yield Site(*servers, database)


def loop(calls=8, tool="read_file", model="gpt-4o", start=0, **fields):
    """An agent that calls one tool with one result every two seconds. On gpt-4o each call costs $0.26."""
    messages = [{"role": "user", "content": "Find the invoice."}]
    for number in range(calls):
        call = {
            "id": f"call_{number}",
            "type": "function",
            "function": {"name": tool, "arguments": json.dumps({"a": 1})},
        }
        message = {"role": "assistant", "content": None, "tool_calls": [call]}
        usage = {"prompt_tokens": 100_000, "completion_tokens": 1000, "prompt_tokens_details": {"cached_tokens": 0}}
        reply = {"choices": [{"message": message}], "usage": usage}
        yield call_line(start + 2 * number, request={"model": model, "messages": messages}, response=reply, **fields)
        messages = [*messages, message, {"role": "tool", "tool_call_id": call["id"], "content": "No such file"}]


def words(reply):
    """The text of a page, on one line."""
    return " ".join(html.unescape(re.sub(r"<[^>]*>", " ", reply.text.replace("<wbr>", ""))).split())


def links(reply):
    return [html.unescape(link).partition("#")[0] for link in re.findall(r'href="(/[^"]*)"', reply.text)]


def form_in(reply, button):
    """What a browser would send for the first button with that text."""
    for form in re.findall(r"<form.*?</form>", reply.text, re.DOTALL):
        if pressed := re.search(rf"<button([^>]*)>{button}</button>", form):
            fields = [
                each for each in re.findall(r"<input([^>]*)>", form) if "checkbox" not in each or " checked" in each
            ]
            found = [dict(re.findall(r'(\w+)="([^"]*)"', each)) for each in (*fields, pressed[1])]
            return {each["name"]: html.unescape(each.get("value", "on")) for each in found if "name" in each}
    raise AssertionError(f"no button {button!r} in: {words(reply)}")
