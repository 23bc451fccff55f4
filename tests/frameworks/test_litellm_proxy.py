"""LiteLLM's real proxy, set up by the recipes, between a client, the stand-in provider and the real server."""

import json
import os
import secrets
import socket
import subprocess
import urllib.error
import urllib.request
from contextlib import suppress

import pytest

from tests.app.web.shared_site import site  # noqa: F401
from tests.frameworks.environment import PYTHON
from tests.frameworks.model import answer
from tests.sources.emitter.provider import INPUT, OUTPUT, Provider
from tests.support.processes import wait_for
from tests.support.recipes import exported, snippet
from tests.support.spend import shared_storage  # noqa: F401
from wastewatch.schemas.codec import encode_event
from wastewatch.schemas.event import Usage
from wastewatch.services.scanner import scan

pytestmark = pytest.mark.frameworks

CALLBACK, SPANS = "LiteLLM's proxy", "LiteLLM's proxy over OpenTelemetry"
KEY, WRONG_KEY = "sk-team-key-0123456789", "a-secret-for-something-else"
CACHED, STEPS = 1024, 7
SCHEMA = {"type": "object", "properties": {}}
# Teams and their keys live in a database. This gives the proxy the same facts without one.
KEYS = f"""
from litellm.proxy._types import UserAPIKeyAuth

async def check(request, api_key):
    if api_key != {KEY!r}:
        raise Exception("unknown key")
    return UserAPIKeyAuth(api_key=api_key, key_alias="nightly", team_alias="search", user_email="someone@example.com")
"""


def with_cache(path, request):
    reply = answer(path, request)
    if isinstance(reply, dict) and "choices" in reply:
        reply["usage"]["prompt_tokens_details"] = {"cached_tokens": CACHED}
    return reply


def configuration(provider, url):
    """Both recipes in one proxy, which is slow to start. JSON is YAML."""
    callback, spans = (snippet(heading, "yaml", url, "support-write") for heading in (CALLBACK, SPANS))
    both = callback.replace("[wastewatch]", f"[wastewatch, {spans.partition('[')[2].strip()}\n  cache: true")
    both = both.replace("cache: true", "cache: true\n  cache_params: {type: local, mode: default_off}")
    routes = {"fast": ("openai/gpt-4o", "/v1"), "smart": ("anthropic/claude-sonnet-4-6", "")}
    models = [
        {"model_name": alias, "litellm_params": {"model": model, "api_base": provider.url + path, "api_key": "dummy"}}
        for alias, (model, path) in routes.items()
    ]
    return f"{both}model_list: {json.dumps(models)}\ngeneral_settings: {{custom_auth: keys.check}}\n"


class Client:
    def __init__(self, url):
        self.url, self.requests = url, 0

    def is_up(self):
        with suppress(OSError), urllib.request.urlopen(f"{self.url}/health/liveliness"):
            return True

    def post(self, path, session, key=KEY, **body):
        headers = {"Content-Type": "application/json", "Authorization": f"Bearer {key}"}
        headers |= {"x-litellm-session-id": session, "x-litellm-customer-id": "acme"}
        self.requests += 1
        request = urllib.request.Request(f"{self.url}/v1/{path}", json.dumps(body).encode(), headers)
        with urllib.request.urlopen(request) as reply:
            return reply.read() if body.get("stream") else json.load(reply)


def asking(text):
    return [{"role": "user", "content": text}]


def make_calls(client):
    chat, claude, responses = (asking("Look for ever.") for _ in range(3))
    tool = {"name": "track_parcel", "parameters": SCHEMA}
    for _ in range(STEPS):
        tools = [{"type": "function", "function": tool}]
        reply = client.post("chat/completions", "chat", model="fast", messages=chat, tools=tools)
        message = reply["choices"][0]["message"]
        chat += [message, {"role": "tool", "tool_call_id": message["tool_calls"][0]["id"], "content": "none"}]

        tools = [{"name": "track_parcel", "input_schema": SCHEMA}]
        [use] = client.post("messages", "messages", model="smart", max_tokens=99, messages=claude, tools=tools)[
            "content"
        ]
        result = {"type": "tool_result", "tool_use_id": use["id"], "content": "none"}
        claude += [{"role": "assistant", "content": [use]}, {"role": "user", "content": [result]}]

        tools = [{"type": "function"} | tool]
        [item] = client.post("responses", "responses", model="fast", input=responses, tools=tools)["output"]
        responses += [item, {"type": "function_call_output", "call_id": item["call_id"], "output": "none"}]
    client.post("chat/completions", "stream", model="smart", messages=asking("Hello"), stream=True)
    for _ in range(2):
        client.post("chat/completions", "cache", model="fast", messages=asking("Hello"), cache={"use-cache": True})
    with pytest.raises(urllib.error.HTTPError) as refused:
        client.post("chat/completions", "refused", WRONG_KEY, model="fast", messages=asking("Hello"))
    refused.value.close()


@pytest.fixture(scope="module")
def published(site, tmp_path_factory):  # noqa: F811
    """The events that the server put into Kafka: from the callback, and from spans."""
    folder, server = tmp_path_factory.mktemp("proxy"), site.guarded
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    with Provider(with_cache) as provider:
        (folder / "config.yaml").write_text(configuration(provider, server.url))
        (folder / "keys.py").write_text(KEYS)
        env = {
            "PATH": os.environ["PATH"],
            "HOME": str(folder),
            # The stand-in refuses to be a proxy, so nothing leaves the machine.
            "HTTPS_PROXY": provider.url,
            "LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS": "True",
            "LITELLM_LOCAL_MODEL_COST_MAP": "True",
            "LITELLM_MASTER_KEY": f"sk-{secrets.token_hex(24)}",
            "DEFAULT_FLUSH_INTERVAL_SECONDS": "1",
            "OTEL_BSP_SCHEDULE_DELAY": "500",
        }
        for heading in (CALLBACK, SPANS):
            env |= exported(snippet(heading, "sh", server.url, "support-write"))
        words = ["--config", "config.yaml", "--host", "127.0.0.1", "--port", str(port), "--telemetry", "False"]
        client = Client(f"http://127.0.0.1:{port}")

        def both_ways():
            events = server.published()
            ways = [[event for event in events if event.api == api] for api in ("litellm", "otlp.gen_ai")]
            return all(len(way) >= client.requests for way in ways) and ways

        with subprocess.Popen([PYTHON.with_name("litellm"), *words], cwd=folder, env=env) as proxy:
            try:
                wait_for(lambda: client.is_up() or proxy.poll() is not None, 240, what="the proxy")
                assert proxy.poll() is None, "the proxy did not start"
                make_calls(client)
                return dict(zip(("callback", "spans"), wait_for(both_ways, what="the proxy's calls"), strict=True))
            finally:
                proxy.kill()


def of(events, execution):
    return sorted((event for event in events if event.execution_id == execution), key=lambda event: event.timestamp)


@pytest.mark.parametrize("way", ["callback", "spans"])
def test_calls_have_their_session_owner_model_and_cache_counts(published, way):
    events = published[way]
    for execution, model in [("chat", "gpt-4o"), ("messages", "claude-sonnet-4-6"), ("responses", "gpt-4o")]:
        told = [(e.project, e.model, e.usage.input_tokens, e.tool_calls[0].name) for e in of(events, execution)]
        assert told == [("support", model, INPUT, "track_parcel")] * STEPS
    for event in events:
        if event.succeeded:
            assert event.tags.items() >= {"team": "search", "key": "nightly", "customer": "acme"}.items()
    assert [event.usage for event in of(events, "cache")] == [Usage(INPUT, OUTPUT, CACHED), Usage(0, 0)]
    assert [(e.provider, e.usage.output_tokens, e.answered) for e in of(events, "stream")] == [
        ("anthropic", OUTPUT, True)
    ]


@pytest.mark.parametrize("way", ["callback", "spans"])
def test_each_loop_is_found(published, way, site):  # noqa: F811
    result = scan(sorted(published[way], key=lambda event: event.timestamp), site.guarded.settings)
    looping = {found.execution_id for found in result.detections if found.rule == "loops"}
    assert looping == {"chat", "messages", "responses"}


def test_a_call_that_arrives_both_ways_has_one_id(published):
    callback, spans = ({(e.execution_id, e.id) for e in events if e.succeeded} for events in published.values())
    assert callback == spans
    assert len(callback) == 3 * STEPS + 3


def test_no_key_or_email_address_is_kept(published):
    for events in published.values():
        assert sum(not event.succeeded for event in events) == 1
        stored = b"".join(map(encode_event, events))
        assert [text for text in (KEY, WRONG_KEY, "someone@") if text.encode() in stored] == []
