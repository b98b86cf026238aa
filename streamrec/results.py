"""What a recommender answers with."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from streamrec.display import Bar, table_html

if TYPE_CHECKING:
    import pandas as pd


_HEADINGS = ("user", "rank", "item", "name", "score", "probability", "spread")


def field_heading(name: str) -> str:
    """A field's column in a table of lists, which has some columns of its own.

    >>> field_heading("price"), field_heading("score")
    ('price', 'field_score')
    """
    return f"field_{name}" if name in _HEADINGS else name


@dataclass(frozen=True)
class Ranking:
    """A list of items, best first. It iterates over their ids.

    Parameters
    ----------
    items
        The ids.
    scores
        The values that ordered the list. Compare them only within one list.
    probabilities
        Each item's chance of being in the user's next basket; 0 in a list that is not made for a user.
    spreads
        The forest's uncertainty about that chance; 0 where no forest ranks.
    names
        Each item's display name, or None.
    guest
        Whether the model has never heard of the user.
    scored
        How many items were scored to make the list.
    version
        The store's version that answered.
    arm
        On a `page`, the user's arm of the shelf's experiment. Otherwise None.
    fields
        For each column that the request's `fields` named, each item's value, or None.

    Examples
    --------
    >>> from streamrec import examples
    >>> top = examples.model().recommend("bo", n=3)
    >>> "tea" in top, top.guest
    (True, False)
    >>> list(top.to_frame())
    ['rank', 'item', 'score', 'probability', 'spread']
    >>> top.to_json()["items"] == top.items
    True
    """

    items: list[str]
    scores: list[float]
    probabilities: list[float]
    spreads: list[float]
    names: list[str | None]
    guest: bool
    scored: int
    version: int
    arm: str | None = None
    fields: dict[str, list[Any]] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.items)

    def __iter__(self) -> Iterator[str]:
        return iter(self.items)

    def to_frame(self) -> "pd.DataFrame":
        """A row an item: rank from 1, item, any name, score, probability, spread, and the fields."""
        import pandas as pd

        names = {"name": self.names} if any(self.names) else {}
        figures = {"score": self.scores, "probability": self.probabilities, "spread": self.spreads}
        fields = {field_heading(name): values for name, values in self.fields.items()}
        return pd.DataFrame(
            {"rank": range(1, len(self) + 1), "item": self.items, **names, **figures, **fields}
        )

    def to_json(self) -> dict[str, Any]:
        """All of the above, as HTTP and `--json` give them."""
        return dict(vars(self))

    def _repr_html_(self) -> str:
        frame = self.to_frame().astype(object).fillna("")
        frame = frame.drop(columns=[name for name in ("probability", "spread") if not frame[name].any()])
        rows = ([f"{one:.4f}" if isinstance(one, float) else one for one in row] for row in frame.to_numpy())
        whose = " for a guest" if self.guest else ""
        return table_html(list(frame), rows, f"{self.scored:,} items scored{whose} by version {self.version}")


@dataclass(frozen=True)
class Explanation:
    """Why an item scores as it does.

    Parameters
    ----------
    user, item
        The ids that were asked about.
    score
        The item's score in the user's list.
    parts
        Readable reasons, with amounts that add up to `score`.
    particular
        Those reasons that speak for the item with a fact about this shopper or cart, the most telling first.

    Examples
    --------
    >>> why = Explanation("bo", "tea", 2.5, {"bought 12 times": 3.0, "brand south": 0.5, "baseline": -1.0})
    >>> why.reasons(1)
    ['bought 12 times']
    >>> why.to_json()["score"]
    2.5
    """

    user: str | None
    item: str
    score: float
    parts: dict[str, float]
    particular: list[str] = field(default_factory=list)

    def reasons(self, count: int = 3) -> list[str]:
        """The reasons that speak for the item: the particular ones, and then the strongest others.

        Parameters
        ----------
        count
            The most reasons to give.
        """
        helping = [
            reason
            for reason, part in self.parts.items()
            if part > 0 and reason not in ("baseline", "forest", "boost")
        ]
        helping.sort(key=lambda reason: -self.parts[reason])
        return list(dict.fromkeys([*self.particular, *helping]))[:count]

    def to_json(self) -> dict[str, Any]:
        """The fields, as HTTP gives them."""
        return dict(vars(self))

    def _repr_html_(self) -> str:
        parts = sorted(self.parts.items(), key=lambda part: -abs(part[1]))
        largest = max(map(abs, self.parts.values()), default=0) or 1
        whom = "a guest" if self.user is None else f"user {self.user}"
        rows = ([reason, f"{amount:+.3f}", Bar(amount / largest)] for reason, amount in parts)
        return table_html(
            ["reason", "part", ""], rows, f"Why item {self.item} scores {self.score:.3f} for {whom}"
        )


@dataclass(init=False, eq=False)
class HistoryEntry(tuple):
    """An item of a user's history. It unpacks as (item, time), and also has the `type` of its latest event.

    Parameters
    ----------
    item
        The item's id.
    time
        Its latest event's, in microseconds since 1970.
    type
        As in `events.weights`. None in a log without types.

    Examples
    --------
    >>> item, time = entry = HistoryEntry("tea", 0, "view")
    >>> item, entry.type
    ('tea', 'view')
    """

    item: str
    time: int
    type: str | None

    def __new__(cls, item: str, time: int, type: str | None = None) -> "HistoryEntry":
        entry = super().__new__(cls, (item, time))
        vars(entry).update(item=item, time=time, type=type)
        return entry

    def __getnewargs__(self) -> tuple[Any, ...]:
        return self.item, self.time, self.type

    def to_json(self) -> dict[str, Any]:
        return dict(vars(self))
