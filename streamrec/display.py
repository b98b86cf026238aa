"""How a model, a list and an explanation look in a notebook. Users' text is always escaped."""

from collections.abc import Iterable, Sequence
from datetime import UTC, datetime
from html import escape
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from streamrec.recommender import Recommender
    from streamrec.results import Explanation, Ranking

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


def ranking_html(ranking: "Ranking") -> str:
    """A list, best first."""
    frame = ranking.to_frame().fillna("")
    frame = frame.drop(columns=[name for name in ("probability", "spread") if not frame[name].any()])
    rows = ([f"{cell:.4f}" if isinstance(cell, float) else cell for cell in row] for row in frame.to_numpy())
    whose = " for a guest" if ranking.guest else ""
    caption = f"{ranking.scored:,} items scored{whose} by version {ranking.version}"
    return table_html(list(frame.columns), rows, caption)


def explanation_html(explanation: "Explanation") -> str:
    """The parts of a score, largest first."""
    parts = sorted(explanation.parts.items(), key=lambda part: -abs(part[1]))
    largest = max(map(abs, explanation.parts.values()), default=0) or 1
    whom = "a guest" if explanation.user is None else f"user {explanation.user}"
    caption = f"Why item {explanation.item} scores {explanation.score:.3f} for {whom}"
    rows = ([reason, f"{amount:+.3f}", Bar(amount / largest)] for reason, amount in parts)
    return table_html(["reason", "part", ""], rows, caption)


def model_html(model: "Recommender") -> str:
    """What a model has learned."""
    ranker = model.ranker
    facts = {
        "store": model.settings.store,
        "version": model.version,
        "users": f"{ranker.user_count:,}",
        "items": f"{ranker.item_count:,}",
        "item attributes": ", ".join(model.settings.items.attributes) or "none",
        "forest": "live" if model.reranker.live else "not live: the ranker serves alone",
    }
    if ranker.next_sequence:
        facts["latest event"] = f"{datetime.fromtimestamp(ranker.clock // 10**6, UTC):%Y-%m-%d %H:%M:%S} UTC"
    return table_html([], facts.items(), "streamrec Recommender")


def _cell(value: object) -> str:
    if not isinstance(value, Bar):
        return f"<td {_LEFT}>{escape(str(value))}</td>"
    colour, width = "#1f5fd6" if value.share > 0 else "#c43d3d", 80 * abs(value.share)
    place = f"width: {width:.0f}px; margin-left: {80 + 80 * min(value.share, 0):.0f}px"
    return f'<td><div style="height: 0.9em; background: {colour}; {place}"></div></td>'
