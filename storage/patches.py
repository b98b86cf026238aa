"""Arrays as their differences from those of an earlier object."""

from collections.abc import Mapping
from math import prod
from typing import Any

import numpy as np
from numpy.lib.format import descr_to_dtype, dtype_to_descr

from streamrec.storage.objects import Arrays, StoredObject


def make_patch(base: StoredObject, arrays: Mapping[str, np.ndarray], most: int) -> tuple[Arrays, Any] | None:
    """What turns an object's arrays into these, as arrays and JSON. None if it takes over `most` bytes."""
    patch: Arrays = {}
    for key, array in arrays.items():
        new = _bits(array)
        differs = new != _guess(base, key, arrays, new)
        if (most := most - int(np.count_nonzero(differs)) * (4 + new.itemsize)) < 0 or len(new) >= 2**32:
            return None
        at = np.flatnonzero(differs)
        patch[f"{key}.steps"], patch[f"{key}.values"] = np.diff(at, prepend=0).astype(np.uint32), new[at]
    return patch, {key: (dtype_to_descr(array.dtype), array.shape) for key, array in arrays.items()}


def apply_patch(base: StoredObject, patch: Arrays, layout: Any) -> Arrays:
    """The arrays that `make_patch` was given."""
    arrays: Arrays = {}
    for key in sorted(layout, key=lambda key: not key.endswith("_lengths")):
        kind, shape = descr_to_dtype(layout[key][0]), layout[key][1]
        bits = _guess(base, key, arrays, _bits(np.empty(prod(shape), kind)))
        bits[patch[f"{key}.steps"].cumsum()] = patch[f"{key}.values"]
        arrays[key] = bits.view(kind).reshape(shape)
    return {key: arrays[key] for key in layout}


def _bits(array: np.ndarray) -> np.ndarray:
    """An array as flat whole numbers, so that equal means the same bits."""
    return np.ascontiguousarray(array).reshape(-1).view(f"u{np.gcd(array.itemsize, 8)}")


def _guess(base: StoredObject, key: str, arrays: Mapping[str, np.ndarray], like: np.ndarray) -> np.ndarray:
    """The base's array, laid out like the new one. Of an arena, each table that kept its length is moved."""
    lengths = f"{key}_lengths"
    olds = base.arrays({key, lengths}.__contains__)
    old = _bits(olds.get(key, like[:0]))
    if old.dtype != like.dtype:
        return np.zeros_like(like)
    if lengths in olds and lengths in arrays and not np.array_equal(olds[lengths], arrays[lengths]):
        count = max(len(olds[lengths]), len(arrays[lengths]))
        before, after = (np.pad(each[lengths], (0, count - len(each[lengths]))) for each in (olds, arrays))
        guess, kept = np.zeros_like(like), before == after
        guess[kept.repeat(after)] = old[kept.repeat(before)]
        return guess
    return old[: len(like)] if len(old) >= len(like) else np.pad(old, (0, len(like) - len(old)))
