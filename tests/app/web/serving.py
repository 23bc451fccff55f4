"""The real server in a thread, and a plain client for it."""

import http.client
import json
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from typing import NamedTuple

from tests.support.processes import wait_for
from tests.support.topics import read_topic
from wastewatch.schemas.codec import Origin, decode_event
from wastewatch.web.server import run_server
from wastewatch.web.tokens import hashed

NDJSON = {"Content-Type": "application/x-ndjson"}
TOKENS = [
    {"project": "support", "access": "write", "sha256": hashed("support-write")},
    {"project": "support", "access": "read", "sha256": hashed("support-read")},
    {"project": "support", "access": "read-write", "sha256": hashed("support-both"), "name": "cx-lead"},
    {"project": "billing", "access": "read-write", "sha256": hashed("billing-both")},
    {"access": "metrics", "sha256": hashed("metrics")},
    {"all_projects": True, "access": "read", "sha256": hashed("finance")},
]


def bearer(secret):
    return {"Authorization": f"Bearer {secret}"}


def call_line(number=0, **fields):
    return {
        "execution_id": "ticket-42",
        "timestamp": 1_760_000_000 + number,
        "url": "https://api.openai.com/v1/chat/completions",
        "status": 200,
        "request": {"model": "gpt-4o", "messages": [{"role": "user", "content": f"question {number}"}]},
        "response": {
            "id": f"reply-{number}",
            "model": "gpt-4o",
            "choices": [{"message": {"role": "assistant", "content": "An answer."}}],
            "usage": {"prompt_tokens": 1000, "completion_tokens": 100},
        },
    } | fields


def ndjson(lines):
    return "".join(f"{line if isinstance(line, str) else json.dumps(line)}\n" for line in lines).encode()


class Reply(NamedTuple):
    status: int
    headers: http.client.HTTPMessage
    body: bytes

    @property
    def json(self):
        return json.loads(self.body)

    @property
    def text(self):
        return self.body.decode()


class Server(NamedTuple):
    url: str
    settings: object

    def connect(self):
        return http.client.HTTPConnection(self.url.removeprefix("http://"), timeout=600)

    def request(self, method, path, body=None, headers=None):
        with closing(self.connect()) as connection:
            connection.request(method, path, body, headers or {})
            reply = connection.getresponse()
            return Reply(reply.status, reply.headers, reply.read())

    def get(self, path, headers=None):
        return self.request("GET", path, None, headers)

    def post(self, path, body, headers=None):
        return self.request("POST", path, body, headers)

    def post_lines(self, lines, headers=None):
        return self.post("/v1/calls", ndjson(lines), NDJSON | (headers or {}))

    def published(self):
        messages = read_topic(self.settings, self.settings.topics.calls)
        return [decode_event(message.value(), Origin("", 0, 0, 0)) for message in messages]


@contextmanager
def in_thread(run):
    """Calls `run(stop)`, and raises what it raised once the block has ended."""
    stop = threading.Event()
    with ThreadPoolExecutor(1) as thread:
        running = thread.submit(run, stop)
        try:
            yield running
        finally:
            stop.set()
        running.result()


@contextmanager
def serving(settings, database):
    urls = []
    with in_thread(lambda stop: run_server(settings, stop, database, urls.append)) as running:
        wait_for(lambda: urls or (running.done() and running.result()), what="the server")
        yield Server(urls[0], settings)


def multipart(*files, **fields):
    """The body and headers of an upload. Each file is a name and its bytes."""
    parts = [(f'name="{name}"', value.encode()) for name, value in fields.items()]
    parts += [(f'name="file"; filename="{name}"', content) for name, content in files]
    body = b"".join(
        f"--part\r\nContent-Disposition: form-data; {about}\r\n\r\n".encode() + value + b"\r\n"
        for about, value in parts
    )
    return body + b"--part--\r\n", {"Content-Type": "multipart/form-data; boundary=part"}
