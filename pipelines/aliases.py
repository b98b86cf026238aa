"""Ids that stand for others when a log is judged: a variant for its product, a visitor for an account."""

from collections.abc import Iterable

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from streamrec.features.catalogue import Catalogue
from streamrec.features.hashing import hash_texts
from streamrec.records import BLOCK, PROFILES
from streamrec.rows.blocks import conformed
from streamrec.rows.profiles import merge_profiles
from streamrec.settings.inputs import ItemSettings
from streamrec.storage import Ref, Store


class Products:
    """Call it with ids of items for those of their products. `rows` are the items' latest rows."""

    def __init__(self, store: Store, refs: Iterable[Ref], items: ItemSettings) -> None:
        tables = [store.read_table(ref, PROFILES.names) for ref in refs]
        self.rows, catalogue = merge_profiles([PROFILES.empty_table(), *tables]), Catalogue(items)
        catalogue.learn(self.rows)
        self._ids = catalogue.registry.array().cast(pa.string())
        self._products = self._ids.take(catalogue.variants.product[: len(self._ids)])

    def __call__(self, items: pa.ChunkedArray) -> pa.Array:
        return pc.coalesce(self._products.take(pc.index_in(items, self._ids)), items).combine_chunks()


def logins(store: Store, ref: Ref) -> pd.DataFrame:
    """A block's distinct pairs of visitor and user, as hashes, the latest last."""
    names = ["visitor", "user"]
    pairs = conformed(store.read_table(ref, names), pa.schema(map(BLOCK.field, names))).drop_null()
    return pd.DataFrame({name: hash_texts(pairs[name]) for name in names}).drop_duplicates(keep="last")


def accounts(pairs: Iterable[pd.DataFrame]) -> pd.Series:
    """The account that each visitor last logged in to. One account never joins another."""
    links = pd.concat([pd.DataFrame({"visitor": [], "user": []}, dtype=np.uint64), *pairs])
    links = links[~links["visitor"].isin(links["user"])]
    return links.drop_duplicates("visitor", keep="last").set_index("visitor")["user"]


def as_accounts(users: np.ndarray, accounts: pd.Series) -> np.ndarray:
    """Hashes of users' ids, with each linked visitor's replaced by their account's."""
    users, places = users.copy(), accounts.index.get_indexer(users)
    users[places >= 0] = accounts.to_numpy()[places[places >= 0]]
    return users
