"""Signing in and out."""

import asyncio
import re
from urllib.parse import unquote, urlencode

from aiohttp import web

from wastewatch.schemas.project_paths import project_in
from wastewatch.web.bodies import read_form
from wastewatch.web.dashboard.page_context import project_url
from wastewatch.web.dashboard.renderer import is_browser, redirect, render
from wastewatch.web.dashboard.selection import with_query
from wastewatch.web.dashboard.sessions import COOKIE, end_session, remember, visitor
from wastewatch.web.parts import PARTS
from wastewatch.web.tokens import find_token

PATHS = ("/sign-in", "/sign-out")
_FORM_BYTES = 2**16
_OWN_ADDRESS = re.compile(r"/(?![/\\])[!-~]*")
"""The only kind that sign-in returns to. A browser reads `//` and `/\\` as the start of another host."""
_PROJECT = re.compile(r"/projects/([^/?#]+)")
_REFUSALS = {
    "unknown": "That token is not one of this server's.",
    "ended": "Nothing was changed, because you are no longer signed in. Sign in, and make the change again.",
} | {access: f"That is a {access} token. Signing in needs a read or read-write one." for access in ("write", "metrics")}

routes = web.RouteTableDef()


def to_sign_in(request: web.Request) -> web.Response:
    """For a visitor who may not see what was asked for. The proxy's user has signed in already, and is told so."""
    if visitor(request).user:
        return _no_access(request, _project_of(request.raw_path))
    query = {"next": request.raw_path} if request.raw_path != "/" else {}
    if request.method == "POST" and is_browser(request):
        query = {"next": form_page(request) or request.raw_path, "refused": "ended"}
    return redirect(f"/sign-in?{urlencode(query)}" if query else "/sign-in")


def form_page(request: web.Request) -> str | None:
    """The address of the page that a form was sent from, if the browser gives it."""
    found = re.fullmatch(r"https?://[^/]+(/.*)", request.headers.get("Referer", ""))
    return found[1] if found and _OWN_ADDRESS.fullmatch(found[1]) else None


def _project_of(address: str) -> str | None:
    found = _PROJECT.match(address) if _OWN_ADDRESS.fullmatch(address) else None
    return project_in(unquote(found[1])) if found else None


def _no_access(request: web.Request, wanted: str | None) -> web.Response:
    caller, proxy = visitor(request), request.app[PARTS].settings.auth_proxy
    values = {"user": caller.user, "has_projects": bool(caller.grants), "wanted": wanted}
    return render(request, "no_access", values | {"is_from_proxy": proxy.connects_from(request.remote)}, 403)


def _form(request: web.Request, address: str, refused: str) -> web.Response:
    if not request.app[PARTS].settings.tokens:
        return _no_access(request, None)
    problem = _REFUSALS.get(refused, "")
    values = {"next": address, "wanted": _project_of(address), "problem": problem}
    return render(request, "sign_in", values, 403 if problem else 200)


def _needs_no_token(request: web.Request) -> bool:
    return request.app[PARTS].settings.is_open or bool(visitor(request).user)


@routes.get("/sign-in")
async def get_sign_in(request: web.Request) -> web.Response:
    address = request.query.get("next", "")
    if _needs_no_token(request):
        return redirect(address if _OWN_ADDRESS.fullmatch(address) else "/")
    return _form(request, address, request.query.get("refused", ""))


@routes.post("/sign-in")
async def post_sign_in(request: web.Request) -> web.Response:
    if _needs_no_token(request):
        return redirect("/")
    form = await read_form(request, _FORM_BYTES)
    secret, address = str(form.get("token", "")).strip(), str(form.get("next", ""))
    token = find_token(request.app[PARTS].settings.tokens, secret)
    if token is None or not token.allows("read"):
        refused = token.access if token else "unknown"
        if is_browser(request):
            return redirect(with_query("/sign-in", {"next": address.encode(errors="replace"), "refused": refused}))
        return _form(request, address, refused)
    wanted = _project_of(address)
    if not _OWN_ADDRESS.fullmatch(address) or (wanted and not token.covers(wanted)):
        address = project_url(token.project) if token.project else "/"
    response = redirect(address)
    await asyncio.to_thread(remember, request, response, secret)
    return response


@routes.post("/sign-out")
async def post_sign_out(request: web.Request) -> web.Response:
    await asyncio.to_thread(end_session, request)
    response = redirect("/sign-in")
    response.del_cookie(COOKIE)
    return response
