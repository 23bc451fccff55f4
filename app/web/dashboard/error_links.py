"""What an error page offers: the project's navigation, and the same address without what was wrong with it."""

import re
from contextlib import suppress
from datetime import date
from typing import Any
from urllib.parse import unquote

from aiohttp import web

from wastewatch.analysis.tag import Tag
from wastewatch.schemas.errors import SettingsError
from wastewatch.schemas.project_paths import project_in
from wastewatch.web.dashboard.page_context import PageContext
from wastewatch.web.dashboard.selection import PERIOD_KEYS, choose, with_query
from wastewatch.web.dashboard.sessions import may
from wastewatch.web.parts import PARTS
from wastewatch.web.refusal import RefusalError

_PAGE = re.compile(r"/|/projects/[^/]+(/[a-z-]*)?")
_PROJECT = re.compile(r"/projects/([^/]+)")


def error_links(request: web.Request) -> dict[str, Any]:
    """The values `context`, which is None outside a project that the reader may see, and `links`."""
    path, query = request.rel_url.raw_path, dict(request.query)
    wrong = _wrong_keys(query)
    sound = {key: value for key, value in query.items() if key not in wrong}
    links = {}
    if request.method == "GET" and _PAGE.fullmatch(path):
        swapped = {"since": query.get("until", ""), "until": query.get("since", "")}
        if "since" in wrong and all(swapped.values()) and not _wrong_keys(swapped):
            links[f"Show {swapped['since']} to {swapped['until']}"] = with_query(path, sound | swapped)
        if wrong:
            links["Show the usual period" if "since" in wrong else "Show it unfiltered"] = with_query(path, sound)
        elif "page" in query:
            links["Show the first page"] = with_query(path, sound | {"page": ""})
    return {"context": _context(request, sound), "links": links}


def _wrong_keys(query: dict[str, str]) -> set[str]:
    wrong: set[str] = set()
    try:
        choose(query, date.max)
    except RefusalError:
        wrong |= {*PERIOD_KEYS}
    try:
        if query.get("tag"):
            Tag.parse(query["tag"])
    except SettingsError:
        wrong.add("tag")
    return wrong


def _context(request: web.Request, query: dict[str, str]) -> PageContext | None:
    parts, found = request.app[PARTS], _PROJECT.match(request.rel_url.raw_path)
    with suppress(RefusalError):
        if found and may(request, project_in(unquote(found[1])), "read"):
            context = PageContext(parts.settings, parts.database, project_in(unquote(found[1])), query)
            # Links need only the choice's query, which does not depend on the newest day.
            context.choice = choose(query, context.today)
            return context
    return None
