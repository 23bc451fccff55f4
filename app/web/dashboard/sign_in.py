"""Signing in and out."""

import asyncio
import re
from urllib.parse import unquote, urlencode

from aiohttp import web

from wastewatch.web.bodies import read_form
from wastewatch.web.dashboard.page_context import project_url
from wastewatch.web.dashboard.renderer import is_browser, redirect, render
from wastewatch.web.dashboard.selection import with_query
from wastewatch.web.dashboard.sessions import COOKIE, end_session, remember
from wastewatch.web.parts import PARTS
from wastewatch.web.tokens import find_token

_FORM_BYTES = 2**16
_PROJECT_PAGE = re.compile(r"/projects/([^/?#\\]+)(/[a-z]*)?(\?[!-~]*)?")
_REFUSALS = {"unknown": "That token is not one of this server's."} | {
    access: f"That is a {access} token. Signing in needs a read or read-write one." for access in ("write", "metrics")
}

routes = web.RouteTableDef()


def to_sign_in(request: web.Request) -> web.Response:
    return redirect(f"/sign-in?{urlencode({'next': request.raw_path})}")


def _project_of(address: str) -> str | None:
    """None unless it is the address of a project's page, which is the only kind that sign-in returns to."""
    found = _PROJECT_PAGE.fullmatch(address) if re.fullmatch(r"[!-~]+", address) else None
    return unquote(found[1]) if found else None


def _form(request: web.Request, address: str, refused: str) -> web.Response:
    problem = _REFUSALS.get(refused, "")
    values = {"next": address, "wanted": _project_of(address), "problem": problem}
    return render(request, "sign_in", values, 403 if problem else 200)


@routes.get("/sign-in")
async def get_sign_in(request: web.Request) -> web.Response:
    if not request.app[PARTS].settings.tokens:
        return redirect("/")
    return _form(request, request.query.get("next", ""), request.query.get("refused", ""))


@routes.post("/sign-in")
async def post_sign_in(request: web.Request) -> web.Response:
    form = await read_form(request, _FORM_BYTES)
    secret, address = str(form.get("token", "")).strip(), str(form.get("next", ""))
    token = find_token(request.app[PARTS].settings.tokens, secret)
    if token is None or not token.project or not token.allows("read"):
        refused = token.access if token else "unknown"
        if is_browser(request):
            return redirect(with_query("/sign-in", {"next": address.encode(errors="replace"), "refused": refused}))
        return _form(request, address, refused)
    response = redirect(address if _project_of(address) == token.project else project_url(token.project))
    await asyncio.to_thread(remember, request, response, secret)
    return response


@routes.post("/sign-out")
async def post_sign_out(request: web.Request) -> web.Response:
    await asyncio.to_thread(end_session, request)
    response = redirect("/sign-in")
    response.del_cookie(COOKIE)
    return response
