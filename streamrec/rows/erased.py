"""Telling which rejected rows belong to erased users, of whom only the hashes of their ids remain."""

import re
from collections.abc import Collection

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from streamrec.features.hashing import hash_texts

# What may stand beside an id: the ends of a field, those of a value in JSON or a URL, or of a word.
_EDGES = (r"""\s*["',;|\t]\s*""", r"""[\s"',;|:=&?/\\{}\[\]]+""", r"[^\pL\pN]+")
_ESCAPED = re.compile(r"(?:\\u[0-9a-fA-F]{4})+")


def spellings(ids: pa.Array | pa.ChunkedArray) -> np.ndarray:
    """Two rows of hashes: of each id, and of it as a float, which is how format 1 may have known it."""
    return np.stack([hash_texts(ids), hash_texts(pc.binary_join_element_wise(ids, ".0", ""))])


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
        theirs[broken[pc.list_parent_indices(parts).to_numpy()[among(parts.flatten(), hashes)]]] = True
    return theirs


def _unescaped(row: str) -> str:
    """A row with JSON's escapes for letters, such as \\u00f6, spelled out."""
    return _ESCAPED.sub(
        lambda found: bytes.fromhex(found[0].replace("\\u", "")).decode("utf-16-be", "replace"), row
    )
