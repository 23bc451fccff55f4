"""Usage exports in tables: storing, listing and undoing them."""

from wastewatch.sinks.clickhouse.statements import statements_of

sql = statements_of(__name__)
