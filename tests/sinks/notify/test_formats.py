import base64
import hashlib
import hmac
import json

import pytest

from tests.support.stored import detection
from wastewatch.schemas.errors import SettingsError
from wastewatch.settings import load_settings
from wastewatch.sinks.notify.formats import request_body, request_headers
from wastewatch.sinks.notify.planner import Planner
from wastewatch.sinks.notify.settings import NotifySettings, Route

URL = "http://127.0.0.1/hook"
DASHBOARD = "https://waste.example.com"
ROUTES = {
    "json": Route(url=URL),
    "slack": Route(url=URL, format="slack"),
    "pagerduty": Route(url=URL, routing_key="k" * 32),
}
MARKUP = "<!channel> @here <https://evil.example|x> [x](https://evil.example) `a` *b*\n\x1b[31m"


def bodies(kind, *detections):
    planner = Planner(NotifySettings(webhook_url=URL))
    for found in detections:
        list(planner.hear(found, 0))
    for now in (10, 1000):
        list(planner.advance(now))
    return [json.loads(request_body(message, ROUTES[kind], DASHBOARD)) for message in planner.outbox.values()]


def test_a_message_says_what_happens_what_it_cost_what_to_do_and_where_to_look():
    found = detection("run/1 &", project="my shop", tags={"team": "search"}, evidence={"raw": "SECRET"})
    (body,) = bodies("json", found)
    assert body["text"].splitlines() == [
        "Warning: tool_loop:read_file in my shop/run/1 &, $0.25 wasted",
        "tool_loop: read_file was called 4 times with the same result.",
        "Wasted so far: $0.25.",
        "What to do: pause for human review.",
        "Tags: team=search",
    ]
    assert body["url"] == f"{DASHBOARD}/projects/my%20shop/execution?id=run%2F1%20%26"
    assert (body["execution_id"], body["wasted_usd"]) == ("run/1 &", 0.25)
    assert "SECRET" not in str(body)


def test_a_summary_and_a_signal_link_to_their_problem():
    _, signal, summary = bodies("json", *map(detection, "abc"), detection(None, "spend_spike", usd="80"))
    assert summary["title"] == "Warning: 2 more executions in default with tool_loop:read_file, $0.50 wasted"
    assert summary["url"] == f"{DASHBOARD}/projects/default/problem?signature=tool_loop%3Aread_file"
    assert signal["execution_id"] is None
    assert signal["title"] == "Warning: spend signal spend_spike in default, about $80.00 more than the week before"
    assert "Estimate: about $80.00 more than the week before." in signal["text"].splitlines()
    assert "avoidable" not in str([signal, summary])
    assert "What to do: Look at what was deployed on those days." in signal["text"]
    assert signal["url"].endswith("/problem?signature=spend_spike")


@pytest.mark.parametrize("kind", ROUTES)
def test_users_names_cannot_mention_anyone_or_add_markup(kind):
    fields = {"project": "<!here>", "tags": {MARKUP: MARKUP}, "note": MARKUP, "suggested_action": MARKUP}
    messages = bodies(kind, *(detection(MARKUP + n, f"{MARKUP}:x", **fields) for n in "12"))
    assert len(messages) == 2
    for body in messages:
        prose = json.dumps([body["title"], body["text"]] if kind == "json" else body)
        for markup in ("<!", "@here", "https://evil", "](", "`", "*", "\\u001b"):
            assert markup not in prose


def test_the_longest_names_stay_within_the_limits_of_slack_and_pagerduty():
    fields = {"project": "&" * 100, "note": "&" * 5000, "tags": {str(n): "é" * 256 for n in range(32)}}
    found = [detection("😀" * 512, f"{n}{'&' * 900}", id=str(n), **fields) for n in range(200)]
    (slack,) = bodies("slack", *found)
    header, *blocks = (block.get("text") or block["elements"][0] for block in slack["blocks"])
    assert 0 < len(header["text"]) <= 150
    assert all(0 < len(block["text"]) <= 3000 for block in blocks)

    (event,) = bodies("pagerduty", *found)
    assert (event["routing_key"], event["event_action"]) == ("k" * 32, "trigger")
    assert event["payload"]["severity"] == "warning"
    assert event["payload"]["source"]
    assert len(event["payload"]["summary"]) <= 1024
    assert len(event["dedup_key"]) <= 255


@pytest.mark.parametrize(("secret", "key"), [("plain words", b"plain words"), ("whsec_c2VjcmV0IQ", b"secret!")])
def test_the_signature_covers_id_time_and_body(secret, key):
    planner = Planner(NotifySettings(webhook_url=URL))
    list(planner.hear(detection(), 0))
    list(planner.advance(10))
    (message,) = planner.outbox.values()
    expected = base64.b64encode(hmac.new(key, f"{message.id}.1700000000.{{}}".encode(), hashlib.sha256).digest())
    signed = request_headers(message, Route(url=URL, secret=secret), b"{}", 1700000000.9)
    assert (signed["Webhook-Signature"], signed["Webhook-Timestamp"]) == (f"v1,{expected.decode()}", "1700000000")
    assert "Webhook-Signature" not in request_headers(message, Route(url=URL), b"{}", 0)


def test_the_format_is_told_from_the_url_or_the_key():
    assert Route(url=" https://hooks.slack.com/services/T/B/x\n").body_format == "slack"
    assert Route(routing_key="k" * 32).address == "https://events.pagerduty.com/v2/enqueue"


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"webhook_url": "hooks.example.com/TOPSECRET"}, "webhook_ settings: url: should be an http"),
        ({"webhook_url": "https://events.pagerduty.com/v2/enqueue"}, "needs a routing_key"),
        ({"routes": [{"format": "slack"}]}, "routes.0: needs a url"),
        ({"routes": [{"url": URL, "min_severity": "info"}]}, "unknown value 'info'"),
        ({"routes": [{"url": URL, "project": "shop"}]}, "did you mean 'projects'"),
    ],
)
def test_a_wrong_route_is_explained_without_its_url(settings, message):
    with pytest.raises(SettingsError, match=message) as caught:
        load_settings(**settings)
    assert "TOPSECRET" not in str(caught.value)
