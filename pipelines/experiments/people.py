"""The tasks of `experiment`: from exposures and the log to each person's figures, and their sums by arm.

A person is an account with the visitors who last logged in to it, and goes by the hash of its id. Rows are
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
from streamrec.pipelines.aliases import Products, as_accounts
from streamrec.pipelines.experiments.inference import DRAWS
from streamrec.records import BLOCK, OUTCOMES
from streamrec.rows.blocks import conformed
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
    goals: tuple[str, ...]
    accounts: pd.Series  # by visitor, as hashes
    products: Products | None

    def shown(self, files: Sequence[exposures.File]) -> list[pd.DataFrame]:
        """When each person was first shown each item in each arm."""
        tables = exposures.read_all(self.store, files)
        table = pa.concat_tables([exposures.EXPOSURES.empty_table(), *tables]).combine_chunks()
        visits = self._frame(table, arm=table["arm"].to_numpy(), item=np.uint64(0))  # also of an empty list
        items = pa.chunked_array([pc.list_flatten(table["items"])], pa.string())
        listed = visits.iloc[pc.list_parent_indices(table["items"]).to_numpy()].assign(
            item=self._items(items)
        )
        return self._deal(_earliest(pd.concat([visits, listed]), ["person", "arm", "item"]))

    def purchases(self, ref: Ref, since: int, returned: np.ndarray) -> list[pd.DataFrame]:
        """A block's purchases since a time, and those of the baskets that returns name."""
        columns = ["user", "item", "time", "basket", "type", "quantity", "amount"]
        block = conformed(self.store.read_table(ref, columns), pa.schema(map(BLOCK.field, columns)))
        wanted = (block["time"].to_numpy() > since - _SECOND) | np.isin(_baskets(block), returned)
        if self.goals:
            wanted &= pc.is_in(block["type"], pa.array(self.goals)).to_numpy()
        block = block.filter(wanted)
        quantity, amount = block["quantity"].fill_null(1).to_numpy(), block["amount"].fill_null(0).to_numpy()
        return self._deal(self._lines(block).assign(quantity=quantity, amount=amount))

    def returns(self, ref: Ref) -> list[pd.DataFrame]:
        table = _returns(self.store, ref)
        return self._deal(self._lines(table).assign(quantity=table["returned"].to_numpy()))

    def _lines(self, table: pa.Table) -> pd.DataFrame:
        items = table["item"]
        return self._frame(table, item=self._items(items), variant=hash_texts(items), basket=_baskets(table))

    def _frame(self, table: pa.Table, **columns: object) -> pd.DataFrame:
        people = as_accounts(hash_texts(table["user"]), self.accounts)
        return pd.DataFrame({"person": people, "time": table["time"].to_numpy(), **columns})

    def _items(self, ids: pa.ChunkedArray) -> np.ndarray:
        return hash_texts(self.products(ids) if self.products else ids)

    def _deal(self, rows: pd.DataFrame) -> list[pd.DataFrame]:
        part = rows["person"].to_numpy() % np.uint64(self.parts)
        return [rows[part == number] for number in range(self.parts)]


def returned_baskets(store: Store, refs: Sequence[Ref]) -> np.ndarray:
    """The hashes of the baskets that returns name."""
    none = np.zeros(1, np.uint64)
    return np.setdiff1d(np.concatenate([none, *(_baskets(_returns(store, ref)) for ref in refs)]), none)


def first_time(parts: Sequence[pd.DataFrame]) -> int:
    return min((int(part["time"].min()) for part in parts if len(part)), default=time.time_ns() // 1000)


def sum_part(
    shown: Sequence[pd.DataFrame],
    bought: Sequence[pd.DataFrame],
    returns: Sequence[pd.DataFrame],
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
        lines = pd.concat([part[part["person"].isin(people.index)] for part in bought], ignore_index=True)
        lines = _less_returns(lines, pd.concat(returns)) if returns else lines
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


def _less_returns(lines: pd.DataFrame, returns: pd.DataFrame) -> pd.DataFrame:
    """What was kept. A return takes from the basket that it names, or else from the latest purchases."""
    keys = ["person", "variant"]
    pairs = returns.reset_index(drop=True).reset_index(names="number")
    pairs = pairs.merge(
        lines[[*keys, "time", "basket"]].reset_index(names="line"), on=keys, suffixes=("", "_line")
    )
    pairs["named"] = (pairs["basket"] == pairs["basket_line"]) & (pairs["basket"] != 0)
    has_named = pairs.groupby("number")["named"].transform("any")
    pairs = pairs[pairs["named"] | (~has_named & (pairs["time_line"] <= pairs["time"]))]
    pairs = pairs.sort_values(["time", "number", "time_line"], ascending=[True, True, False])
    kept, owed = lines["quantity"].to_numpy(float, copy=True), dict(zip(pairs["number"], pairs["quantity"]))
    for number, line, named in zip(pairs["number"], pairs["line"], pairs["named"]):
        if back := min(owed[number], kept[line]):
            kept[line] -= back
            # Without a quantity or a basket, it stands for one whole purchase.
            owed[number] = owed[number] - back if named or np.isfinite(owed[number]) else 0
    return lines.assign(amount=lines["amount"] * kept / lines["quantity"])[kept > 0]


def _earliest(rows: pd.DataFrame, keys: list[str]) -> pd.DataFrame:
    return rows.sort_values(["time", "arm"]).drop_duplicates(keys)


def _returns(store: Store, ref: Ref) -> pa.Table:
    table = conformed(store.read_table(ref), OUTCOMES)
    return table.filter(table["returned"].is_valid())


def _baskets(table: pa.Table) -> np.ndarray:
    """Hashes, and 0 for a row without a basket."""
    return np.where(table["basket"].is_valid().to_numpy(), hash_texts(table["basket"]), np.uint64(0))
