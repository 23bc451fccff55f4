"""The refresh, which works out every dollar that is shown and stores the sums, and the way to read them."""

from wastewatch.sinks.clickhouse.statements import statements_of

sql = statements_of(__name__)
