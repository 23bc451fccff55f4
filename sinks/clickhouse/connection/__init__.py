"""Reaching ClickHouse, on a server or embedded, and taking turns with its other users."""

from wastewatch.sinks.clickhouse.statements import statements_of

sql = statements_of(__name__)
