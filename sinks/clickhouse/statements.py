"""Loading the SQL that ships with the package."""

import re
from collections.abc import Callable
from functools import cache
from importlib import resources


def statements_of(package: str) -> Callable[[str], str]:
    """A function that gives the statement in the package's `sql/<name>.sql`."""

    @cache
    def statement(name: str) -> str:
        return resources.files(package).joinpath("sql", f"{name}.sql").read_text(encoding="utf-8")

    return statement


sql = statements_of("wastewatch.sinks.clickhouse")


def split_statements(script: str) -> list[str]:
    """A statement ends with a semicolon at the end of a line. Lines that are only a comment are left out."""
    code = re.sub(r"(?m)^[ \t]*--.*\n?", "", script)
    return [statement.strip() for statement in re.split(r"(?m);[ \t]*$", code) if statement.strip()]
