"""How far a long job has come: one line that rewrites itself in a terminal or a notebook."""

import html
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from math import inf
from time import monotonic

from rich.live import Live
from rich.text import Text

from streamrec.pipelines.terminal import err, note

_BAR = 20  # characters
_LOG_SECONDS = 10  # between lines, where standard error goes to a file


class Progress:
    """Call it with (stage, done, total). A stage may name its step after a colon. Silent without `show`."""

    def __init__(self, show: Callable[[str], object] | None = None, interval: float = 0.1) -> None:
        self._show, self._interval = show, interval
        self._stage, self._began, self._shown = "", 0.0, -inf
        self._done, self._rate = 0, 0.0

    def __call__(self, stage: str, done: int = 0, total: int = 0, unit: str = "") -> None:
        now, name = monotonic(), stage.partition(":")[0]
        if name != self._stage:
            self._stage, self._began, self._shown, self._rate = name, now, -inf, 0.0
        elif done != self._done:
            self._done, self._rate = done, done / max(now - self._began, 1e-3)
        if self._show is None or now < self._shown + self._interval:
            return
        self._shown, line = now, stage
        if total:
            line += f" [{'#' * (_BAR * done // total):-<{_BAR}}] {done:,} of {total:,} {unit}".rstrip()
        self._show(f"{line}, {self._rate:,.0f} a second" if done and unit and self._rate else line)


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
