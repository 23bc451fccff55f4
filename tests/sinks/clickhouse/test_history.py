"""A question about one day reads no more as the history grows."""

import pytest

from benchmarks.history import ask_overview, history


def rows_read(folder, days):
    counter = "SELECT sum(value) AS rows FROM system.events WHERE event = 'SelectedRows'"
    with history(folder, days, calls_a_day=4000) as database:
        database.command("SYSTEM STOP MERGES")
        before = database.query(counter)[0]["rows"]
        report = ask_overview(database)
        assert (report.wasted_usd, report.days[0].export_cost_usd) == (4, 60)
        return database.query(counter)[0]["rows"] - before


@pytest.mark.slow
def test_the_overview_of_a_day_reads_about_the_same_with_five_times_the_history(tmp_path):
    """A spike looks back 21 days, so the shorter history has those."""
    assert 0 < rows_read(tmp_path / "long", 110) < 1.5 * rows_read(tmp_path / "short", 22)
