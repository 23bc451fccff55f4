"""The Budgets page, and setting a budget on it."""

from collections.abc import Mapping
from datetime import UTC, datetime

from aiohttp import web
from pydantic import ValidationError

from wastewatch.analysis.budgets.settings import Budget
from wastewatch.analysis.budgets.store import in_force, store_budget, stored_budgets
from wastewatch.analysis.budgets.use import read_uses
from wastewatch.runtime.settings import explain
from wastewatch.web.dashboard.forms import handle_form
from wastewatch.web.dashboard.page_context import PageContext, View, project_url
from wastewatch.web.dashboard.renderer import redirect, render

MAX_BUDGETS = 100

routes = web.RouteTableDef()


def budgets(context: PageContext) -> View:
    found = in_force(context.settings, stored_budgets(context.database, context.project), context.project)
    uses = read_uses(context.all_sums, found, datetime.now(UTC))
    if tag := context.tag:
        uses = [[use for use in some if use.tags.get(tag.key, "") == tag.value] for some in uses]
    shown = [(each, some) for each, some in zip(found, uses, strict=True) if some or not context.tag]
    return "budgets", {"budgets": shown, "refusal": "", "typed": {}}


@routes.post("/projects/{project:[^/]+}/budgets")
async def post_budget(request: web.Request) -> web.Response:
    def change(context: PageContext, form: Mapping[str, str]) -> web.Response:
        try:
            _store(context, form)
        except ValueError as error:
            reason = explain(error) if isinstance(error, ValidationError) else str(error)
            template, values = budgets(context)
            return render(request, template, values | {"context": context, "refusal": reason, "typed": form}, 400)
        return redirect(project_url(context.project, "budgets"))

    return await handle_form(request, change)


def _store(context: PageContext, form: Mapping[str, str]) -> None:
    """A form with an `id` changes or removes that budget, and one without sets a new one. Raises ValueError."""
    stored = stored_budgets(context.database, context.project)
    present = {each.budget.id: each.budget for each in in_force(context.settings, stored, context.project)}
    if "id" not in form:
        fields = {"per": form.get("per", "").strip() or None, "tags": _tags(form.get("tags", ""))}
        fields |= {"period": form.get("period", "month")}
    elif form["id"] in present:
        fields = present[form["id"]].model_dump()
    else:
        raise ValueError("that budget is gone; someone may have removed it")
    if "remove" not in form:
        fields |= {"usd": _amount(form.get("usd", ""))}
    budget = Budget.model_validate({**fields, "project": context.project, "block": "block" in form})
    if budget.id not in present and len(stored) >= MAX_BUDGETS:
        raise ValueError(f"a project may have {MAX_BUDGETS} budgets; use `per` for one for each value of a tag")
    store_budget(context.database, budget, remove="remove" in form)


def _amount(text: str) -> str:
    if "," in text:
        raise ValueError("write the limit with no comma, like 1500 or 12.50")
    return text.strip().removeprefix("$")


def _tags(text: str) -> dict[str, str]:
    pairs = [[side.strip() for side in part.split("=", 1)] for part in text.split(",") if part.strip()]
    tags = {pair[0]: pair[-1] for pair in pairs}
    if any(len(pair) != 2 for pair in pairs) or len(tags) < len(pairs):
        raise ValueError("write each tag once, like team=cx, env=prod")
    return tags
