"""What a program may ask of the routes, and which requests a browser may make at all."""

import logging
from urllib.parse import urlsplit

from aiohttp import web

from wastewatch.settings import Settings
from wastewatch.settings.web import Need, WebSettings, access_for, is_loopback
from wastewatch.web.callers import Caller, checked_project, without_a_token
from wastewatch.web.parts import PARTS
from wastewatch.web.refusal import RefusalError
from wastewatch.web.tokens import find_token

log = logging.getLogger(__name__)


def say_if_open(settings: WebSettings) -> None:
    if settings.is_open:
        log.warning(
            "This server is open: anyone on this machine can read and change every project. "
            "To close it, make a token with `wastewatch token PROJECT`"
        )


def authorize(request: web.Request, settings: WebSettings, *needs: Need) -> Caller:
    """The caller, who has to meet one of the needs in some project. `project_of` checks which."""
    caller = _caller(request, settings)
    if caller.granted(*needs):
        return caller
    wanted = " or ".join(map(access_for, needs))
    if caller.user:
        raise RefusalError(403, f"this needs {wanted} access, which none of the groups of {caller.user} has")
    raise RefusalError(403, f"this needs a {wanted} token, not a {caller.tokens[0].access} token")


def project_of(request: web.Request, need: Need, named: str | None) -> str:
    """The named one, or else the caller's own. Naming another is refused, so that nobody changes it unawares."""
    caller = authorize(request, request.app[PARTS].settings, need)
    project = checked_project(named or _own_project(caller, need) or "default")
    if caller.may(project, need):
        return project
    if caller.user:
        raise RefusalError(403, f"none of the groups of {caller.user} has {access_for(need)} access to that project")
    raise RefusalError(403, "the token is for another project")


def imposed_project(request: web.Request, *needs: Need) -> str | None:
    """The project that counts whatever the request says. None if the caller has all, and so may name any."""
    caller = authorize(request, request.app[PARTS].settings, *needs)
    named = request.query.get("project")
    return named if named in (caller.projects(*needs) or ()) else _own_project(caller, *needs)


def projects_of(request: web.Request) -> list[str]:
    """All that the caller may read. Blocks."""
    parts = request.app[PARTS]
    return authorize(request, parts.settings, "read").readable_projects(parts.database)


def actor_of(request: web.Request) -> str:
    """Who makes the request, for the record of a change. Empty on an open server."""
    return _caller(request, request.app[PARTS].settings).actor()


def _caller(request: web.Request, settings: WebSettings) -> Caller:
    """A token of this server's comes first. Any other may be one that the proxy passes on from its own sign-in."""
    scheme, _, secret = request.headers.get("Authorization", "").partition(" ")
    is_bearer = scheme.lower() == "bearer"
    if is_bearer and (token := find_token(settings.tokens, secret.strip())):
        return Caller([token])
    if caller := without_a_token(request, settings):
        return caller
    if is_bearer:
        raise RefusalError(401, "the token is not one of this server's")
    raise RefusalError(401, "send a token in the header `Authorization: Bearer TOKEN`")


def _own_project(caller: Caller, *needs: Need) -> str | None:
    projects = caller.projects(*needs)
    if projects and len(projects) > 1:
        raise RefusalError(400, f"name one of your projects with ?project=NAME: {', '.join(projects)}")
    return projects[0] if projects else None


def refuse_other_sites(request: web.Request, settings: Settings) -> None:
    """Turns down what a page on another origin makes a browser send, apart from following a link."""
    # A page can point its own name at 127.0.0.1, and is then of the same origin. Only the Host header tells.
    if settings.is_open and not is_loopback(_host_name(request.host)):
        raise RefusalError(403, "with no tokens set, this server answers only to localhost or a loopback address")
    follows_link = request.method == "GET" and request.headers.get("Sec-Fetch-Dest") == "document"
    if _from_another_origin(request, settings.dashboard_url or "") and not follows_link:
        raise RefusalError(403, "requests from a page on another origin are refused")


def _host_name(authority: str) -> str:
    try:
        return urlsplit(f"//{authority}").hostname or ""
    except ValueError:
        return ""


def _from_another_origin(request: web.Request, dashboard_url: str) -> bool:
    # Browsers send this only to HTTPS and loopback. It is preferred because a proxy may rewrite Host.
    if site := request.headers.get("Sec-Fetch-Site"):
        return site not in ("same-origin", "none")
    origin = request.headers.get("Origin")
    own = {request.host.lower(), urlsplit(dashboard_url).netloc.lower() or request.host.lower()}
    return origin is not None and origin.partition("://")[2].lower() not in own
