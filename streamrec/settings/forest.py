"""The `[forest]` section."""

from pydantic import Field

from streamrec.settings.section import Section

MOST_TREES = 500  # in a branch


class ForestSettings(Section):
    """`[forest]`: the forests that re-rank a shortlist and foresee bad outcomes."""

    enabled: bool = True  # false: no re-ranking forest; probabilities and the risk remain
    shortlists: int = Field(24_000, ge=100, le=200_000)  # the most sampled baskets in the window
    branches: int = Field(4, ge=1, le=64)  # at most
    trees: int = Field(32, ge=2, le=MOST_TREES)  # a branch
    leaf: int = Field(300, ge=1)  # the fewest rows in a leaf
    risk_weight: float = Field(2.0, ge=0, le=100)  # a score gains this times log(1 - chance of a bad outcome)
    outcome_days: float | None = Field(None, gt=0)  # how long bad news can take; default: as observed
