"""Reading what users did. An action is a touch of an item, such as a click, or a purchase that was kept."""

from dataclasses import dataclass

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
from streamrec.pipelines.aliases import Products
from streamrec.pipelines.attribution.lists import Vocabulary
from streamrec.pipelines.attribution.people import People, are_somebody
from streamrec.records import BAD_OUTCOME, CANCELLATION, CORRECTION, EVENT, OUTCOMES, conformed, kinds_of
from streamrec.rows.keys import has
from streamrec.rows.lines import held_keys, lines_of
from streamrec.settings.inputs import EventSettings
from streamrec.storage import Ref, Store

NEVER_SHOWN = -1  # in the place of a product's number

_LINE_FIELDS = ("time", "key", "order", "quantity", "kind", "numbered")


@dataclass(frozen=True)
class LineReader:
    """Reads the log's rows as lines, and deals them into parts."""

    store: Store
    names: EventSettings
    people: People
    vocabulary: Vocabulary
    products: Products | None

    def events(self, ref: Ref, since: int, changed: np.ndarray) -> list[pa.Table]:
        """A block's events since a time, and those of the baskets that `changed_baskets` gave."""
        block = conformed(self.store.read_table(ref, OUTCOMES.names), OUTCOMES)
        is_wanted = block["time"].to_numpy() >= since
        if not is_wanted.all():
            block = block.filter(is_wanted | np.isin(_baskets(block), changed))
        return self._lines(block)

    def changes(self, changes: pa.Table) -> list[pa.Table]:
        """The corrections, cancellations and returns among what `standing_changes` gave."""
        return self._lines(changes.filter(kinds_of(changes) != BAD_OUTCOME))

    def _lines(self, rows: pa.Table) -> list[pa.Table]:
        lines = lines_of(rows, self.names)
        products = self.products(rows["item"]) if self.products else rows["item"]
        persons = self.people.of_rows(rows)
        columns = {name: lines[name] for name in _LINE_FIELDS} | {
            "person": persons,
            "held": held_keys(rows, self.names),
            "item_hash": lines["item"],
            "product_hash": short_hash(hash_texts(products)),
            "product": pc.index_in(products, self.vocabulary.products).fill_null(NEVER_SHOWN),
            "is_goal": are_goals(rows, self.names) | has(rows, "returned"),
            "amount": rows["amount"],
        }
        table = pa.table(columns)
        return [table.take(places) for places in self.people.deal(persons, are_somebody(persons))]


def are_goals(rows: pa.Table, names: EventSettings) -> np.ndarray:
    """Which rows have a type that counts as a purchase. In a log without types, all do."""
    if not names.goals:
        return np.ones(len(rows), bool)
    return pc.is_in(rows["type"], pa.array(names.goals)).to_numpy()


def changed_baskets(changes: pa.Table) -> np.ndarray:
    """The hashes of the baskets that some changes name."""
    return np.setdiff1d(_baskets(changes), np.zeros(1, np.uint64))


def _baskets(table: pa.Table) -> np.ndarray:
    """Hashes, and 0 for a row without a basket."""
    return np.where(has(table, "basket"), hash_texts(table["basket"]), np.uint64(0))


def actions_among(lines: pd.DataFrame) -> pd.DataFrame:
    """The actions in some people's lines, which are in the log's order.

    A purchase that was cancelled or returned is still a touch. Otherwise it `is_bought`, with the `amount` of
    as much as was kept. That is NaN where the row has none.
    """
    kinds, held, is_goal = (lines[name].to_numpy() for name in ("kind", "held", "is_goal"))
    goals = np.flatnonzero(is_goal)
    latest = goals[latest_versions(held[goals], kinds[goals], lines["numbered"].to_numpy()[goals])]
    shares = np.zeros(len(lines))
    shares[latest] = _kept_shares(lines.iloc[latest])

    is_action = (kinds == EVENT) & (~is_goal | np.isin(held, held[kinds == CANCELLATION]))
    is_action[latest] |= np.isin(kinds[latest], (EVENT, CORRECTION))
    actions = lines[["person", "time", "product", "is_goal"]]
    return actions.assign(is_bought=shares > 0, amount=lines["amount"] * shares)[is_action]


def _kept_shares(rows: pd.DataFrame) -> np.ndarray:
    """How much of each latest version is left, from 0 to 1, once returns are set against purchases."""
    lines = np.zeros(len(rows), LINE)
    for name in _LINE_FIELDS:
        lines[name] = rows[name]
    items, products = rows["item_hash"].to_numpy(), rows["product_hash"].to_numpy()
    kept = np.where(are_taken(lines), lines["quantity"], 0).astype(float)
    returning = np.flatnonzero(rows["person"].isin(rows["person"][are_set_against(lines)]))
    for places in rows.iloc[returning].groupby("person").indices.values():
        own = returning[places]
        kept[own] = kept_quantities(lines[own], np.ones(len(own), bool), items[own], products[own])
    return np.divide(kept, lines["quantity"], out=kept, where=kept > 0)
