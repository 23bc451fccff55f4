"""The sink: events and detections from Kafka into tables."""

from wastewatch.sinks.clickhouse.statements import statements_of

sql = statements_of(__name__)
