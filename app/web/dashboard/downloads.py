"""What files and answers for programs have in common."""

import re
from dataclasses import replace

from aiohttp import web

from wastewatch.analysis.refresh.rounds import fresh_sums
from wastewatch.analysis.report.csv_tables import Table
from wastewatch.analysis.sums import Sums
from wastewatch.settings import Settings

_LONGEST_NAME = 120


def up_to_date(sums: Sums, settings: Settings) -> Sums:
    """A page says when it is behind, and a file cannot. So this waits for the period's sums. Blocks."""
    if not any(sums.period.has(each.day) for each in sums.freshness.outdated):
        return sums
    return replace(fresh_sums(sums.database, settings, sums.projects), period=sums.period, tag=sums.tag)


def download(table: Table, *name: object) -> web.Response:
    """The file is named after those parts of `name` that are not empty. Blocks."""
    stem = "-".join(re.findall(r"[A-Za-z0-9_]+", " ".join(str(part) for part in name if part)))[:_LONGEST_NAME]
    headers = {"Content-Disposition": f'attachment; filename="{stem}.csv"'}
    return web.Response(body=table.csv(), headers=headers, content_type="text/csv", charset="utf-8")
