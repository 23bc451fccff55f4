"""A real, empty ClickHouse database for one test: `from tests.support.storage import database  # noqa: F401`.

It is chDB in the test's data folder, or a new database on the server that TEST_CLICKHOUSE_URL names.
Settings that the test loads and commands that it runs reach the same one.
"""

import os
import uuid
from urllib.parse import urlsplit

import pytest

from wastewatch.runtime.settings import load
from wastewatch.sinks.clickhouse.database import open_database
from wastewatch.sinks.clickhouse.settings import StorageSettings

SERVER = os.environ.get("TEST_CLICKHOUSE_URL")


@pytest.fixture
def database(isolated, monkeypatch):
    name = f"test_{uuid.uuid4().hex[:12]}"
    if SERVER:
        monkeypatch.setenv("WASTEWATCH_CLICKHOUSE_URL", urlsplit(SERVER)._replace(path=name).geturl())
    with open_database(load(StorageSettings, own_keys_only=True)) as opened:
        yield opened
        if SERVER:
            opened.command("DROP DATABASE {name:Identifier}", {"name": name})
