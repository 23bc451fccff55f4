"""Who is signed in. The cookie is a random secret, which names a record on the server's side.

The record has a proof for each token of the session: an HMAC of the token's hash under that secret. So a session opens
nothing once its token has left the settings, and neither a cookie, the settings nor the database alone can make one.
"""

import asyncio
import hmac
from contextlib import suppress
from datetime import timedelta

import msgspec
from aiohttp import web

from wastewatch.analysis.sums import list_projects
from wastewatch.schemas.event import Project
from wastewatch.settings.web import Token
from wastewatch.sinks.clickhouse.connection.clients import DatabaseError
from wastewatch.web.parts import PARTS
from wastewatch.web.refusal import RefusalError
from wastewatch.web.tokens import hashed, new_secret

COOKIE = "wastewatch"
_LIFETIME = timedelta(days=30)
_SIGNED_IN = web.RequestKey("signed_in", dict[str, Token])


async def load_session(request: web.Request) -> None:
    """Looks the cookie up, for `signed_in`. Raises DatabaseError."""
    parts, secret = request.app[PARTS], request.cookies.get(COOKIE, "")
    if secret and parts.settings.tokens and (record := await asyncio.to_thread(parts.records.get, secret)):
        readers, proofs = [token for token in parts.settings.tokens if token.allows("read")], record.split()
        request[_SIGNED_IN] = {token.sha256: token for token in readers if _proof(secret, token.sha256) in proofs}


def signed_in(request: web.Request) -> dict[str, Token]:
    """The session's tokens that may read, by their hashes."""
    return dict(request.get(_SIGNED_IN, {}))


def may(request: web.Request, project: str, need: str) -> bool:
    """Raises RefusalError if no project can have that name."""
    try:
        msgspec.convert(project, Project)
    except (msgspec.ValidationError, UnicodeError):
        raise RefusalError(400, "a project's name has 1 to 100 characters and no slash") from None
    if not request.app[PARTS].settings.tokens:
        return True
    return any(token.project == project and token.allows(need) for token in signed_in(request).values())


def readable_projects(request: web.Request) -> list[str]:
    """Those that the visitor may see. Blocks."""
    parts = request.app[PARTS]
    if parts.settings.tokens:
        return sorted({token.project for token in signed_in(request).values() if token.project})
    return list_projects(parts.database)


def remember(request: web.Request, response: web.Response, secret: str) -> None:
    """Adds a token: one person can be on call for several projects. Blocks.

    The session is a new one, so that a copy of the old cookie does not gain the token.
    """
    records, hashes = request.app[PARTS].records, {*signed_in(request), hashed(secret)}
    session = new_secret()
    records.add(session, " ".join(_proof(session, each) for each in hashes), _LIFETIME)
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


def _proof(secret: str, token_hash: str) -> str:
    return hmac.new(secret.encode(errors="replace"), token_hash.encode(), "sha256").hexdigest()
