"""A month's statement as a page, as a file and as `GET /v1/statement`."""

from collections.abc import Callable
from typing import Any

from aiohttp import web

from wastewatch.analysis.refresh.rounds import current_sums
from wastewatch.analysis.report.shares import tag_keys
from wastewatch.analysis.statement.dimensions import BUILT_IN, Dimension
from wastewatch.analysis.statement.lines import lines_of, total_of
from wastewatch.analysis.statement.month import Month
from wastewatch.analysis.statement.statement import Statement, build_statement
from wastewatch.analysis.sums import Sums
from wastewatch.schemas.errors import SettingsError
from wastewatch.web.api import json_reply
from wastewatch.web.dashboard.downloads import download, up_to_date
from wastewatch.web.dashboard.overview import AllProjects
from wastewatch.web.dashboard.pagination import Pagination
from wastewatch.web.dashboard.renderer import render
from wastewatch.web.dashboard.report_api import asked_projects, refuse_unknown_keys
from wastewatch.web.dashboard.selection import with_query
from wastewatch.web.dashboard.sessions import may, readable_projects
from wastewatch.web.dashboard.sign_in import to_sign_in
from wastewatch.web.parts import PARTS
from wastewatch.web.refusal import RefusalError

_KEYS = ("month", "by", "project", "format")
_LINES = 5000
_OFFERED_KEYS = 200
_OFFERED_MONTHS = 24

routes = web.RouteTableDef()


@routes.get("/v1/statement")
async def get_statement(request: web.Request) -> web.Response:
    def answer() -> web.Response:
        projects = asked_projects(request)
        refuse_unknown_keys(request, _KEYS)
        if request.query.get("format", "json") not in ("json", "csv"):
            raise RefusalError(400, "format must be json or csv")
        if request.query.get("format") == "csv":
            return _file(request, projects)
        return json_reply(_complete(request, projects))

    return await request.app[PARTS].off_loop(answer)


@routes.get("/statement")
async def get_page(request: web.Request) -> web.Response:
    return await _for_reader(request, _page)


@routes.get("/statement.csv")
async def get_file(request: web.Request) -> web.Response:
    return await _for_reader(request, _file)


async def _for_reader(request: web.Request, answer: Callable[[web.Request, list[str]], web.Response]) -> web.Response:
    def checked() -> web.Response:
        named = request.query.get("project")
        projects = [named] if named else readable_projects(request) or ["default"]
        return answer(request, projects) if may(request, projects[0], "read") else to_sign_in(request)

    return await request.app[PARTS].off_loop(checked)


def _file(request: web.Request, projects: list[str]) -> web.Response:
    statement = _complete(request, projects)
    return download(statement.table(), "statement", request.query.get("project"), statement.month, "by", *statement.by)


def _complete(request: web.Request, projects: list[str]) -> Statement:
    month, sums = _selected(request, projects)
    return _built(request, up_to_date(sums, request.app[PARTS].settings), month)


def _selected(request: web.Request, projects: list[str]) -> tuple[Month, Sums]:
    parts = request.app[PARTS]
    try:
        month = Month.parse(request.query.get("month"))
    except SettingsError as error:
        raise RefusalError(400, str(error)) from None
    return month, current_sums(parts.database, parts.settings, projects).during(month.with_previous)


def _built(request: web.Request, sums: Sums, month: Month) -> Statement:
    try:
        by = ",".join(filter(None, request.query.getall("by", [])))
        return build_statement(sums, request.app[PARTS].settings, month, by)
    except SettingsError as error:
        raise RefusalError(400, str(error)) from None


def _page(request: web.Request, projects: list[str]) -> web.Response:
    parts, project = request.app[PARTS], request.query.get("project", "")
    month, sums = _selected(request, projects)
    statement, pagination = _built(request, sums, month), Pagination.requested(request.query, _LINES)
    lines = lines_of(statement)
    shown = pagination.checked(pagination.of(lines))
    others = lines[: (pagination.number - 1) * _LINES] + lines[pagination.number * _LINES :]
    everything = AllProjects(parts.settings, parts.database, projects, {})
    newest = Month.of(everything.newest_day) if everything.newest_day else None
    keys = [str(Dimension(key)) for key in tag_keys(sums)[:_OFFERED_KEYS]]

    def url(path: str = "/statement", /, **query: object) -> str:
        return with_query(path, {"month": month, "by": ",".join(statement.by), "project": project} | query)

    values: dict[str, Any] = {
        "statement": statement,
        "month": month,
        "months": _offered_months(Month.of(everything.today), month, newest),
        "newest": newest,
        "names": list(dict.fromkeys([*keys, *BUILT_IN, *statement.by])),
        "project": project,
        "readable": readable_projects(request),
        "lines": shown,
        "others": total_of(statement, others) if others else None,
        "total": total_of(statement, lines),
        "pagination": pagination,
        "url": url,
    }
    return render(request, "statement", values)


def _offered_months(present: Month, *others: Month | None) -> list[Month]:
    months = [present]
    while len(months) < _OFFERED_MONTHS:
        months.append(months[-1].previous)
    return sorted({*months, *filter(None, others)}, reverse=True)
