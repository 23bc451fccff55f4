"""ClickHouse: the connection, migrations, writing and retention."""
