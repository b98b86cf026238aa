"""Tables for notebooks. Users' text is always escaped."""

from collections.abc import Iterable, Sequence
from html import escape
from typing import NamedTuple

# These classes stop Jupyter from reading text between dollar signs as a formula.
_TABLE = '<table class="tex2jax_ignore mathjax_ignore">'
_LEFT = 'style="text-align: left"'


class Bar(NamedTuple):
    """A cell that draws a share between -1 and 1."""

    share: float


def table_html(header: Sequence[str], rows: Iterable[Sequence[object]], caption: str = "") -> str:
    """A table in the notebook's own style."""
    head = "".join(f"<th {_LEFT}>{escape(name)}</th>" for name in header)
    body = "".join(f"<tr>{''.join(map(_cell, row))}</tr>" for row in rows)
    return (
        f'{_TABLE}<caption style="caption-side: top; text-align: left">{escape(caption)}</caption>'
        f"<thead><tr>{head}</tr></thead><tbody>{body}</tbody></table>"
    )


def _cell(value: object) -> str:
    if not isinstance(value, Bar):
        return f"<td {_LEFT}>{escape(str(value))}</td>"
    colour, width = "#1f5fd6" if value.share > 0 else "#c43d3d", 80 * abs(value.share)
    place = f"width: {width:.0f}px; margin-left: {80 + 80 * min(value.share, 0):.0f}px"
    return f'<td><div style="height: 0.9em; background: {colour}; {place}"></div></td>'
