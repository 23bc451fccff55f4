"""Reading the files named on the command line, with progress and a line for each rejection."""

import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from rich.progress import BarColumn, DownloadColumn, Progress, TextColumn, TimeRemainingColumn

from wastewatch.cli.terminal import err, plain
from wastewatch.schemas.errors import SettingsError, WastewatchError

if TYPE_CHECKING:
    from wastewatch.schemas.event import Event
    from wastewatch.sources.call_log import Rejected
    from wastewatch.sources.notices import Notice, Notify
    from wastewatch.sources.settings import CaptureSettings

_SHOWN_REJECTIONS = 20
_SHOWN_NOTICES = 5
FILES_HELP = "Call logs (JSON Lines), OTLP JSON or Jaeger JSON, gzipped or not. `-` is standard input."

Files = Annotated[list[Path], typer.Argument(metavar="FILE", help=FILES_HELP, show_default=False)]


def check_files(paths: Sequence[Path]) -> None:
    """Refuses a name that is missing before any work is done."""
    for path in paths:
        if str(path) != "-" and (path.is_dir() or not path.exists()):
            raise SettingsError(f"{path} {'is a folder; name the files in it' if path.is_dir() else 'does not exist'}")


def read_inputs(
    paths: Sequence[Path], settings: "CaptureSettings", notices: "list[Notice] | None" = None
) -> "Iterator[Event | Rejected]":
    """Prints rejections as they come, and at the end the notices, which it also adds to `notices`."""
    from wastewatch.sources.call_log import Rejected
    from wastewatch.sources.notices import Unfetched

    notices = [] if notices is None else notices
    rejections, unfetched = 0, Unfetched()
    for path, item in _read(paths, settings, notices.append):
        if isinstance(item, Rejected):
            rejections += 1
            if rejections <= _SHOWN_REJECTIONS:
                err.print(plain(f"{item.file}:{item.line}: {item.reason}"), style="red")
        else:
            unfetched.see(path, item)
        yield item
    if rejections > _SHOWN_REJECTIONS:
        err.print(f"... and {rejections - _SHOWN_REJECTIONS:,} more rejected lines", style="red")
    notices += unfetched.notices()
    for notice in notices[:_SHOWN_NOTICES]:
        err.print(plain(f"{notice.file}{f':{notice.line}' if notice.line else ''}: {notice.text}"), style="yellow")
    if len(notices) > _SHOWN_NOTICES:
        err.print(
            f"... and {len(notices) - _SHOWN_NOTICES:,} more notices of usage that is not counted", style="yellow"
        )


def _read(
    paths: Sequence[Path], settings: "CaptureSettings", notify: "Notify"
) -> "Iterator[tuple[str, Event | Rejected]]":
    from wastewatch.sources.files import read_file

    columns = (TextColumn("{task.description}", markup=False), BarColumn(), DownloadColumn(), TimeRemainingColumn())
    with Progress(*columns, console=err, transient=True, disable=not err.is_terminal) as progress:
        for path in paths:
            if str(path) == "-":
                yield from (("-", item) for item in read_file(sys.stdin.buffer, "-", settings, notify))
                continue
            try:
                file = path.open("rb")
            except OSError as error:
                raise WastewatchError(f"cannot read {path}: {error.strerror}") from None
            with file:
                size = path.stat().st_size
                task = progress.add_task(plain(path.name), total=size or None)
                for count, item in enumerate(read_file(file, str(path), settings, notify)):
                    if size and count % 100 == 0:
                        progress.update(task, completed=file.tell())
                    yield str(path), item
                progress.remove_task(task)
