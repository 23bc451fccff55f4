"""Who visits the dashboard. For a visitor with tokens, the cookie is a random secret that names a record on the server.

The record has a proof for each token of the session: an HMAC of the token's hash under that secret. So a session opens
nothing once its token has left the settings, and neither a cookie, the settings nor the database alone can make one.
"""

import asyncio
import hmac
from contextlib import suppress
from datetime import timedelta

from aiohttp import web

from wastewatch.settings.web import Need, Token
from wastewatch.sinks.clickhouse.connection.clients import DatabaseError
from wastewatch.web.callers import NOBODY, Caller, checked_project, without_a_token
from wastewatch.web.parts import PARTS
from wastewatch.web.refusal import RefusalError
from wastewatch.web.tokens import hashed, new_secret

COOKIE = "wastewatch"
_LIFETIME = timedelta(days=30)
_SECOND_CLICK = timedelta(minutes=1)
_VISITOR = web.RequestKey("visitor", Caller)


async def load_visitor(request: web.Request) -> None:
    """For `visitor`. The proxy's word comes before a cookie. Raises DatabaseError and RefusalError."""
    settings, secret = request.app[PARTS].settings, request.cookies.get(COOKIE, "")
    if caller := without_a_token(request, settings):
        request[_VISITOR] = caller
    elif secret and settings.tokens:
        request[_VISITOR] = Caller(await asyncio.to_thread(_proven_tokens, request, secret))


def visitor(request: web.Request) -> Caller:
    caller: Caller = request.get(_VISITOR, NOBODY)
    return caller


def signed_in(request: web.Request) -> bool:
    """With a token, or through the proxy."""
    return bool(visitor(request).tokens or visitor(request).user)


def may(request: web.Request, project: str, need: Need) -> bool:
    """Raises RefusalError if no project can have that name."""
    return visitor(request).may(checked_project(project), need)


def readable_projects(request: web.Request) -> list[str]:
    """Those that the visitor may see. Blocks."""
    return visitor(request).readable_projects(request.app[PARTS].database)


def remember(request: web.Request, response: web.Response, secret: str) -> None:
    """Adds a token: one person can be on call for several projects. Blocks.

    The session is a new one, so that a copy of the old cookie does not gain the token.
    """
    hashes = {hashed(secret), *(token.sha256 for token in visitor(request).tokens)}
    if old := request.cookies.get(COOKIE):
        # A second click comes with the cookie that the first has ended, and the browser keeps only the second answer.
        click = f"{old} {secret}"
        if visitor(request).tokens:
            _record(request, click, hashes, _SECOND_CLICK)
        else:
            hashes |= {token.sha256 for token in _proven_tokens(request, click)}
    session = new_secret()
    _record(request, session, hashes, _LIFETIME)
    with suppress(RefusalError):
        end_session(request)
    response.set_cookie(
        COOKIE,
        session,
        max_age=int(_LIFETIME.total_seconds()),
        httponly=True,
        # Not Strict: the link in a notification has to arrive signed in.
        samesite="Lax",
        secure=request.headers.get("Origin", "").startswith("https:"),
    )


def end_session(request: web.Request) -> None:
    """For every copy of the cookie, in every process. Blocks. Raises RefusalError if this process may not."""
    parts, secret = request.app[PARTS], request.cookies.get(COOKIE, "")
    try:
        if secret and parts.records.get(secret) is not None:
            parts.records.end(secret)
    except DatabaseError as error:
        if not error.is_not_allowed:
            raise
        raise RefusalError(403, "this server may only read the database, so sign out where you signed in") from None


def _record(request: web.Request, secret: str, hashes: set[str], lifetime: timedelta) -> None:
    request.app[PARTS].records.add(secret, " ".join(_proof(secret, each) for each in hashes), lifetime)


def _proven_tokens(request: web.Request, secret: str) -> list[Token]:
    parts = request.app[PARTS]
    proofs = (parts.records.get(secret) or "").split()
    return [token for token in parts.settings.tokens if token.allows("read") and _proof(secret, token.sha256) in proofs]


def _proof(secret: str, token_hash: str) -> str:
    return hmac.new(secret.encode(errors="replace"), token_hash.encode(), "sha256").hexdigest()
