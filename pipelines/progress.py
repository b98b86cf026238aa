"""How far a long job has come: one line that rewrites itself in a terminal or a notebook."""

import html
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.live import Live
from rich.text import Text

from streamrec.pipelines.terminal import err, note

_BAR = 20  # characters
_LOG_SECONDS = 10  # between lines, where standard error goes to a file


class Progress:
    """Call it with (stage, done, total). Without `show` it is silent."""

    def __init__(self, show: Callable[[str], object] | None = None, interval: float = 0.1) -> None:
        self._show, self._interval = show, interval
        self._stage, self._began, self._shown = "", 0.0, 0.0

    def __call__(self, stage: str, done: int = 0, total: int = 0, unit: str = "") -> None:
        now = time.monotonic()
        if stage != self._stage:
            self._stage, self._began = stage, now
        elif now < self._shown + self._interval:
            return
        line = stage
        if total:
            filled = _BAR * done // total
            line += f" [{'#' * filled:-<{_BAR}}] {done:,} of {total:,} {unit}".rstrip()
        if done and unit and now > self._began:
            line += f", {done / (now - self._began):,.0f} a second"
        self._shown = now
        if self._show:
            self._show(line)


@contextmanager
def showing_progress(dashboard: str, quiet: bool = False) -> Iterator[Progress]:
    """Show the address of Dask's dashboard, and under it a job's progress while the job lasts."""
    if quiet:
        yield Progress()
    elif err.is_jupyter:
        from IPython.display import HTML, Pretty, display

        link = html.escape(dashboard)
        display(HTML(f'Dask dashboard: <a href="{link}" target="_blank" rel="noopener">{link}</a>'))
        line = display(Pretty(""), display_id=True)
        yield Progress(lambda text: line.update(Pretty(text)))
        line.update(Pretty(""))
    elif err.is_terminal:
        note(f"Dask dashboard: {dashboard}")
        with Live(console=err, transient=True, auto_refresh=False, redirect_stdout=False) as live:
            yield Progress(lambda text: live.update(Text(text), refresh=True))
    else:
        note(f"Dask dashboard: {dashboard}")
        yield Progress(note, _LOG_SECONDS)
