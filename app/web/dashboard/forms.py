"""What the forms that change something have in common."""

import asyncio
from collections.abc import Callable, Mapping
from contextlib import nullcontext

from aiohttp import web

from wastewatch.web.bodies import read_form
from wastewatch.web.dashboard.page_context import PageContext
from wastewatch.web.dashboard.sessions import may, visitor
from wastewatch.web.dashboard.sign_in import to_sign_in
from wastewatch.web.parts import PARTS
from wastewatch.web.refusal import RefusalError

_FORM_BYTES = 32_768


async def handle_form(
    request: web.Request,
    act: Callable[[PageContext, Mapping[str, str]], web.Response],
    turn: asyncio.Lock | None = None,
) -> web.Response:
    """Has `act` answer off the event loop, if the visitor may change the project of the address.

    A slow change waits for its `turn` without holding a thread.
    """
    parts, project = request.app[PARTS], request.match_info["project"]
    if not may(request, project, "read"):
        return to_sign_in(request)
    context = PageContext(parts.settings, parts.database, project, request.query, changer_of(request, project))
    form = {name: value for name, value in (await read_form(request, _FORM_BYTES)).items() if isinstance(value, str)}
    async with turn or nullcontext():
        return await parts.off_loop(lambda: act(context, form))


def changer_of(request: web.Request, project: str) -> str:
    """The visitor's name, for the record of a change. Raises RefusalError unless they may make one."""
    if not may(request, project, "change"):
        raise RefusalError(403, "nothing was changed, because that needs read-write access to the project")
    return visitor(request).actor(project)
