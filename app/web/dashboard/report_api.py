"""`GET /v1/report`, and what it shares with the other routes that give figures."""

from collections.abc import Sequence

from aiohttp import web

from wastewatch.analysis.report.projects import build_pooled_report
from wastewatch.analysis.report.report import build_report
from wastewatch.analysis.report.whole import report_json
from wastewatch.runtime.settings import nearest
from wastewatch.web.access import project_of, projects_of
from wastewatch.web.api import json_reply
from wastewatch.web.dashboard.downloads import up_to_date
from wastewatch.web.dashboard.overview import AllProjects
from wastewatch.web.dashboard.selection import PERIOD_KEYS
from wastewatch.web.parts import PARTS
from wastewatch.web.refusal import RefusalError

routes = web.RouteTableDef()


@routes.get("/v1/report")
async def get_report(request: web.Request) -> web.Response:
    parts = request.app[PARTS]

    def answer() -> web.Response:
        projects = asked_projects(request)
        refuse_unknown_keys(request, (*PERIOD_KEYS, "tag", "project"))
        sums = up_to_date(AllProjects(parts.settings, parts.database, projects, request.query).sums, parts.settings)
        report = build_pooled_report(sums, parts.settings) if projects[1:] else build_report(sums, parts.settings)
        if sums.lag_notice:
            report.remarks.insert(0, sums.lag_notice)
        return json_reply(report_json(report, sums))

    return await parts.off_loop(answer)


def asked_projects(request: web.Request) -> list[str]:
    """The one in `?project=`, or else all that the caller may read. Blocks. Raises RefusalError."""
    if named := request.query.get("project"):
        project, readable = project_of(request, "read", named), projects_of(request)
        if project not in (readable or ["default"]):
            raise RefusalError(
                404, f"there is no project {project!r}; {nearest(project, readable[:100] or ['default'])}"
            )
        return [project]
    return projects_of(request) or ["default"]


def refuse_unknown_keys(request: web.Request, keys: Sequence[str]) -> None:
    """A misspelt parameter would otherwise give the right answer to another question."""
    if unknown := next((key for key in request.query if key not in keys), ""):
        raise RefusalError(400, f"there is no parameter {unknown[:40]!r}; {nearest(unknown[:40], keys)}")
