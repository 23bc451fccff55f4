"""The statements in `sql/`."""

from wastewatch.sinks.clickhouse.statements import statements_of

sql = statements_of("wastewatch.analysis.spend")
