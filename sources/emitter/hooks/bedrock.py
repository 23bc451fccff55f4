"""boto3's Bedrock runtime client."""

import inspect
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

from wastewatch.sources.emitter.attempt import RequestScope
from wastewatch.sources.emitter.emitter import Emitter
from wastewatch.sources.emitter.hooks.request_filter import Replacement, body_bytes, is_watched
from wastewatch.sources.emitter.hooks.taps import Urllib3Tap, aws_events
from wastewatch.sources.emitter.instrumented import Recorder, instrumented
from wastewatch.sources.providers.apis.bedrock_invoke import TIER_HEADERS


def hook_bedrock(client: Any, emitter: Emitter) -> None:
    service = client.meta.service_model.service_name
    if service != "bedrock-runtime":
        raise TypeError(f"wrap() takes boto3's bedrock-runtime client, not its {service} client")
    endpoint = client._endpoint
    if inspect.iscoroutinefunction(type(endpoint)._send):
        raise TypeError("wrap() takes boto3's client, not aiobotocore's; report those calls with record()")
    endpoint._send = partial(_send, emitter, lambda request: type(endpoint)._send(endpoint, request))


def botocore_methods(endpoints: Any) -> Iterator[Replacement]:
    """Above urllib3, because botocore would retry a stop that came from there."""
    original = endpoints.Endpoint._send

    def send(endpoint: Any, request: Any) -> Any:
        return _send(instrumented, partial(original, endpoint), request)

    yield endpoints.Endpoint, "_send", send


def _send(recorder: Recorder, send: Callable[[Any], Any], request: Any) -> Any:
    """One attempt. botocore passes on an exception that it does not know, with no retry."""
    attempt = recorder.begin(request.url, body_bytes(request.body)) if is_watched(request.method, request.url) else None
    if attempt is None:
        return send(request)
    with RequestScope(attempt):
        response = send(request)
    attempt.response_headers = {name: response.headers[name] for name in TIER_HEADERS if name in response.headers}
    content_type = response.headers.get("Content-Type", "")
    attempt.answered(response.status_code, content_type, aws_events if "eventstream" in content_type else None)
    if request.stream_output:
        response.raw = Urllib3Tap(response.raw, attempt)
    else:
        attempt.add(response.content)
        attempt.finish()
    return response
