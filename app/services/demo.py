"""The whole pipeline once, on topics and a database that are thrown away afterwards."""

import secrets
import shutil
import tempfile
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import NamedTuple
from urllib.parse import urlsplit

from pydantic import SecretStr

from wastewatch.analysis.refresh.rounds import fresh_sums
from wastewatch.analysis.report.report import Report, build_report
from wastewatch.analysis.totals import read_caveats, read_detections, read_executions
from wastewatch.runtime.kafka.admin import delete_topics, ensure_topics
from wastewatch.schemas.errors import WastewatchError
from wastewatch.schemas.event import Event
from wastewatch.services.embedded_broker import with_kafka
from wastewatch.services.local_pipeline import LocalPipeline
from wastewatch.services.scanner import Caveats, Result
from wastewatch.services.sender import send
from wastewatch.settings import Settings
from wastewatch.sinks.clickhouse.database import Database, open_database
from wastewatch.sinks.clickhouse.ingest.service import run_sink
from wastewatch.sources.notices import Rejected

MOST_REPORTS = 5


class Stage(NamedTuple):
    settings: Settings
    database: Database
    config: Path | None


@contextmanager
def throwaway(settings: Settings, config: Path | None) -> Iterator[Stage]:
    """Uses the servers that the settings name, but never their topics or database, so nobody is paged."""
    name = f"demo_{secrets.token_hex(4)}"
    with ExitStack() as stack:
        folder = stack.enter_context(tempfile.TemporaryDirectory(prefix="wastewatch-demo-"))
        if (prices := settings.download_path) and prices.exists():
            shutil.copy(prices, folder)
        changes: dict[str, object] = {"data_dir": Path(folder), "topic_prefix": f"{settings.topic_prefix}.{name}"}
        if settings.clickhouse_url:
            url = urlsplit(settings.clickhouse_url.get_secret_value())._replace(path=f"/wastewatch_{name}")
            changes["clickhouse_url"] = SecretStr(url.geturl())
        settings = stack.enter_context(with_kafka(settings.model_copy(update=changes)))
        ensure_topics(settings)
        stack.callback(delete_topics, settings)
        database = stack.enter_context(open_database(settings))
        if settings.clickhouse_url:
            stack.callback(_drop, database, f"wastewatch_{name}")
        yield Stage(settings, database, config)


def run_once(stage: Stage, items: Iterable[Event | Rejected]) -> Result:
    """Sends the events, waits until they and their detections are stored, and reads the result from ClickHouse."""
    settings, database, config = stage
    with LocalPipeline(settings, config, quiet=True) as pipeline:
        pipeline.start(partial(run_sink, settings, database=database))
        sent = send(items, settings)
        if not pipeline.finish():
            raise WastewatchError("the worker or the sink stopped reading, so the result would be incomplete")
    fees, provider_priced, upper_bounds = read_caveats(database)
    caveats = Caveats(Counter(fees), provider_priced, upper_bounds)
    return Result(read_executions(database), read_detections(database), sent.rejected, caveats)


def reports(stage: Stage) -> list[Report]:
    """Of the projects that have most executions."""
    projects = Counter(row["project"] for row in read_executions(stage.database)).most_common(MOST_REPORTS)
    each = (fresh_sums(stage.database, stage.settings, [project]) for project, _ in projects)
    return [build_report(sums, stage.settings, tag_values=1) for sums in each]


def _drop(database: Database, name: str) -> None:
    with suppress(WastewatchError):
        database.command("DROP DATABASE {name:Identifier}", {"name": name})
