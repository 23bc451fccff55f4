"""Reading the files and folders named on the command line, with progress and a line for each rejection."""

import sys
from collections.abc import Iterator, Sequence
from contextlib import closing
from pathlib import Path
from typing import IO, TYPE_CHECKING, Annotated

import typer
from rich.progress import BarColumn, DownloadColumn, Progress, TextColumn, TimeRemainingColumn

from wastewatch.cli.terminal import err, plain
from wastewatch.schemas.errors import SettingsError

if TYPE_CHECKING:
    from wastewatch.schemas.event import Event
    from wastewatch.sources.files.checkpoints import Checkpoints
    from wastewatch.sources.files.collation import Collation
    from wastewatch.sources.notices import Notice, Notify, Rejected
    from wastewatch.sources.settings import CaptureSettings

_SHOWN_REJECTIONS = 20
_SHOWN_NOTICES = 5
FILES_HELP = (
    "Call logs (JSON Lines), OTLP JSON, Jaeger JSON, LiteLLM's payloads, or Claude Code's and Codex's logs, "
    "compressed or not, or folders that hold them. `-` is standard input."
)
_NO_LOGS = (
    "holds no logs: no .jsonl, .ndjson or .json file in it is a call log, a trace, or a log of Claude Code or Codex"
)

Files = Annotated[list[Path], typer.Argument(metavar="FILE_OR_FOLDER", help=FILES_HELP, show_default=False)]


def check_files(paths: Sequence[Path], *, may_be_empty: bool = False) -> None:
    """Before any work is done, refuses a name that is missing, and folders if there is nothing to read at all."""
    from wastewatch.sources.files.folders import is_absent_agent, logs_in

    present = [path for path in paths if str(path) == "-" or path.exists()]
    for path in paths:
        if path not in present and not (present and is_absent_agent(path)):
            raise SettingsError(f"{path} does not exist")
    paths = present
    if paths and not may_be_empty and all(_is_folder(path) and not any(logs_in(path)) for path in paths):
        raise SettingsError("; ".join(f"{path} {_NO_LOGS}" for path in paths))


def _is_folder(path: Path) -> bool:
    return str(path) != "-" and path.is_dir()


def read_inputs(
    paths: Sequence[Path],
    settings: "CaptureSettings",
    notices: "list[Notice] | None" = None,
    *,
    checkpoints: "Checkpoints | None" = None,
) -> "Iterator[Event | Rejected]":
    """The rejections, which it prints as they come, and then each event once, in the order in which they happened.

    At the end it prints the notices, and adds them to `notices`. With `checkpoints` the events are being sent on, so
    it does not wait for the end of a slow pipe, and gives what it has every few seconds.
    """
    from wastewatch.sources.files.collation import Collation, Unfetched
    from wastewatch.sources.notices import Rejected

    notices = [] if notices is None else notices
    rejections, unfetched = 0, Unfetched()
    with closing(Collation(checkpoints)) as collation:
        for path, item in _read(paths, settings, notices.append, collation):
            if item is None:
                for event in collation.drain(notices.append):
                    if event.is_call:
                        unfetched.see(path, event)
                    yield event
            elif isinstance(item, Rejected):
                rejections += 1
                if rejections <= _SHOWN_REJECTIONS:
                    print_remark(item)
                yield item
            else:
                unfetched.see(path, item)
                collation.add_event(item)
    if rejections > _SHOWN_REJECTIONS:
        err.print(f"... and {rejections - _SHOWN_REJECTIONS:,} more rejected lines", style="red")
    notices += unfetched.notices()
    for notice in notices[:_SHOWN_NOTICES]:
        print_remark(notice)
    if len(notices) > _SHOWN_NOTICES:
        err.print(
            f"... and {len(notices) - _SHOWN_NOTICES:,} more notices of usage that is not counted", style="yellow"
        )


def print_remark(remark: "Notice | Rejected") -> None:
    from wastewatch.sources.notices import Rejected

    text, style = (remark.reason, "red") if isinstance(remark, Rejected) else (remark.text, "yellow")
    err.print(plain(f"{remark.file}{f':{remark.line}' if remark.line else ''}: {text}"), style=style)


def _read(
    paths: Sequence[Path], settings: "CaptureSettings", notify: "Notify", collation: "Collation"
) -> "Iterator[tuple[str, Event | Rejected | None]]":
    """Each item with its file's name, and a None wherever the collation is to be drained."""
    from wastewatch.sources.files.file_format import Source
    from wastewatch.sources.files.folders import unreadable
    from wastewatch.sources.files.pipes import is_pipe, read_pipe
    from wastewatch.sources.files.reader import read_file

    def read(stream: IO[bytes], name: str) -> "Iterator[Event | Rejected | None]":
        if collation.checkpoints.lasts and is_pipe(stream):
            return read_pipe(stream, Source(name, settings, collation, is_read_again=True), notify)
        return read_file(stream, name, settings, notify, collation)

    columns = (TextColumn("{task.description}", markup=False), BarColumn(), DownloadColumn(), TimeRemainingColumn())
    progress = Progress(*columns, console=err, transient=True, disable=not err.is_terminal)
    with progress:
        for path in _files(paths):
            if str(path) == "-":
                yield from (("-", item) for item in read(sys.stdin.buffer, "-"))
                continue
            try:
                file = path.open("rb")
            except OSError as error:
                raise unreadable(path, error) from None
            with file:
                size = path.stat().st_size
                task = progress.add_task(plain(path.name), total=size or None)
                for count, item in enumerate(read(file, str(path))):
                    if size and count % 100 == 0:
                        progress.update(task, completed=file.tell())
                    yield str(path), item
                progress.remove_task(task)
    yield "", None


def _files(paths: Sequence[Path]) -> Iterator[Path]:
    from wastewatch.sources.files.folders import is_absent_agent, logs_in

    for path in paths:
        if is_absent_agent(path):
            err.print(plain(f"{path} does not exist, and is left out"), style="yellow")
            continue
        found = logs_in(path) if _is_folder(path) else iter([path])
        if first := next(found, None):
            yield first
            yield from found
        else:
            err.print(plain(f"{path} {_NO_LOGS}"), style="yellow")
