"""Arrays as their differences from those of an earlier object."""

from collections.abc import Mapping
from math import prod
from typing import Any

import numpy as np
from numpy.lib.format import descr_to_dtype, dtype_to_descr

from streamrec.storage.objects import Arrays, StoredObject

# Arrays are compared and moved in parts, so that the masks and copies of that work stay small.
_PART_VALUES, _PART_TABLES = 1 << 20, 1 << 11


def make_patch(
    base: StoredObject, arrays: Mapping[str, np.ndarray], table_lengths: Mapping[str, str], most: int
) -> tuple[Arrays, Any] | None:
    """What turns an object's arrays into these, as arrays and JSON. None if it takes over `most` bytes.

    `table_lengths` names each array that holds tables end to end, with the array of their lengths. A table
    that grows moves all that follow it, which the patch then need not hold.
    """
    patch: Arrays = {}
    for key, array in arrays.items():
        new = _bits(array)
        if len(new) >= 2**32:
            return None
        at = _differences(new, _guess(base, key, table_lengths.get(key), arrays, new))
        most -= len(at) * (4 + new.itemsize)
        if most < 0:
            return None
        patch[f"{key}.steps"] = np.diff(at, prepend=np.uint32(0))
        patch[f"{key}.values"] = new[at]
    layout = {
        key: (dtype_to_descr(array.dtype), array.shape, table_lengths.get(key))
        for key, array in arrays.items()
    }
    return patch, layout


def apply_patch(base: StoredObject, patch: Arrays, layout: Any) -> Arrays:
    """The arrays that `make_patch` was given."""
    of_tables = [key for key, (_, _, lengths) in layout.items() if lengths]
    others = [key for key in layout if key not in of_tables]
    arrays: Arrays = {}
    for key in (*others, *of_tables):  # tables come last, since they need their lengths
        description, shape, lengths = layout[key]
        kind = descr_to_dtype(description)
        bits = _guess(base, key, lengths, arrays, _bits(np.empty(prod(shape), kind)))
        bits[patch[f"{key}.steps"].cumsum()] = patch[f"{key}.values"]
        arrays[key] = bits.view(kind).reshape(shape)
    return {key: arrays[key] for key in layout}


def _differences(new: np.ndarray, guess: np.ndarray) -> np.ndarray:
    """The uint32 places at which two arrays differ."""
    places = [np.zeros(0, np.uint32)]
    for start in range(0, len(new), _PART_VALUES):
        part = slice(start, start + _PART_VALUES)
        places.append((start + np.flatnonzero(new[part] != guess[part])).astype(np.uint32))
    return np.concatenate(places)


def _bits(array: np.ndarray) -> np.ndarray:
    """An array as flat whole numbers, so that equal means the same bits."""
    return np.ascontiguousarray(array).reshape(-1).view(f"u{np.gcd(array.itemsize, 8)}")


def _guess(
    base: StoredObject, key: str, lengths: str | None, arrays: Mapping[str, np.ndarray], like: np.ndarray
) -> np.ndarray:
    """The base's array, laid out like the new one. A table that kept its length moves to its new place."""
    olds = base.arrays({key, lengths}.__contains__)
    old = _bits(olds.get(key, like[:0]))
    if old.dtype != like.dtype:
        return np.zeros_like(like)
    if lengths and lengths in olds and not np.array_equal(olds[lengths], arrays[lengths]):
        count = max(len(olds[lengths]), len(arrays[lengths]))
        before, after = (np.pad(each[lengths], (0, count - len(each[lengths]))) for each in (olds, arrays))
        guess, kept = np.zeros_like(like), before == after
        old_bounds, new_bounds = (np.append(0, each.cumsum()) for each in (before, after))
        for first in range(0, count, _PART_TABLES):
            last = min(first + _PART_TABLES, count)
            source = old[old_bounds[first] : old_bounds[last]]
            target = guess[new_bounds[first] : new_bounds[last]]
            tables = slice(first, last)
            target[kept[tables].repeat(after[tables])] = source[kept[tables].repeat(before[tables])]
        return guess
    return old[: len(like)] if len(old) >= len(like) else np.pad(old, (0, len(like) - len(old)))
