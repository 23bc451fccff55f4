"""Replaying stored calls: for `what-if`, for the refresh, and to explain an execution's cost."""

from wastewatch.sinks.clickhouse.statements import statements_of

sql = statements_of("wastewatch.analysis.replay")
