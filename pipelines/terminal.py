"""Output for people. Users' text is shown as it is: no markup or escape code in it takes effect."""

import json
import re
from collections.abc import Iterable, Sequence
from typing import Any

from rich.console import Console
from rich.table import Table
from rich.text import Text

from streamrec.results import Ranking, field_heading

out = Console(markup=False, highlight=False, emoji=False)
if not (out.is_terminal or out.is_jupyter):
    out.width = 10_000  # in a file or a pipe, a row is one line and an id stays whole
err = Console(markup=False, highlight=False, emoji=False, stderr=True)

# Control characters other than the line break, and the marks that reverse the direction of text.
_ACTIVE = re.compile("[\x00-\x09\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def plain(value: object) -> str:
    """The value as text, with characters that a terminal would obey spelled out."""
    return _ACTIVE.sub(lambda found: found[0].encode("unicode_escape").decode(), str(value))


def say(message: object) -> None:
    """Write a result to standard output."""
    out.print(plain(message), soft_wrap=True)


def note(message: object) -> None:
    """Write progress or a problem to standard error."""
    err.print(plain(message), soft_wrap=True)


def say_json(value: Any) -> None:
    """Write a result to standard output as one line of JSON."""
    print(json.dumps(value))


def table(header: Sequence[str], rows: Iterable[Sequence[object]], title: str = "") -> Table:
    """A table of users' values, for `out.print`."""
    grid = Table(title=Text(plain(title), "bold"), title_justify="left", box=None, pad_edge=False)
    for name in header:
        grid.add_column(Text(plain(name)), overflow="fold")
    for row in rows:
        grid.add_row(*(Text(plain(cell)) for cell in row))
    return grid


def ranking_table(top: Ranking, reasons: Sequence[str] = ()) -> Table:
    """A list of items, with their names where they have some, and the reasons if given."""
    columns = {
        "": range(1, len(top) + 1),
        "item": top.items,
        "name": [name or "" for name in top.names],
        "score": [f"{score:.3f}" for score in top.scores],
        "why": reasons,
    }
    shown = {name: cells for name, cells in columns.items() if any(cells)}
    for name, values in top.fields.items():
        shown[field_heading(name)] = ["" if value is None else str(value) for value in values]
    return table(list(shown), zip(*shown.values()))
