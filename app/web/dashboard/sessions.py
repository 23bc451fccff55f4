"""Who is signed in. The cookie holds the tokens themselves, so removing one from the settings ends its sessions."""

from urllib.parse import quote, unquote

import msgspec
from aiohttp import web

from wastewatch.schemas.event import Project
from wastewatch.settings.web import Token
from wastewatch.web.parts import PARTS
from wastewatch.web.refusal import RefusalError
from wastewatch.web.tokens import find_token

COOKIE = "wastewatch"
_LIFETIME_SECONDS = 30 * 86_400
_MOST_TOKENS = 40


def signed_in(request: web.Request) -> dict[str, Token]:
    """The cookie's tokens that may read, by their secrets, oldest first."""
    tokens = request.app[PARTS].settings.tokens
    secrets = map(unquote, request.cookies.get(COOKIE, "").split("|")[-_MOST_TOKENS:])
    return {secret: token for secret in secrets if (token := find_token(tokens, secret)) and token.allows("read")}


def may(request: web.Request, project: str, need: str) -> bool:
    """Raises RefusalError if no project can have that name."""
    try:
        msgspec.convert(project, Project)
    except (msgspec.ValidationError, UnicodeError):
        raise RefusalError(400, "a project's name has 1 to 100 characters and no slash") from None
    if not request.app[PARTS].settings.tokens:
        return True
    return any(token.project == project and token.allows(need) for token in signed_in(request).values())


def remember(request: web.Request, response: web.Response, secret: str) -> None:
    """Adds a token to the session: one person can be on call for several projects."""
    secrets = [*(other for other in signed_in(request) if other != secret), secret][-_MOST_TOKENS:]
    response.set_cookie(
        COOKIE,
        "|".join(quote(each, safe="") for each in secrets),
        max_age=_LIFETIME_SECONDS,
        httponly=True,
        # Not Strict: the link in a notification has to arrive signed in.
        samesite="Lax",
        secure=request.headers.get("Origin", "").startswith("https:"),
    )
