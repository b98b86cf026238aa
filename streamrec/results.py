"""What a recommender answers with."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True)
class Ranking:
    """A list of items, best first. Each list holds one entry an item."""

    items: list[str]
    scores: list[float]  # the descending values that ordered the list
    probabilities: list[float]  # the chance of being in the user's next basket; 0 from `similar`
    spreads: list[float]  # the forest's uncertainty about that chance; 0 where no forest ranks
    names: list[str | None]
    guest: bool  # the model has never heard of the user
    scored: int  # how many items were scored to make the list
    version: int  # the store's version that answered

    def __len__(self) -> int:
        return len(self.items)

    def __iter__(self) -> Iterator[str]:
        return iter(self.items)

    def to_frame(self) -> "pd.DataFrame":
        """A row an item: rank from 1, item, name if the catalogue has names, score, probability, spread."""
        import pandas as pd

        names = {"name": self.names} if any(self.names) else {}
        figures = {"score": self.scores, "probability": self.probabilities, "spread": self.spreads}
        return pd.DataFrame({"rank": range(1, len(self) + 1), "item": self.items, **names, **figures})

    def to_json(self) -> dict[str, Any]:
        return dict(vars(self))

    def _repr_html_(self) -> str:
        from streamrec.display import ranking_html

        return ranking_html(self)


@dataclass(frozen=True)
class Explanation:
    """Why an item scores as it does: `parts` maps readable reasons to amounts that add up to `score`."""

    user: str | None
    item: str
    score: float
    parts: dict[str, float]

    def reasons(self, count: int = 3) -> list[str]:
        """The reasons that speak most for the item."""
        helping = [
            reason for reason, part in self.parts.items() if part > 0 and reason not in ("baseline", "forest")
        ]
        return sorted(helping, key=lambda reason: -self.parts[reason])[:count]

    def _repr_html_(self) -> str:
        from streamrec.display import explanation_html

        return explanation_html(self)
