"""What happens around every handler: origin check, visitor, security headers, and errors in the caller's format."""

import logging
import re

from aiohttp import web
from aiohttp.typedefs import Handler

from wastewatch.schemas.errors import WastewatchError
from wastewatch.schemas.project_paths import project_in
from wastewatch.web import otlp
from wastewatch.web.access import refuse_other_sites
from wastewatch.web.api import json_reply
from wastewatch.web.dashboard import renderer, sign_in
from wastewatch.web.dashboard.sessions import load_visitor, visitor
from wastewatch.web.parts import PARTS
from wastewatch.web.refusal import RefusalError

HEADERS = {
    "Content-Security-Policy": "default-src 'none'; style-src 'self'; img-src 'self'; form-action 'self'; "
    "base-uri 'none'; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Cache-Control": "no-store",
    "Server": "wastewatch",
}
_FOR_PROGRAMS = ("/v1/", "/healthz", "/metrics")
_PROJECT = re.compile(r"/projects/[^/]+/")

log = logging.getLogger(__name__)


@web.middleware
async def guard(request: web.Request, handler: Handler) -> web.StreamResponse:
    try:
        refuse_other_sites(request, request.app[PARTS].settings)
        is_page = not request.path.startswith((*_FOR_PROGRAMS, "/static/"))
        response = await (_page(request, handler) if is_page else handler(request))
    except RefusalError as refusal:
        response = _refused(request, refusal)
    except web.HTTPMethodNotAllowed as error:
        response = _refused(request, RefusalError(405, f"this address takes {error.headers['Allow']}"))
        response.headers["Allow"] = error.headers["Allow"]
    except web.HTTPNotFound:
        response = _refused(request, RefusalError(404, "there is nothing at this address"))
    except WastewatchError as error:
        log.error("%s", error)
        response = _refused(request, RefusalError(503, "the database did not answer; the server's log says why"))
    response.headers.update(HEADERS)
    return response


async def _page(request: web.Request, handler: Handler) -> web.StreamResponse:
    """A visitor with no project gets no further than sign-in. Each page checks the project that it shows."""
    await load_visitor(request)
    if "project" in request.match_info:
        request.match_info["project"] = project_in(request.match_info["project"])
    error = request.match_info.http_exception
    if isinstance(error, web.HTTPMethodNotAllowed) and request.method == "GET":
        # A form's address is in the history after a refusal, and a proxy returns to it after its own sign-in.
        project = _PROJECT.match(request.rel_url.raw_path)
        return renderer.redirect(project[0] if project else "/")
    if not (error or visitor(request).grants or request.path in sign_in.PATHS):
        return sign_in.to_sign_in(request)
    return await handler(request)


def _refused(request: web.Request, refusal: RefusalError) -> web.Response:
    if request.path in (otlp.PATH, otlp.LOGS_PATH):
        response = otlp.failure(request, refusal)
    elif request.path.startswith(_FOR_PROGRAMS):
        response = json_reply({"error": str(refusal)}, refusal.status)
    else:
        response = renderer.failure(request, refusal)
    response.headers.update(refusal.headers)
    return response
