"""What the refresh has worked out for each call."""

_BURNS = "SELECT * FROM burns WHERE project = {project:String}"


def summed_burns(account):
    """The burn and the saving, by execution, call and problem."""
    account.sums()
    rows = account.database.query(_BURNS, {"project": account.project})
    return {(row["execution_id"], row["event_id"], row["problem"]): (row["usd"], row["saving_usd"]) for row in rows}
