"""Who makes a request, and what they may do. A token, a session and a sign-in proxy each give a Caller."""

from collections.abc import Sequence
from dataclasses import dataclass

import msgspec
from aiohttp import web

from wastewatch.analysis.sums import list_projects
from wastewatch.schemas.event import PROJECT_RULE, StoredProject
from wastewatch.settings.web import Grant, Need, Token, WebSettings
from wastewatch.sinks.clickhouse.database import Database
from wastewatch.web.refusal import RefusalError

_MAX_USER_CHARS = 200


@dataclass(frozen=True)
class Caller:
    grants: Sequence[Grant] = ()
    user: str = ""
    """As the proxy names them."""

    @property
    def tokens(self) -> list[Token]:
        return [grant for grant in self.grants if isinstance(grant, Token)]

    def granted(self, *needs: Need) -> list[Grant]:
        """Those that meet one of the needs."""
        return [grant for grant in self.grants if any(map(grant.allows, needs))]

    def may(self, project: str, need: Need) -> bool:
        return any(grant.covers(project) for grant in self.granted(need))

    def projects(self, *needs: Need) -> list[str] | None:
        """None for all."""
        grants = self.granted(*needs)
        if any(grant.all_projects for grant in grants):
            return None
        return sorted({grant.project for grant in grants if grant.project})

    def readable_projects(self, database: Database) -> list[str]:
        """Blocks."""
        named = self.projects("read")
        return list_projects(database) if named is None else named

    def actor(self, project: str | None = None) -> str:
        """For the record of a change. Of a session's tokens, it names the one that allows the change."""
        tokens = (token for token in self.tokens if not project or (token.covers(project) and token.allows("change")))
        return self.user or next((token.label for token in tokens), "")


NOBODY = Caller()
_ANYONE = Caller([Grant(all_projects=True, access="read-write"), Grant(access="metrics")])


def without_a_token(request: web.Request, settings: WebSettings) -> Caller | None:
    """Anyone on an open server, or the user whom the proxy names. Raises RefusalError.

    Only the connection's own address counts. X-Forwarded-For and its like say whatever the sender wants.
    """
    if settings.is_open:
        return _ANYONE
    proxy = settings.auth_proxy
    if not (proxy.user_header and proxy.groups_header and proxy.connects_from(request.remote)):
        return None
    user = "".join(filter(str.isprintable, _only(request, proxy.user_header))).strip()[:_MAX_USER_CHARS]
    groups = {group.strip() for group in _only(request, proxy.groups_header).split(proxy.groups_separator)}
    return Caller([grant for grant in proxy.grants if grant.group in groups], user) if user else None


def _only(request: web.Request, header: str) -> str:
    """Of two, one may be the visitor's own, which the proxy has passed on."""
    values = request.headers.getall(header, [""])
    if len(values) > 1:
        raise RefusalError(400, f"the header {header} came more than once; the sign-in proxy has to replace it")
    return values[0]


def checked_project(name: str) -> str:
    """Of one that may be stored. What makes a new project checks its name itself. Raises RefusalError."""
    try:
        return str(msgspec.convert(name, StoredProject))
    except (msgspec.ValidationError, UnicodeError):
        raise RefusalError(400, PROJECT_RULE) from None
