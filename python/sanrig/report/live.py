"""The moving line at the bottom of a terminal. Only imported there, because rich is slow to load."""

from collections.abc import Iterable

from rich.console import Console
from rich.progress import BarColumn, Progress, SpinnerColumn, TextColumn
from rich.table import Column

from sanrig.report.text import Line


class LiveDisplay:
    def __init__(self) -> None:
        self._console = Console(highlight=False, markup=False, emoji=False, soft_wrap=True)
        latest = TextColumn("{task.description}", markup=False, table_column=Column(no_wrap=True, ratio=1))
        columns = SpinnerColumn(), BarColumn(24), TextColumn("{task.fields[count]}"), latest
        self._progress = Progress(*columns, console=self._console, transient=True, expand=True)
        self._task = self._progress.add_task("", total=None, count="")

    def update(self, text: str, done: int = 0, total: int | None = None) -> None:
        self._progress.start()
        self._progress.tasks[0].total = total
        count = f"{done:,}/{total:,}" if total else ""
        self._progress.update(self._task, description=text, completed=done, count=count)

    def print(self, lines: Iterable[Line]) -> None:
        for line in lines:
            self._console.print(line.text, style=line.style or None)

    def close(self) -> None:
        self._progress.stop()
