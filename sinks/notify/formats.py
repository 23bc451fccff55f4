"""The request that each kind of receiver expects."""

import base64
import hashlib
import hmac
import html
from typing import Any

from wastewatch.schemas.codec import json_encoder
from wastewatch.schemas.times import to_datetime
from wastewatch.sinks.notify.messages import NotificationText, inert, notification_text
from wastewatch.sinks.notify.records import Notification
from wastewatch.sinks.notify.settings import Route

_SLACK_TEXT_CHARS = 3000
_PAGERDUTY_SUMMARY_CHARS = 1024


def request_body(notification: Notification, route: Route, dashboard_url: str | None) -> bytes:
    words = notification_text(notification, dashboard_url)
    if route.body_format == "slack":
        return json_encoder.encode(_slack(words))
    if route.body_format == "pagerduty":
        return json_encoder.encode(_pagerduty(notification, words, route))
    return json_encoder.encode(_json(notification, words))


def request_headers(notification: Notification, route: Route, body: bytes, now: float) -> dict[str, str]:
    """As the Standard Webhooks specification has them."""
    headers = {
        "Content-Type": "application/json",
        "User-Agent": "wastewatch",
        "Idempotency-Key": notification.id,
        "Webhook-Id": notification.id,
        "Webhook-Timestamp": str(int(now)),
    }
    if key := route.signing_key():
        signature = hmac.digest(key, f"{notification.id}.{int(now)}.".encode() + body, hashlib.sha256)
        headers["Webhook-Signature"] = f"v1,{base64.b64encode(signature).decode()}"
    return headers


def _json(notification: Notification, words: NotificationText) -> dict[str, Any]:
    return {
        "id": notification.id,
        "type": notification.kind,
        "timestamp": to_datetime(notification.created_at),
        "severity": notification.severity,
        "title": words.title,
        "text": words.text,
        "url": words.link,
        "project": notification.project,
        "problem": notification.problem,
        "regressed": notification.has_regressed,
        "projects": notification.projects,
        "execution_id": notification.execution_id,
        "tags": notification.tags,
        "wasted_usd": notification.wasted_usd,
        "executions": notification.executions,
        "critical_executions": notification.critical_executions,
        "signatures": notification.signatures,
        "lasted_seconds": notification.lasted_seconds,
        "detections": notification.findings,
    }


def _slack(words: NotificationText) -> dict[str, Any]:
    """Users' text goes only where Slack reads no markup."""

    def plain(text: str, most: int = _SLACK_TEXT_CHARS) -> dict[str, Any]:
        return {"type": "plain_text", "text": text if len(text) <= most else text[: most - 1] + "…", "emoji": False}

    sections = ["\n".join(words.happening), f"{words.cost}\n{words.advice}".strip()]
    blocks: list[dict[str, Any]] = [
        {"type": "header", "text": plain(words.title, 150)},
        *({"type": "section", "text": plain(text)} for text in sections if text),
    ]
    if words.tags:
        blocks.append({"type": "context", "elements": [plain(words.tags)]})
    link = f"<{html.escape(words.link or '', quote=False)}|{words.link_text}>"
    if words.link and len(link) <= _SLACK_TEXT_CHARS:
        blocks.append({"type": "section", "text": {"type": "mrkdwn", "text": link, "verbatim": True}})
    return {"text": html.escape(words.title, quote=False), "mrkdwn": False, "unfurl_links": False, "blocks": blocks}


def _pagerduty(notification: Notification, words: NotificationText, route: Route) -> dict[str, Any]:
    assert route.routing_key
    details = {"what": words.happening, "cost": words.cost, "advice": words.advice, "tags": words.tags}
    event = {
        "routing_key": route.routing_key.get_secret_value().strip(),
        "event_action": {"acknowledged": "acknowledge", "resolved": "resolve"}.get(notification.kind, "trigger"),
        "dedup_key": notification.alert or notification.id,
    }
    if event["event_action"] != "trigger":
        return event
    return {
        **event,
        "payload": {
            "summary": words.title[:_PAGERDUTY_SUMMARY_CHARS],
            "source": inert(notification.project) or "wastewatch",
            "severity": notification.severity,
            "timestamp": to_datetime(notification.created_at),
            "class": inert(notification.findings[0].rule),
            "custom_details": {name: value for name, value in details.items() if value},
        },
        "client": "wastewatch",
        "links": [{"href": words.link, "text": words.link_text}] if words.link else [],
    }
