"""A command's refresh of the sums, with its progress."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn

from wastewatch.analysis.refresh.rounds import refresh
from wastewatch.analysis.signals.settings import SpendSettings
from wastewatch.cli.terminal import err
from wastewatch.sinks.clickhouse.database import Database

_TASK = "Adding up stored calls"


@contextmanager
def refresh_progress() -> Iterator[Callable[[int, int], None]]:
    """A bar on a terminal. Elsewhere it prints a line between batches, so a short refresh prints nothing."""
    columns = (TextColumn(_TASK), BarColumn(), MofNCompleteColumn(), TextColumn("days; safe to interrupt"))
    with Progress(*columns, console=err, transient=True, disable=not err.is_terminal) as bar:
        task = bar.add_task("", visible=False)

        def show(done: int, total: int) -> None:
            bar.update(task, completed=done, total=total, visible=True)
            if not err.is_terminal and 0 < done < total:
                err.print(f"{_TASK}: {done:,} of {total:,} days. This is safe to interrupt.")

        yield show


def refresh_after_change(database: Database, settings: SpendSettings, projects: Sequence[str]) -> None:
    """Users who may only read see the change too, whether or not a sink runs."""
    with refresh_progress() as progress:
        refresh(database, settings, projects, progress=progress)
