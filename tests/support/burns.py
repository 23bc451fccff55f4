"""Running the refresh's statement for burns by itself."""

import time

from wastewatch.analysis.refresh import sql

_DAYS = "SELECT DISTINCT day FROM stored_events WHERE project = {project:String}"
_BURNS = "SELECT * FROM summed_burns WHERE version = {version:UInt64}"


def summed_burns(account, days=None):
    """The burn and the saving, by execution, call and problem."""
    database, project = account.database, account.project
    days = days or [row["day"] for row in database.query(_DAYS, {"project": project})]
    scope = {"version": time.time_ns(), "slices": [(project, day) for day in days]}
    database.command(sql("burns"), scope | account.settings.pause_miss_parameters([project]))
    rows = database.query(_BURNS, scope)
    return {(row["execution_id"], row["event_id"], row["problem"]): (row["usd"], row["saving_usd"]) for row in rows}
