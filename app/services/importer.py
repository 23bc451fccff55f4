"""Loading one usage export into a project, for the `import` command and the dashboard."""

import hashlib
import shutil
import tempfile
from contextlib import ExitStack
from io import BufferedIOBase
from typing import BinaryIO, cast

from wastewatch.pricing.pricer import Pricer
from wastewatch.pricing.settings import PricingSettings
from wastewatch.schemas.errors import SettingsError
from wastewatch.schemas.event import PROJECT_RULE, is_project_name
from wastewatch.sinks.clickhouse.database import Database
from wastewatch.sinks.clickhouse.imports.store import Imported, store_batches
from wastewatch.sources.exports.reader import Export
from wastewatch.sources.exports.times import DateOrder


def import_export(
    database: Database,
    settings: PricingSettings,
    stream: BinaryIO,
    name: str,
    project: str,
    dates: DateOrder | None = None,
    actor: str = "",
) -> Imported:
    """Blocks. A file that cannot be read changes nothing, and raises ExportError with `name`, the row and the cause."""
    if not is_project_name(project):
        raise SettingsError(PROJECT_RULE)
    with ExitStack() as files:
        if not stream.seekable():
            source, stream = stream, files.enter_context(tempfile.TemporaryFile())
            shutil.copyfileobj(source, stream)
        file_hash = hash_of(stream)
        export = Export(stream, name, dates)
        about = {"file": name, "layout": export.layout.title, "file_hash": file_hash, "actor": actor}
        return store_batches(database, Pricer(settings), project, export.batches(), **about)


def hash_of(stream: BinaryIO) -> str:
    """Of all its bytes. It is left at its start."""
    stream.seek(0)
    found = hashlib.file_digest(cast("BufferedIOBase", stream), "sha256").hexdigest()
    stream.seek(0)
    return found[:32]
