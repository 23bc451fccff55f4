"""Showing how far a command has come with the sums that it has to refresh before it reads them."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn

from wastewatch.cli.terminal import err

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
