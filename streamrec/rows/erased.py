"""Telling which rows belong to erased users, of whom only the hashes of their ids remain."""

import re
from collections.abc import Collection
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from streamrec.features.hashing import hash_texts
from streamrec.records import VISITOR_MARK

# What may stand beside an id: the ends of a field, those of a value in JSON or a URL, or of a word.
_EDGES = (r"""\s*["',;|\t]\s*""", r"""[\s"',;|:=&?/\\{}\[\]]+""", r"[^\pL\pN]+")
_ESCAPED = re.compile(r"(?:\\u[0-9a-fA-F]{4})+")


@dataclass
class Marks:
    """What a store keeps of the ids that it has known, as hashes. Times are in microseconds."""

    until: dict[int, int] = field(default_factory=dict)  # an erased user's rows stay out up to this time
    # A visitor that others use too, and the first and last time at which its rows were an erased account's.
    periods: list[tuple[int, int, int]] = field(default_factory=list)
    unmarked: np.ndarray = field(default_factory=lambda: np.zeros(0, np.uint64))  # see `visitor_ids`

    def __bool__(self) -> bool:
        return bool(self.until or self.periods)

    def cover(self, users: pa.Array | pa.ChunkedArray, times: np.ndarray) -> np.ndarray:
        """Which rows are erased, given the user and the time of each."""
        hashes = spellings(users)
        places = pc.index_in(pa.array(hashes.ravel()), pa.array(self.until, pa.uint64())).fill_null(-1)
        until = np.array([*self.until.values(), 0])[places.to_numpy()]
        is_marked = (places.to_numpy() >= 0).reshape(hashes.shape)
        covered = (is_marked & (times <= until.reshape(hashes.shape))).any(axis=0)
        rows = np.flatnonzero(np.isin(hashes[0], np.array([each[0] for each in self.periods], np.uint64)))
        if len(rows):
            for visitor, first, last in self.periods:
                covered[rows] |= (hashes[0, rows] == visitor) & (first <= times[rows]) & (times[rows] <= last)
        return covered & users.is_valid().to_numpy(zero_copy_only=False)


def spellings(ids: pa.Array | pa.ChunkedArray) -> np.ndarray:
    """Rows of hashes: of each id, and then of it as a float, which is how earlier formats may know it."""
    floats = (pc.binary_join_element_wise(ids, ending, "") for ending in (".0", ",0", ",00"))
    return np.stack([hash_texts(ids), *map(hash_texts, floats)])


def among(ids: pa.Array | pa.ChunkedArray, hashes: Collection[int]) -> np.ndarray:
    """Whether each id has one of the hashes."""
    found = np.isin(spellings(ids), np.fromiter(hashes, np.uint64)).any(axis=0)
    return found & ids.is_valid().to_numpy(zero_copy_only=False)


def belonging_to(rejected: pa.Table, hashes: Collection[int]) -> np.ndarray:
    """Which rejected rows are these users'. One too broken to have a user is, if their id stands in it."""
    theirs = among(rejected["user"], hashes)
    broken = np.flatnonzero(rejected["user"].is_null().to_numpy(zero_copy_only=False))
    rows = pa.array(map(_unescaped, rejected["row"].take(broken).to_pylist()), pa.string())
    for edge in _EDGES:
        parts = pc.split_pattern_regex(rows, edge)
        as_visitors = pc.binary_join_element_wise(VISITOR_MARK, parts.flatten(), "")
        found = among(parts.flatten(), hashes) | among(as_visitors, hashes)
        theirs[broken[pc.list_parent_indices(parts).to_numpy()[found]]] = True
    return theirs


def _unescaped(row: str) -> str:
    """A row with JSON's escapes for letters, such as \\u00f6, spelled out."""
    return _ESCAPED.sub(
        lambda found: bytes.fromhex(found[0].replace("\\u", "")).decode("utf-16-be", "replace"), row
    )
