"""A question about one day reads no more as the history grows."""

from datetime import timedelta

from benchmarks.history import FIRST_DAY, ask_about, fill
from tests.support.storage import database  # noqa: F401
from wastewatch.settings import Settings

# ruff: noqa: F811


def test_the_overview_of_a_day_reads_the_same_with_four_times_the_history(database):
    def rows_read():
        (row,) = database.query("SELECT sum(value) AS rows FROM system.events WHERE event = 'SelectedRows'")
        return row["rows"]

    read = {}
    for project, days in ("short", 15), ("long", 60):
        fill(database, project, days, calls_a_day=10_000)
    database.command("SYSTEM STOP MERGES")
    for project, days in ("short", 15), ("long", 60):
        before = rows_read()
        report = ask_about(database, Settings(), project, FIRST_DAY + timedelta(days=days - 1))
        assert report.wasted_usd > 0
        assert report.days[0].export_cost_usd > 0
        read[project] = rows_read() - before
    assert 0 < read["long"] < 1.25 * read["short"]
