"""Uploading usage exports, and undoing an import."""

from collections.abc import Mapping
from contextlib import ExitStack
from datetime import datetime, timedelta
from typing import BinaryIO, cast

import msgspec
from aiohttp import web

from wastewatch.analysis.refresh.rounds import refresh
from wastewatch.schemas.hashes import digest
from wastewatch.services.importer import hash_of, import_export
from wastewatch.sinks.clickhouse.imports.history import (
    AlreadyUndoneError,
    Undone,
    UnknownImportError,
    list_imports,
    list_undone,
    undo_import,
)
from wastewatch.sinks.clickhouse.imports.manifest import counting, read_manifest
from wastewatch.sinks.clickhouse.imports.store import Imported
from wastewatch.sources.exports.table import ExportError
from wastewatch.sources.exports.times import DateOrder
from wastewatch.web.bodies import MAX_BODY_BYTES, read_form
from wastewatch.web.dashboard.forms import changer_of, handle_form
from wastewatch.web.dashboard.page_context import PageContext, project_url
from wastewatch.web.dashboard.renderer import is_browser, redirect, render
from wastewatch.web.dashboard.sessions import may, visitor
from wastewatch.web.dashboard.sign_in import to_sign_in
from wastewatch.web.parts import PARTS
from wastewatch.web.refusal import RefusalError
from wastewatch.web.tokens import new_secret

MAX_FILES = 50
_OUTCOME_LIFETIME = timedelta(days=1)
_PATH = "/projects/{project:[^/]+}/upload"
_UNDO_PATH = "/projects/{project:[^/]+}/undo-import"
_DATE_ORDERS: dict[str, DateOrder] = {"day-first": "day-first", "month-first": "month-first"}

routes = web.RouteTableDef()


class _Outcome(msgspec.Struct):
    """What a form did."""

    imported: list[Imported] = []
    problems: list[str] = []
    undone: Undone | None = None
    notice: str = ""


@routes.get(_PATH)
async def get_upload(request: web.Request) -> web.Response:
    project = request.match_info["project"]
    if not may(request, project, "read"):
        return to_sign_in(request)
    secret = request.query.get("outcome")
    return await request.app[PARTS].off_loop(lambda: _page(request, project, _stored_outcome(request, project, secret)))


@routes.post(_PATH)
async def post_upload(request: web.Request) -> web.Response:
    parts, project = request.app[PARTS], request.match_info["project"]
    if not may(request, project, "read"):
        return to_sign_in(request)
    changer_of(request, project)
    with parts.limiter.place(min(request.content_length or MAX_BODY_BYTES, MAX_BODY_BYTES)):
        return await _receive(request, project)


@routes.get(_UNDO_PATH)
async def get_undo(request: web.Request) -> web.Response:
    return redirect(project_url(request.match_info["project"], "upload"))


@routes.post(_UNDO_PATH)
async def post_undo(request: web.Request) -> web.Response:
    def undo(context: PageContext, form: Mapping[str, str]) -> web.Response:
        project = context.project
        try:
            undone = undo_import(context.database, project, form.get("id", ""), context.actor, _imported_at(form))
        except AlreadyUndoneError as error:
            return _answer(request, project, _Outcome(notice=f"{error}. Nothing more was changed."))
        except UnknownImportError:
            problem = "Nothing was changed, because that import is no longer there. The present ones are below."
            return _answer(request, project, _Outcome(problems=[problem]), 404)
        return _answer(request, project, _Outcome(undone=undone))

    return await handle_form(request, undo, request.app[PARTS].importing)


def _imported_at(form: Mapping[str, str]) -> datetime | None:
    try:
        return datetime.fromisoformat(form["imported_at"]) if "imported_at" in form else None
    except ValueError:
        raise RefusalError(400, "the form cannot be read") from None


async def _receive(request: web.Request, project: str) -> web.Response:
    parts = request.app[PARTS]
    try:
        form = await read_form(request, MAX_BODY_BYTES)
    except RefusalError as refusal:
        problem = f"Nothing was imported: {refusal}. The command `wastewatch import` takes files of any size."
        status = refusal.status
        return await parts.off_loop(lambda: _answer(request, project, _Outcome(problems=[problem]), status))
    with ExitStack() as cleanup:
        for field in form.values():
            if isinstance(field, web.FileField):
                cleanup.callback(field.file.close)
        project = str(form.get("project", "")).strip() or project
        changer_of(request, project)
        files = [field for field in form.getall("file", []) if isinstance(field, web.FileField)]
        dates = _DATE_ORDERS.get(str(form.get("dates", "")))

        def in_turn() -> web.Response:
            # The two requests of a double click may reach two servers.
            with parts.database.lock(f"upload_{digest(project)}"):
                return _import(request, project, files, dates, str(form.get("form", "")))

        async with parts.importing:
            return await parts.off_loop(in_turn)


def _import(
    request: web.Request, project: str, files: list[web.FileField], dates: DateOrder | None, form_id: str
) -> web.Response:
    if not 1 <= len(files) <= MAX_FILES:
        return _answer(request, project, _Outcome(problems=[f"Choose from 1 to {MAX_FILES} files."]), 400)
    parts = request.app[PARTS]
    # A double click sends the form twice, and the browser shows only the second answer.
    sending = form_id and repr(
        [form_id, dates, [(each.filename, hash_of(cast("BinaryIO", each.file))) for each in files]]
    )
    if sending and (first := _standing_outcome(request, project, sending)):
        return _answer(request, project, first)
    imported, problems, actor = [], [], changer_of(request, project)
    for field in files:
        name = field.filename[:200].encode(errors="replace").decode()
        try:
            stream = cast("BinaryIO", field.file)
            imported.append(import_export(parts.database, parts.settings, stream, name, project, dates, actor))
        except ExportError as error:
            problems.append(f"Nothing was imported from {str(error).replace('with --dates', 'under Dates')}")
    outcome = _Outcome(imported, problems)
    if sending and imported:
        parts.records.add(sending, msgspec.json.encode(outcome).decode(), _OUTCOME_LIFETIME, project)
    return _answer(request, project, outcome, 200 if imported else 400)


def _standing_outcome(request: web.Request, project: str, sending: str) -> _Outcome | None:
    """What the same form did with the same files, unless that has been undone or replaced since."""
    outcome = _stored_outcome(request, project, sending)
    if not outcome.imported:
        return None
    imports = read_manifest(request.app[PARTS].database, project).imports
    counted = {entry.rows_id for entry in counting(imports)}
    standing = {entry.import_id for entry in imports if entry.rows_id in counted}
    return outcome if all(each.import_id in standing for each in outcome.imported if each.rows) else None


def _answer(request: web.Request, project: str, outcome: _Outcome, status: int = 200) -> web.Response:
    if outcome.imported or outcome.undone:
        # Whoever has changed the imports looks at the overview next.
        refresh(request.app[PARTS].database, request.app[PARTS].settings, [project])
    if not is_browser(request):
        return _page(request, project, outcome, status)
    secret = new_secret()
    request.app[PARTS].records.add(secret, msgspec.json.encode(outcome).decode(), _OUTCOME_LIFETIME, project)
    return redirect(project_url(project, "upload", outcome=secret))


def _stored_outcome(request: web.Request, project: str, secret: str | None) -> _Outcome:
    """Empty if the secret names none, or one that has expired."""
    text = request.app[PARTS].records.get(secret, project) if secret else None
    return msgspec.json.decode(text, type=_Outcome) if text else _Outcome()


def _page(request: web.Request, project: str, outcome: _Outcome, status: int = 200) -> web.Response:
    parts = request.app[PARTS]
    imports = list_imports(parts.database, project)
    values = {
        "context": PageContext(parts.settings, parts.database, project, request.query),
        "has_one_project": visitor(request).projects("change") == [project],
        **msgspec.structs.asdict(outcome),
        "imports": imports,
        "undone_imports": list_undone(parts.database, project),
        # Every import changes it, so a form that comes twice with one id was sent without seeing the first answer.
        "form_id": digest(repr([(each.import_id, each.imported_at) for each in imports])),
        "limit_mb": MAX_BODY_BYTES // 2**20,
    }
    return render(request, "upload", values, status)
