"""Starting and stopping the server."""

import asyncio
import socket
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

from aiohttp import web

from wastewatch.runtime.kafka.admin import ensure_topics
from wastewatch.schemas.errors import WastewatchError
from wastewatch.settings import Settings
from wastewatch.sinks.clickhouse.database import Database
from wastewatch.web import api, operations, traces
from wastewatch.web.bodies import Intake
from wastewatch.web.dashboard import pages, sign_in, upload
from wastewatch.web.guarding import guard
from wastewatch.web.ingestion import Ingestion
from wastewatch.web.monitor import Monitor
from wastewatch.web.parts import PARTS, ServerParts

MAX_URL_BYTES = 65_536
_DRAIN_SECONDS = 15
_PAGE_THREADS = 4


def run_server(
    settings: Settings, stop: threading.Event, database: Database, ready: Callable[[str], None] | None = None
) -> None:
    """Blocks until `stop` is set, then finishes the requests under way. Safe in any thread.

    `ready` gets the base URL once requests are answered. Raises WastewatchError if the server cannot start.
    """
    settings.check_host()
    with _listen(settings) as listener:
        cluster = ensure_topics(settings)
        with (
            closing(Ingestion(settings, cluster.in_memory)) as ingestion,
            closing(Monitor(settings, database)) as monitor,
            ThreadPoolExecutor(_PAGE_THREADS, "web-pages") as page_threads,
        ):
            app = web.Application(middlewares=[guard])
            app[PARTS] = ServerParts(settings, database, Intake(), ingestion, monitor, page_threads)
            for module in (api, traces, operations, pages, sign_in, upload):
                app.add_routes(module.routes)
            asyncio.run(_serve(app, listener, stop, ready))


def _listen(settings: Settings) -> socket.socket:
    family = socket.AF_INET6 if ":" in settings.host else socket.AF_INET
    try:
        return socket.create_server((settings.host, settings.port), family=family)
    except OSError as error:
        reason = str(error.strerror).partition(" (")[0]
        raise WastewatchError(
            f"cannot listen on {settings.host} port {settings.port} (set --port or WASTEWATCH_PORT): {reason}"
        ) from None


async def _serve(
    app: web.Application, listener: socket.socket, stop: threading.Event, ready: Callable[[str], None] | None
) -> None:
    runner = web.AppRunner(
        app, access_log=None, auto_decompress=False, max_line_size=MAX_URL_BYTES, shutdown_timeout=_DRAIN_SECONDS
    )
    await runner.setup()
    try:
        await web.SockSite(runner, listener).start()
        if ready:
            host, port = listener.getsockname()[:2]
            ready(f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}")
        while not stop.is_set():
            await asyncio.sleep(0.1)
    finally:
        await runner.cleanup()
