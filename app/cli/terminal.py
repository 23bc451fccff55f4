"""Writing to the terminal. Results go to standard output, everything else to standard error."""

import logging
import signal
import sys
import threading
from collections.abc import Iterable, Sequence
from decimal import Decimal
from typing import Any

from rich import box
from rich.console import Console, ConsoleOptions, Group, RenderableType
from rich.segment import Segment
from rich.table import Table
from rich.text import Text

from wastewatch.schemas.visible import visible, visible_json, visible_lines

SEVERITY_STYLES = {"info": "dim", "warning": "yellow", "critical": "bold red"}
_BAR_WIDTH = 48
_EIGHTHS = " ▏▎▍▌▋▊▉"


class _Console(Console):
    """Whatever it prints, no text in it can steer the terminal."""

    def render_str(self, text: str, **options: Any) -> Text:
        """A table measures its cells from this."""
        return super().render_str(visible_lines(text), **options)

    def render(self, renderable: RenderableType, options: ConsoleOptions | None = None) -> Iterable[Segment]:
        for segment in super().render(renderable, options):
            yield segment if segment.control else segment._replace(text=visible_lines(segment.text))


class _LogFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return visible_lines(super().format(record))


# Markup is off, because most of what is printed holds users' names. Style with `rich.text.Text`.
out = _Console(markup=False, highlight=False, emoji=False, width=None if sys.stdout.isatty() else 140)
err = _Console(markup=False, highlight=False, emoji=False, stderr=True, soft_wrap=True)


def plain(text: object) -> str:
    """Users' text as it will be printed, and on one line, so that a table can measure it."""
    return visible(str(text))


def new_table(*columns: str, title: str | None = None) -> Table:
    """A table in the house style. A column whose name ends in `>` is a number, aligned right."""
    table = Table(title=title, title_justify="left", title_style="bold", box=box.SIMPLE_HEAD, show_edge=False)
    for name in columns:
        number = name.endswith(">")
        table.add_column(name.rstrip(">"), justify="right" if number else "left", no_wrap=number, overflow="fold")
    return table


def bar_chart(title: str, label: str, rows: Sequence[tuple[str, str, Decimal]]) -> Table:
    """Each row has its label, its cost in words, and that cost."""
    table = new_table(label, "Cost>", "", title=title)
    highest, width = max(row[2] for row in rows), max(8, min(_BAR_WIDTH, out.width - 32))
    for name, text, cost in rows:
        table.add_row(name, text, Text(_bar(float(cost / highest) * width) if cost > 0 else "", style="cyan"))
    return table


def _bar(cells: float) -> str:
    if not out.encoding.startswith("utf"):
        return "#" * max(1, round(cells))
    whole, part = divmod(max(1, round(cells * 8)), 8)
    return ("█" * whole + _EIGHTHS[part]).rstrip()


def bullets(title: str, sentences: Iterable[str]) -> RenderableType:
    lines = Table.grid(padding=(0, 1))
    for sentence in sentences:
        lines.add_row(" -", plain(sentence))
    return Group(Text(title, "bold"), lines)


def print_sections(sections: Iterable[RenderableType]) -> None:
    for number, section in enumerate(sections):
        if number:
            out.print()
        out.print(section)


def print_json(value: Any) -> None:
    """One line of JSON, with money as numbers."""
    from wastewatch.schemas.codec import json_encoder

    sys.stdout.buffer.write(visible_json(json_encoder.encode(value).decode()).encode() + b"\n")
    sys.stdout.buffer.flush()


def print_error(message: str) -> None:
    err.print(f"wastewatch: {plain(message)}", style="red")


def start_logging(level: int = logging.INFO) -> None:
    """For commands that keep running. Libraries are heard only when something is wrong."""
    handler = logging.StreamHandler()
    handler.setFormatter(_LogFormatter("%(asctime)s %(levelname)-7s %(message)s", "%H:%M:%S"))
    logging.basicConfig(handlers=[handler], level=logging.ERROR)
    logging.getLogger("wastewatch").setLevel(level)


def stop_on_signal() -> threading.Event:
    """An event that Ctrl-C, SIGTERM and a closed terminal set, for services that finish their work before they stop."""
    stop = threading.Event()
    under_nohup = signal.getsignal(signal.SIGHUP) is signal.SIG_IGN
    for number in (signal.SIGINT, signal.SIGTERM, *([] if under_nohup else [signal.SIGHUP])):
        signal.signal(number, lambda *_: stop.set())
    return stop
