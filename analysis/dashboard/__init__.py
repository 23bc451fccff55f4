"""What the dashboard asks, one query a file in `sql/`."""

from wastewatch.sinks.clickhouse.statements import statements_of

sql = statements_of(__name__)
