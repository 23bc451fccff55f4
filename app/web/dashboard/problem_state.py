"""A problem's state on its page, and the form that changes it."""

from collections.abc import Collection, Mapping
from typing import Any

from aiohttp import web

from wastewatch.analysis.problems.transitions import StaleDecisionError, parse_time
from wastewatch.analysis.savings.states import shown_states
from wastewatch.schemas.errors import SettingsError
from wastewatch.services.problem_actions import Decision, change_problem, history_of
from wastewatch.web.dashboard.forms import handle_form
from wastewatch.web.dashboard.page_context import PageContext
from wastewatch.web.dashboard.renderer import redirect
from wastewatch.web.refusal import RefusalError

routes = web.RouteTableDef()


def state_of(context: PageContext, problem: str, signatures: Collection[str] = ()) -> dict[str, Any]:
    """What state.html needs."""
    history = history_of(context.all_sums, context.settings, problem)
    statuses = {status.key: status for status in history.changes[:1]}
    shown = shown_states(context.all_sums, context.settings, statuses, {problem: signatures})[problem]
    return {"history": history, "shown_state": shown}


@routes.post("/projects/{project:[^/]+}/problem-state")
async def post_state(request: web.Request) -> web.Response:
    return await handle_form(request, _change)


def _change(context: PageContext, form: Mapping[str, str]) -> web.Response:
    problem, state = form.get("problem", ""), form.get("state", "")
    until = form.get("until", "") if state == "snoozed" else ""
    fixed_at = form.get("fixed_at") if state == "resolved" else None
    asked = Decision(problem, state, form.get("note"), until, form.get("service"), fixed_at)
    page = {"problem": problem, "at": context.query.get("at")}
    try:
        as_of = parse_time(form["as_of"]) if form.get("as_of") else None
        change_problem(context.database, context.settings, context.project, asked, context.actor, as_of)
    except StaleDecisionError:
        return redirect(f"{context.url('problem', **page, stale=1, note=asked.note)}#state")
    except SettingsError as error:
        raise RefusalError(400, str(error)) from None
    return redirect(f"{context.url('problem', **page)}#state" if asked.service is None else context.url("savings"))
