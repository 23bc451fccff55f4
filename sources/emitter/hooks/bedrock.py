"""boto3's Bedrock runtime client."""

import inspect
from functools import partial
from typing import Any

from wastewatch.sources.emitter.emitter import Emitter
from wastewatch.sources.emitter.hooks.taps import Urllib3Tap, aws_events


def hook_bedrock(client: Any, emitter: Emitter) -> None:
    service = client.meta.service_model.service_name
    if service != "bedrock-runtime":
        raise TypeError(f"wrap() takes boto3's bedrock-runtime client, not its {service} client")
    endpoint = client._endpoint
    if inspect.iscoroutinefunction(type(endpoint)._send):
        raise TypeError("wrap() takes boto3's client, not aiobotocore's; report those calls with record()")
    endpoint._send = partial(_send, emitter, endpoint)


def _send(emitter: Emitter, endpoint: Any, request: Any) -> Any:
    """One attempt. botocore passes on an exception that it does not know, with no retry."""
    body = request.body.encode() if isinstance(request.body, str) else request.body
    attempt = emitter.begin(request.url, body if isinstance(body, bytes) else b"")
    if attempt is None:
        return type(endpoint)._send(endpoint, request)
    try:
        response = type(endpoint)._send(endpoint, request)
    except BaseException as error:
        attempt.finish(error)
        raise
    content_type = response.headers.get("Content-Type", "")
    attempt.answered(response.status_code, content_type, aws_events if "eventstream" in content_type else None)
    if request.stream_output:
        response.raw = Urllib3Tap(response.raw, attempt)
    else:
        attempt.add(response.content)
        attempt.finish()
    return response
