"""Who may make a request: the holder of a token or, where none are set, a program on this machine."""

from urllib.parse import urlsplit

import msgspec
from aiohttp import web

from wastewatch.analysis.sums import list_projects
from wastewatch.schemas.event import Project
from wastewatch.settings.web import WebSettings, is_loopback
from wastewatch.web.parts import PARTS
from wastewatch.web.refusal import RefusalError
from wastewatch.web.tokens import find_token


def authorize(request: web.Request, settings: WebSettings, *needs: str) -> str | None:
    """The project of the request's bearer token, which must meet one of the needs. None where no tokens are set."""
    if not settings.tokens:
        return None
    scheme, _, secret = request.headers.get("Authorization", "").partition(" ")
    if scheme.lower() != "bearer":
        raise RefusalError(401, "send a token in the header `Authorization: Bearer TOKEN`")
    token = find_token(settings.tokens, secret.strip())
    if token is None:
        raise RefusalError(401, "the token is not one of this server's")
    if not any(token.allows(need) for need in needs):
        raise RefusalError(403, f"this needs a {' or '.join(needs)} token, not a {token.access} token")
    return token.project


def refuse_other_sites(request: web.Request, settings: WebSettings) -> None:
    """Turns down what a page on another origin makes a browser send, apart from following a link."""
    # A page can point its own name at 127.0.0.1, and is then of the same origin. Only the Host header tells.
    if not settings.tokens and not is_loopback(_host_name(request.host)):
        raise RefusalError(403, "with no tokens set, this server answers only to localhost or a loopback address")
    follows_link = request.method == "GET" and request.headers.get("Sec-Fetch-Dest") == "document"
    if _from_another_origin(request) and not follows_link:
        raise RefusalError(403, "requests from a page on another origin are refused")


def _host_name(authority: str) -> str:
    try:
        return urlsplit(f"//{authority}").hostname or ""
    except ValueError:
        return ""


def _from_another_origin(request: web.Request) -> bool:
    # Browsers send this only to HTTPS and loopback. It is preferred because a proxy may rewrite Host.
    if site := request.headers.get("Sec-Fetch-Site"):
        return site not in ("same-origin", "none")
    origin = request.headers.get("Origin")
    return origin is not None and origin.partition("://")[2].lower() != request.host.lower()


def project_of(request: web.Request, need: str, named: str | None) -> str:
    """The token's. A request that names another is refused, so that nobody changes the wrong project unawares."""
    own = authorize(request, request.app[PARTS].settings, need)
    if own and named and named != own:
        raise RefusalError(403, "the token is for another project")
    try:
        return str(msgspec.convert(own or named or "default", Project))
    except (msgspec.ValidationError, UnicodeError):
        raise RefusalError(400, "a project's name has 1 to 100 characters and no slash") from None


def projects_of(request: web.Request) -> list[str]:
    """All that the request's token may read. Blocks."""
    parts = request.app[PARTS]
    own = authorize(request, parts.settings, "read")
    return [own] if own else list_projects(parts.database)


def actor_of(request: web.Request) -> str:
    """Who makes the request, for the record of a change. Empty on an open server."""
    secret = request.headers.get("Authorization", "").partition(" ")[2]
    token = find_token(request.app[PARTS].settings.tokens, secret.strip())
    return f"token {token.sha256[:8]}" if token else ""
