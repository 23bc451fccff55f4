"""Import paths and names of earlier releases, and what they are called now.

A program that uses an old one gets the very same object. Nothing in the project itself may use them.
All paths are below `wastewatch`.
"""

MODULES = {
    "demo": "jobs.demo",
    "importing": "jobs.importing",
    "memory_cluster": "pipeline.memory_cluster",
    "pacing": "jobs.pacing",
    "reference": "cli.reference",
    "results": "jobs.results",
    "sample_traffic": "jobs.sample_traffic",
    "scanning": "jobs.scanning",
    "schemas.kafka": "runtime.kafka.admin",
    "schemas.kafka_settings": "runtime.kafka.settings",
    "schemas.local": "runtime.local",
    "schemas.settings": "runtime.settings",
    "schemas.status": "runtime.status",
    "sending": "jobs.sending",
    "sinks.channel": "sinks.clickhouse.channel",
    "sinks.clients": "sinks.clickhouse.clients",
    "sinks.consuming": "runtime.kafka.consuming",
    "sinks.database": "sinks.clickhouse.database",
    "sinks.dead_letters": "runtime.kafka.dead_letters",
    "sinks.deletion": "sinks.clickhouse.deletion",
    "sinks.embedded": "sinks.clickhouse.embedded",
    "sinks.expiry": "runtime.kafka.expiry",
    "sinks.following": "sinks.notify.following",
    "sinks.migrate": "sinks.clickhouse.migrate",
    "sinks.rows": "sinks.clickhouse.rows",
    "sinks.service": "sinks.clickhouse.service",
    "sinks.settings": "sinks.clickhouse.settings",
    "sinks.side_topics": "runtime.kafka.side_topics",
    "sinks.spend.advice": "schemas.signal_wording",
    "sinks.spend.breakdown": "analysis.spend.breakdown",
    "sinks.spend.imports": "sinks.clickhouse.imports",
    "sinks.spend.period": "sinks.clickhouse.period",
    "sinks.spend.report": "analysis.spend.report",
    "sinks.spend.report_csv": "analysis.spend.report_csv",
    "sinks.spend.reprice": "sinks.clickhouse.reprice",
    "sinks.spend.schedule": "analysis.spend.schedule",
    "sinks.spend.settings": "analysis.spend.settings",
    "sinks.spend.signals": "analysis.spend.signals",
    "sinks.spend.statements": "analysis.spend.statements",
    "sinks.spend.usage_prices": "sinks.clickhouse.usage_prices",
    "sinks.statements": "sinks.clickhouse.statements",
    "sinks.totals": "analysis.totals",
    "sinks.writer": "sinks.clickhouse.writer",
    "storing": "pipeline.storing",
    "supervisor": "pipeline.supervisor",
    "web.queries": "analysis.dashboard",
}

NAMES: dict[str, dict[str, str]] = {
    "runtime.kafka.admin": {
        "GroupOffsets": "runtime.kafka.offsets:GroupOffsets",
        "Position": "runtime.kafka.offsets:Position",
        "expiry_notice": "runtime.kafka.expiry:expiry_notice",
    },
    "schemas.codec": {"avro_schema": "schemas.avro:avro_schema"},
}
"""By the module's present path: `Old` or `Class.old`, and then `New` or `other.module:New`."""
