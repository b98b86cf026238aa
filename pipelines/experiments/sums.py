"""One part's credited lists, as each person's figures and then as their sums by arm."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from streamrec.pipelines.attribution import Credited
from streamrec.pipelines.attribution.crediting import NO_SLOT
from streamrec.pipelines.attribution.people import are_somebody
from streamrec.pipelines.experiments.inference import COLUMNS


class ArmSums(NamedTuple):
    """Those of several parts add up."""

    moments: np.ndarray  # (arms, COLUMNS, COLUMNS); see `inference`
    crossed: int  # people who were shown two arms
    waiting: int  # people who were first shown the shelf after the cut

    @classmethod
    def of_nobody(cls, arms: int) -> "ArmSums":
        return cls(np.zeros((arms, len(COLUMNS), len(COLUMNS))), 0, 0)


def sum_arms(arms: int, part: Credited, cut: int | None) -> ArmSums:
    """A person counts once, in the arm that they were shown first, and from then on."""
    is_counted = are_somebody(part.lists["person"].to_numpy())
    everyone = part.lists.loc[is_counted, "person"].nunique()
    if cut is not None:
        is_counted &= part.lists["time"].to_numpy() <= cut
    lists = part.lists[is_counted]
    people = lists.sort_values(["time", "arm"]).drop_duplicates("person").set_index("person")[["arm", "time"]]

    bought = part.actions[part.actions["is_bought"] & part.actions["person"].isin(people.index)]
    bought = bought[bought["time"].to_numpy() >= people["time"].loc[bought["person"]].to_numpy()]
    lengths = part.lists["shown"].to_numpy()
    slots = pd.DataFrame(
        {"person": part.lists["person"].to_numpy().repeat(lengths), "product": part.products}
    )
    taken = bought[(bought["slot"] != NO_SLOT) & is_counted[bought["list"]]]
    figures = people.assign(
        users=1,
        buyers=people.index.isin(bought["person"]),
        purchases=bought.groupby("person").size(),
        amount=bought.groupby("person")["amount"].sum(),
        shown=_distinct_products(slots[is_counted.repeat(lengths)]),
        taken=_distinct_products(taken),
    )
    values = figures[COLUMNS].astype(float).fillna(0).to_numpy()
    groups = (values[people["arm"] == arm] for arm in range(arms))
    crossed = (lists.groupby("person")["arm"].nunique() > 1).sum()
    return ArmSums(np.array([group.T @ group for group in groups]), int(crossed), everyone - len(people))


def _distinct_products(rows: pd.DataFrame) -> pd.Series:
    return rows.groupby("person", sort=False)["product"].nunique()
