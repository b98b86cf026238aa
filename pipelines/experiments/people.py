"""The tasks of `experiment`: from exposures and the log to each person's figures, and their sums by arm.

A person is an account with the anonymous rows that are its own, and goes by the hash of its id. Rows are
dealt into parts by person, so each part is summed alone.
"""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from streamrec.features.hashing import hash_texts
from streamrec.features.lines import (
    LINE,
    are_set_against,
    are_taken,
    kept_quantities,
    latest_versions,
    short_hash,
)
from streamrec.features.logins import NOBODY, Logins, plain_ids_of
from streamrec.pipelines.aliases import Products
from streamrec.pipelines.experiments.inference import DRAWS
from streamrec.records import (
    BAD_OUTCOME,
    OUTCOMES,
    VISITOR_MARK,
    conformed,
    kinds_of,
    with_columns,
)
from streamrec.rows.keys import has
from streamrec.rows.lines import held_keys, lines_of
from streamrec.settings.inputs import EventSettings
from streamrec.storage import Ref, Store, exposures

# What is summed over an arm's people. The last are those who were also shown another arm.
COLUMNS = ["users", "purchases", "amount", "shown", "taken", "buyers", "crossed"]
DRAWN = COLUMNS[:5]

_SECOND = 1_000_000
_WEIGHTS_AT_ONCE = 1 << 22


class Sums(NamedTuple):
    """Those of several parts add up."""

    totals: np.ndarray  # (arms, COLUMNS)
    draws: np.ndarray  # (arms, DRAWS, DRAWN): the same under the Bayesian bootstrap's weights


@dataclass(frozen=True)
class Dealer:
    """Reads rows, and deals them into `parts` dataframes."""

    store: Store
    parts: int
    names: EventSettings
    logins: Logins
    only_visitors: np.ndarray  # see `ids_of_visitors_alone`
    products: Products | None

    def shown(self, files: Sequence[exposures.File]) -> list[pd.DataFrame]:
        """When each person was first shown each item in each arm."""
        tables = exposures.read_all(self.store, files)
        table = pa.concat_tables([exposures.EXPOSURES.empty_table(), *tables]).combine_chunks()
        if len(self.only_visitors):  # a page may name a visitor as its `user`
            marked = pc.binary_join_element_wise(VISITOR_MARK, table["user"], "")
            is_visitor = np.isin(hash_texts(table["user"]), self.only_visitors)
            table = with_columns(table, user=pc.if_else(is_visitor, marked, table["user"]))
        visits = self._frame(table, arm=table["arm"].to_numpy(), item=np.uint64(0))  # also of an empty list
        items = pa.chunked_array([pc.list_flatten(table["items"])], pa.string())
        listed = visits.iloc[pc.list_parent_indices(table["items"]).to_numpy()].assign(
            item=self._items(items)
        )
        return self._deal(_earliest(pd.concat([visits, listed]), ["person", "arm", "item"]))

    def purchases(self, ref: Ref, since: int, changed: np.ndarray) -> list[pd.DataFrame]:
        """A block's purchases since a time, and those of the baskets that changes name."""
        block = conformed(self.store.read_table(ref), OUTCOMES)
        wanted = (block["time"].to_numpy() > since - _SECOND) | np.isin(_baskets(block), changed)
        return self._lines(block.filter(wanted))

    def changes(self, changes: pa.Table) -> list[pd.DataFrame]:
        """The corrections, cancellations and returns among what `standing_changes` gave."""
        return self._lines(changes.filter(kinds_of(changes) != BAD_OUTCOME))

    def _lines(self, rows: pa.Table) -> list[pd.DataFrame]:
        if self.names.goals:
            rows = rows.filter(
                pc.is_in(rows["type"], pa.array(self.names.goals)).to_numpy() | has(rows, "returned")
            )
        lines, products = lines_of(rows, self.names), self._items(rows["item"])
        columns = {name: lines[name] for name in ("order", "quantity", "kind", "numbered")}
        columns |= {
            "key": lines["key"],
            "held": held_keys(rows, self.names),
            "variant": lines["item"],
            "item": products,
        }
        return self._deal(self._frame(rows, amount=rows["amount"].fill_null(0).to_numpy(), **columns))

    def _frame(self, table: pa.Table, **columns: object) -> pd.DataFrame:
        times = table["time"].to_numpy()
        people = self.logins.owners(hash_texts(table["user"]), times)
        return pd.DataFrame({"person": people, "time": times, **columns})

    def _items(self, ids: pa.ChunkedArray) -> np.ndarray:
        return hash_texts(self.products(ids) if self.products else ids)

    def _deal(self, rows: pd.DataFrame) -> list[pd.DataFrame]:
        part = rows["person"].to_numpy() % np.uint64(self.parts)
        is_person = rows["person"].to_numpy() != NOBODY
        return [rows[is_person & (part == number)] for number in range(self.parts)]


def changed_baskets(changes: pa.Table) -> np.ndarray:
    """The hashes of the baskets that some changes name."""
    return np.setdiff1d(_baskets(changes), np.zeros(1, np.uint64))


def distinct_ids(store: Store, ref: Ref) -> np.ndarray:
    """Two rows for a table's ids: the hash of each as the shop spells it, and 1 for a visitor."""
    columns = store.read_table(ref, ["user", "visitor"]).columns
    ids = pa.concat_arrays([column.unique().drop_null() for column in columns])
    return np.stack(
        [hash_texts(plain_ids_of(ids)), pc.starts_with(ids, VISITOR_MARK).cast(pa.uint64()).to_numpy()]
    )


def ids_of_visitors_alone(parts: Sequence[np.ndarray]) -> np.ndarray:
    """The hashes of the ids that a visitor has and no account does, given what `distinct_ids` found."""
    hashes, is_visitor = np.concatenate([np.zeros((2, 0), np.uint64), *parts], axis=1)
    return np.setdiff1d(hashes[is_visitor == 1], hashes[is_visitor == 0])


def first_time(parts: Sequence[pd.DataFrame]) -> int:
    return min((int(part["time"].min()) for part in parts if len(part)), default=time.time_ns() // 1000)


def sum_part(
    shown: Sequence[pd.DataFrame],
    bought: Sequence[pd.DataFrame],
    changes: pd.DataFrame,
    arms: int,
    seed: int,
) -> Sums:
    """A person counts once, in the arm that they were shown first."""
    seen = pd.concat(shown)
    people = _earliest(seen, ["person"]).set_index("person")[["arm", "time"]].assign(users=1)
    people["crossed"] = seen.groupby("person")["arm"].nunique() > 1
    items = _earliest(seen[seen["item"] != 0], ["person", "item"])
    people["shown"] = items.groupby("person").size()
    if bought:
        parts = [part[part["person"].isin(people.index)] for part in (*bought, changes)]
        lines = _kept(pd.concat(parts, ignore_index=True))
        # A log that has only seconds cannot tell what came first within one.
        lines["time"] += np.where(lines["time"] % _SECOND, 0, _SECOND - 1)
        lines = lines[lines["time"].to_numpy() >= people["time"].loc[lines["person"]].to_numpy()]
        people["purchases"] = lines.groupby("person").size()
        people["amount"] = lines.groupby("person")["amount"].sum()
        people["buyers"] = people["purchases"] > 0
        latest = lines.groupby(["person", "item"], as_index=False)["time"].max()
        both = items.merge(latest, on=["person", "item"], suffixes=("_shown", "_bought"))
        people["taken"] = both[both["time_bought"] >= both["time_shown"]].groupby("person").size()
    figures, random = people.reindex(columns=COLUMNS).astype(float).fillna(0), np.random.default_rng(seed)
    groups = [figures[people["arm"] == arm] for arm in range(arms)]
    return Sums(
        np.array([group.sum() for group in groups]),
        np.array([_drawn(group[DRAWN], random) for group in groups]),
    )


def _drawn(people: pd.DataFrame, random: np.random.Generator) -> np.ndarray:
    """Sums under Exp(1) weights. People with equal figures share one draw of their weights' sum."""
    kinds, sums = people.groupby(DRAWN).size(), np.zeros((DRAWS, len(DRAWN)))
    for start in range(0, len(kinds), step := _WEIGHTS_AT_ONCE // DRAWS):
        some = kinds.iloc[start : start + step]
        sums += random.standard_gamma(some.to_numpy(), (DRAWS, len(some))) @ some.index.to_frame().to_numpy()
    return sums


def _kept(rows: pd.DataFrame) -> pd.DataFrame:
    """The purchases that stand among some lines, each with the amount of as much as was kept."""
    rows = rows.iloc[latest_versions(*(rows[name].to_numpy() for name in ("held", "kind", "numbered")))]
    lines = np.zeros(len(rows), LINE)
    for name in ("time", "key", "order", "quantity", "kind", "numbered"):
        lines[name] = rows[name]
    variants, products = rows["variant"].to_numpy(), short_hash(rows["item"].to_numpy())
    kept = np.where(are_taken(lines), lines["quantity"], 0).astype(float)
    returning = np.flatnonzero(rows["person"].isin(rows["person"][are_set_against(lines)]))
    for places in rows.iloc[returning].groupby("person").indices.values():
        own = returning[places]
        kept[own] = kept_quantities(lines[own], np.ones(len(own), bool), variants[own], products[own])
    return rows.assign(amount=rows["amount"] * kept / lines["quantity"])[kept > 0]


def _earliest(rows: pd.DataFrame, keys: list[str]) -> pd.DataFrame:
    return rows.sort_values(["time", "arm"]).drop_duplicates(keys)


def _baskets(table: pa.Table) -> np.ndarray:
    """Hashes, and 0 for a row without a basket."""
    return np.where(table["basket"].is_valid().to_numpy(), hash_texts(table["basket"]), np.uint64(0))
