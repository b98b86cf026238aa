"""Whose each row is. A person is an account with its anonymous rows, and goes by the hash of its id."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from streamrec.features.hashing import hash_texts
from streamrec.features.logins import NOBODY, Logins, plain_ids_of
from streamrec.records import VISITOR_MARK
from streamrec.storage import Ref, Store


@dataclass(frozen=True)
class People:
    """Tells the person of a row, and deals rows into `parts` so that each person's lie in one."""

    logins: Logins
    only_visitors: np.ndarray  # see `ids_of_visitors_alone`
    parts: int

    def of_rows(self, rows: pa.Table) -> np.ndarray:
        """For rows of the log."""
        return self.logins.owners(hash_texts(rows["user"]), rows["time"].to_numpy())

    def of_records(self, rows: pa.Table) -> np.ndarray:
        """For recorded lists, where a request may have named a visitor as its `user`."""
        users = hash_texts(rows["user"])
        if (is_visitor := np.isin(users, self.only_visitors)).any():
            marked = pc.binary_join_element_wise(VISITOR_MARK, rows["user"].filter(is_visitor), "")
            users[is_visitor] = hash_texts(marked)
        return self.logins.owners(users, rows["time"].to_numpy())

    def deal(self, persons: np.ndarray, is_wanted: np.ndarray) -> list[np.ndarray]:
        """For each part, the places of its wanted rows, in their order."""
        parts = np.where(is_wanted, persons % np.uint64(self.parts), self.parts).astype(np.uint16)
        order = np.argsort(parts, kind="stable")
        return np.split(order, parts[order].searchsorted(np.arange(self.parts), "right"))[:-1]


def are_somebody(people: np.ndarray) -> np.ndarray:
    """False for guests, and for the anonymous rows of a till or a kiosk."""
    return people != NOBODY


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
