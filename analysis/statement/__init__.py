"""One month's spend against the month before, for every value of a tag, across projects."""

from wastewatch.sinks.clickhouse.statements import statements_of

sql = statements_of(__name__)
