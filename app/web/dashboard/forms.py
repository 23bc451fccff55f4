"""What the forms that change something have in common."""

from collections.abc import Callable, Mapping

from aiohttp import web

from wastewatch.web.bodies import read_form
from wastewatch.web.dashboard.page_context import PageContext
from wastewatch.web.dashboard.sessions import may
from wastewatch.web.dashboard.sign_in import to_sign_in
from wastewatch.web.parts import PARTS
from wastewatch.web.refusal import RefusalError

_FORM_BYTES = 32_768


async def handle_form(
    request: web.Request, act: Callable[[PageContext, Mapping[str, str]], web.Response]
) -> web.Response:
    """Has `act` answer off the event loop, if the visitor may write to the project of the address."""
    parts, project = request.app[PARTS], request.match_info["project"]
    if not may(request, project, "read"):
        return to_sign_in(request)
    if not may(request, project, "write"):
        raise RefusalError(403, "this change needs a read-write token for the project")
    form = {name: value for name, value in (await read_form(request, _FORM_BYTES)).items() if isinstance(value, str)}
    return await parts.off_loop(lambda: act(PageContext(parts.settings, parts.database, project, request.query), form))
