"""`POST /v1/traces` and `/v1/logs`: OTLP/HTTP, which answers in the encoding of the request."""

import itertools
import logging
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

from aiohttp import web
from google.protobuf.json_format import MessageToDict
from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceResponse
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import (
    ExportTracePartialSuccess,
    ExportTraceServiceResponse,
)

from wastewatch.schemas.event import Event
from wastewatch.sources.notices import Notice, Rejected
from wastewatch.sources.otlp import read_logs, read_traces
from wastewatch.web.access import imposed_project
from wastewatch.web.api import json_reply
from wastewatch.web.parts import PARTS
from wastewatch.web.refusal import RefusalError

PATH = "/v1/traces"
LOGS_PATH = "/v1/logs"
_PROTOBUF = "application/x-protobuf"
_REASONS_SHOWN = 5

log = logging.getLogger(__name__)
_exports_with_remarks = itertools.count(1)

routes = web.RouteTableDef()


@routes.post(PATH)
async def post_traces(request: web.Request) -> web.Response:
    read = partial(read_traces, folder=request.app[PARTS].settings.data_dir)
    return await _take(request, read, ExportTraceServiceResponse(), "rejected_spans")


@routes.post(LOGS_PATH)
async def post_logs(request: web.Request) -> web.Response:
    return await _take(request, read_logs, ExportLogsServiceResponse(), "rejected_log_records")


async def _take(
    request: web.Request, read: Callable[..., Iterable[Event | Rejected]], answer: Any, rejected_field: str
) -> web.Response:
    parts = request.app[PARTS]
    project = imposed_project(request, "write")
    if request.content_type not in (_PROTOBUF, "application/json"):
        raise RefusalError(415, f"Content-Type must be {_PROTOBUF} or application/json")
    protobuf = request.content_type == _PROTOBUF
    notices: list[Notice] = []
    async with parts.limiter.body(request) as body:
        _, rejected = await parts.ingestion.take(
            lambda: read(body, protobuf=protobuf, settings=parts.settings, project=project, notify=notices.append)
        )
    if reasons := list(dict.fromkeys([*(item.reason for item in rejected), *(notice.text for notice in notices)])):
        # Many exporters ignore the answer, so the log tells of it too, ever more rarely.
        if (number := next(_exports_with_remarks)).bit_count() == 1:
            log.warning("%s (exports with usage that is not counted so far: %d)", reasons[0], number)
        # With nothing rejected, OTLP takes the message as a warning.
        setattr(answer.partial_success, rejected_field, len(rejected))
        answer.partial_success.error_message = "; ".join(reasons[:_REASONS_SHOWN])
    if protobuf:
        return web.Response(body=answer.SerializeToString(), content_type=_PROTOBUF)
    return json_reply(MessageToDict(answer))


def failure(request: web.Request, refusal: RefusalError) -> web.Response:
    """A google.rpc.Status with only its message, which is all that OTLP uses."""
    if request.content_type != _PROTOBUF:
        return json_reply({"message": str(refusal)}, refusal.status)
    # Both messages keep their text in field 2, which spares a dependency on Google's common protos.
    status = ExportTracePartialSuccess(error_message=str(refusal))
    return web.Response(body=status.SerializeToString(), status=refusal.status, content_type=_PROTOBUF)
