"""How far a long job has come: one line that rewrites itself in a terminal or a notebook."""

import html
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from math import inf
from time import monotonic
from typing import Any

import rich.progress
from rich.align import Align
from rich.live import Live

from streamrec.pipelines.terminal import err, note

_LOG_SECONDS = 10  # between lines, where standard error goes to a file
_COLUMNS = (
    rich.progress.TextColumn("{task.description}", markup=False),
    rich.progress.BarColumn(20),
    rich.progress.TextColumn("{task.completed:,} of {task.total:,} {task.fields[unit]}"),
    rich.progress.TimeRemainingColumn(),
)


class Progress:
    """Call it with (stage, done, total). A stage may name its step after a colon. Silent without `show`."""

    def __init__(self, show: Callable[[Any], object] | None = None, interval: float = 0.1) -> None:
        self._show, self._interval = show, interval
        self._bar = rich.progress.Progress(*_COLUMNS, console=err, get_time=monotonic)
        self._task = self._bar.add_task("")
        self._stage = ""
        self._shown = -inf

    def __call__(self, stage: str, done: int = 0, total: int = 0, unit: str = "") -> None:
        if stage != self._stage:
            self._bar.reset(self._task)
        if stage.partition(":")[0] != self._stage.partition(":")[0]:
            self._shown = -inf
        self._stage = stage
        self._bar.update(self._task, description=stage, completed=done, total=total, unit=unit)
        if self._show and (now := monotonic()) >= self._shown + self._interval:
            self._shown = now
            self._show(self._bar.make_tasks_table(self._bar.tasks) if total else stage)


def show_dashboard(address: str) -> None:
    """Show the address of Dask's dashboard; in a notebook, as a link."""
    if err.is_jupyter:
        from IPython.display import HTML, display

        link = html.escape(address)
        display(HTML(f'Dask dashboard: <a href="{link}" target="_blank" rel="noopener">{link}</a>'))
    else:
        note(f"Dask dashboard: {address}")


@contextmanager
def showing_progress(dashboard: str | None, quiet: bool = False) -> Iterator[Progress]:
    """Show the dashboard's address, if there is one, and a job's progress while the job lasts."""
    if dashboard and not quiet:
        show_dashboard(dashboard)
    if quiet:
        yield Progress()
    elif err.is_jupyter:
        from IPython.display import Pretty, display

        line = display(Pretty(""), display_id=True)
        yield Progress(lambda bar: line.update(Align.left(bar)))
        line.update(Pretty(""))
    elif err.is_terminal:
        with Live(console=err, transient=True, auto_refresh=False, redirect_stdout=False) as live:
            yield Progress(partial(live.update, refresh=True))
    else:
        yield Progress(err.print, _LOG_SECONDS)
