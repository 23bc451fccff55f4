"""Writes `sinks/clickhouse/schema.sql`, from a database that has been through every migration: `make schema`."""

import re
import tempfile
from contextlib import closing
from functools import partial
from pathlib import Path

from wastewatch.sinks.clickhouse.connection.embedded import EmbeddedConnection
from wastewatch.sinks.clickhouse.connection.handle import Database
from wastewatch.sinks.clickhouse.migrate import MIGRATIONS, SCHEMA, migrate

_HEADING = "-- The tables of a new database. `make schema` writes this from the migrations, which explain them.\n"
_TABLES = """
SELECT create_table_query AS text, database FROM system.tables
WHERE database = currentDatabase() AND engine != 'View' AND name != 'migrations'
ORDER BY engine = 'MaterializedView', name
"""


def tables_of(database):
    """The statement that makes each, on one line, without the settings that this engine adds and others refuse."""
    ours = "".join(file.read_text() for file in MIGRATIONS.iterdir())
    texts = [re.sub(rf"\b{row['database']}\.", "", row["text"]) for row in database.query(_TABLES)]
    texts = [re.sub(r", (\w+) = '\w*'", lambda found: found[0] if found[1] in ours else "", text) for text in texts]
    return [re.sub(r"^(CREATE MATERIALIZED VIEW \w+ TO \w+) \(.*?\)( DEFINER .*?)? AS ", r"\1 AS ", t) for t in texts]


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        prepare = partial(migrate, alone=True, schema=None)
        with closing(EmbeddedConnection(Path(folder), share=False, prepare=prepare)) as connection:
            Path(str(SCHEMA)).write_text(_HEADING + "".join(f"\n{text};\n" for text in tables_of(Database(connection))))
