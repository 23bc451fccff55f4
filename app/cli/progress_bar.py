"""One bar for all the stages of a run. It shows only where standard error is a terminal."""

from typing import TYPE_CHECKING

from wastewatch.cli.terminal import err

if TYPE_CHECKING:
    from rich.progress import Progress, TaskID


class ProgressBar:
    """Its thread starts with the first stage. Any thread may advance it."""

    def __init__(self) -> None:
        self._shown: Progress | None = None
        self._task: TaskID

    def begin(self, stage: str, total: int | None) -> None:
        if not err.is_terminal:
            return
        from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn

        if self._shown:
            self._shown.update(self._task, visible=False)
        columns = (TextColumn("{task.description}"), BarColumn(), TaskProgressColumn(), TimeElapsedColumn())
        shown = self._shown or Progress(*columns, console=err, transient=True)
        self._task = shown.add_task(stage, total=total)
        self._shown = shown
        shown.start()

    def advance(self, amount: int) -> None:
        if self._shown:
            self._shown.advance(self._task, amount)

    def close(self) -> None:
        if self._shown:
            self._shown.stop()
