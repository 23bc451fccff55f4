"""The Budgets page, and the answers to its forms."""

from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from functools import partial
from typing import Any

from aiohttp import web

from wastewatch.analysis.budgets.changes import ProjectBudgets, UnseenBudgetError, remove_budget, set_budget
from wastewatch.analysis.budgets.settings import Budget
from wastewatch.analysis.budgets.use import Use, read_uses
from wastewatch.analysis.dashboard import sql
from wastewatch.analysis.report.shares import tag_keys
from wastewatch.analysis.sums import Sums
from wastewatch.analysis.tag import Tag
from wastewatch.runtime.settings import nearest
from wastewatch.schemas.errors import SettingsError
from wastewatch.web.dashboard.budget_form import form_of, read_amount, read_budget, tags_text
from wastewatch.web.dashboard.forms import handle_form
from wastewatch.web.dashboard.page_context import PageContext, View, project_url
from wastewatch.web.dashboard.renderer import redirect, render

routes = web.RouteTableDef()


def budgets(context: PageContext) -> View:
    known = ProjectBudgets.read(context.settings, context.database, context.project)
    uses = read_uses(context.all_sums, known.in_force, datetime.now(UTC))
    changes = known.changes
    if tag := context.tag:
        uses = [[use for use in some if use.tags.get(tag.key, "") == tag.value] for some in uses]
    shown = [(each, some) for each, some in zip(known.in_force, uses, strict=True) if some or not tag]
    if tag:
        names = {each.budget.id for each, _ in shown}
        changes = [each for each in changes if each.budget.id in names or each.budget.tags.get(tag.key) == tag.value]
    # A row's link starts a budget of its own for that value.
    typed = {key: context.query[key] for key in ("usd", "period", "tags", "block") if key in context.query}
    values = {"budgets": shown, "known": known, "changes": changes, "refusal": "", "unseen": None, "typed": typed}
    return "budgets", values | {
        "form_of": form_of,
        "tags_text": tags_text,
        "doubts": partial(_doubts, context.all_sums),
    }


def _doubts(sums: Sums, budget: Budget, uses: Sequence[Use]) -> list[str]:
    """Why a budget that counts nothing may never count anything. A new customer's is set before its first call."""
    if any(use.spent.usd or use.spent.has_unpriced for use in uses) or not (budget.per or budget.tags):
        return []
    keys = tag_keys(sums)
    doubts = [
        f"No stored usage has a tag named “{name}”" + (f"; {nearest(name, keys[:20])}" if keys else "")
        for name in filter(None, (budget.per, *budget.tags))
        if name not in keys
    ]
    return doubts or [
        f"No stored usage has the {name} “{value}”. Letter case matters, and commas separate tags."
        for name, value in budget.tags.items()
        if not sums.for_tag(Tag(name, value)).query(sql("has_usage"))
    ]


@routes.post("/projects/{project:[^/]+}/budgets")
async def post_budget(request: web.Request) -> web.Response:
    def change(context: PageContext, form: Mapping[str, str]) -> web.Response:
        def refused(status: int, **why: Any) -> web.Response:
            template, values = budgets(context)
            return render(request, template, values | {"context": context, "typed": form, **why}, status)

        try:
            _change(context, form)
        except SettingsError as error:
            return refused(400, refusal=str(error))
        except UnseenBudgetError as error:
            return refused(409, unseen=error)
        return redirect(project_url(context.project, "budgets"))

    return await handle_form(request, change)


def _change(context: PageContext, form: Mapping[str, str]) -> None:
    """A form with an `id` changes or removes that budget, and one without sets a new one."""
    settings, database, seen = context.settings, context.database, form.get("seen", "")
    if "id" not in form:
        return set_budget(settings, database, read_budget(context.project, form), seen, context.actor)
    known = ProjectBudgets.read(settings, database, context.project)
    if not (found := known.named(form["id"]) or known.last_change(form["id"])):
        raise SettingsError("that budget is no longer there")
    budget = found.budget.model_copy(update={"project": context.project})
    if "remove" in form:
        return remove_budget(settings, database, budget, seen, context.actor)
    wanted = budget.model_copy(update={"usd": read_amount(form.get("usd", "")), "block": "block" in form})
    return set_budget(settings, database, wanted, seen, context.actor)
