"""`GET` and `POST /v1/problems`."""

import asyncio
from typing import Any

import msgspec
from aiohttp import web

from wastewatch.analysis.problems.transitions import UnknownProblemError
from wastewatch.analysis.refresh.rounds import current_sums
from wastewatch.schemas.errors import SettingsError
from wastewatch.services.problem_actions import Decision, change_problem, history_of, problems_of
from wastewatch.web.access import actor_of, authorize, project_of
from wastewatch.web.api import json_reply
from wastewatch.web.parts import PARTS
from wastewatch.web.refusal import RefusalError

_BODY_BYTES = 16_384

routes = web.RouteTableDef()


@routes.get("/v1/problems")
async def get_problems(request: web.Request) -> web.Response:
    parts, name = request.app[PARTS], request.query.get("problem")
    project = project_of(request, "read", request.query.get("project"))

    def answer() -> web.Response:
        sums = current_sums(parts.database, parts.settings, [project])
        listed = [each for each in problems_of(sums, parts.settings) if name in (None, each.problem)]
        found: dict[str, Any] = {"project": project, "problems": listed}
        if name is not None:
            history = history_of(sums, parts.settings, name)
            if not (listed or history.fix):
                raise RefusalError(404, "no problem of that name has warned in this project, or been decided on")
            found |= msgspec.structs.asdict(history)
        return json_reply(found)

    return await parts.off_loop(answer)


@routes.post("/v1/problems")
async def post_problem(request: web.Request) -> web.Response:
    parts = request.app[PARTS]
    authorize(request, parts.settings, "change")
    # No form can send this type, nor a script on another origin without asking first.
    if request.content_type != "application/json":
        raise RefusalError(415, "Content-Type must be application/json")
    too_large = RefusalError(413, f"the body is over the limit of {_BODY_BYTES // 1024} KB")
    if (request.content_length or 0) > _BODY_BYTES:
        raise too_large
    async with parts.limiter.body(request) as body:
        if len(body) > _BODY_BYTES:
            raise too_large
        try:
            asked = msgspec.json.decode(body, type=Decision)
        except ValueError as error:
            raise RefusalError(400, f"the body should be JSON with `problem` and `state`: {error}"[:300]) from None
    project = project_of(request, "change", asked.project or request.query.get("project"))
    try:
        arguments = parts.database, parts.settings, project, asked, actor_of(request)
        return json_reply(await asyncio.to_thread(change_problem, *arguments))
    except SettingsError as error:
        raise RefusalError(404 if isinstance(error, UnknownProblemError) else 400, str(error)) from None
