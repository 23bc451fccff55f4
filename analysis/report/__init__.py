"""The report of spend, waste and signals, for one project or several."""

from wastewatch.sinks.clickhouse.statements import statements_of

sql = statements_of(__name__)
