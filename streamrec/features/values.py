"""The values of the items' attributes and fields: as they are given, and as the ranker learns them."""

from collections.abc import Iterable, Mapping, Sequence

import numpy as np
import pyarrow as pa

from streamrec.conditions import folded, magnitude
from streamrec.features.bands import banded
from streamrec.features.hashing import hash_texts
from streamrec.features.tables.registry import Registry, grown
from streamrec.records import SEPARATOR, token

_SAVED = ("column", "magnitude", "learned_as")


class Values:
    """Numbers each value twice: `exact` serves conditions, and `learned` the ranker.

    Values that differ only in case or Unicode form are one, under its first spelling. The ranker knows an
    amount by its band, and nothing of a field.
    """

    def __init__(self, attributes: Sequence[str], fields: Sequence[str], amounts: Sequence[str]) -> None:
        self.columns = tuple(dict.fromkeys([*attributes, *fields]))
        self.attributes = len(attributes)  # how many of the columns are attributes; they come first
        self._amounts = tuple(amounts)
        self.exact = Registry()
        self.learned = Registry()
        # For each exact value:
        self.column = np.zeros(1, np.int32)  # its place in `columns`
        self.magnitude = np.zeros(1)  # the number that a range compares, or NaN
        self.learned_as = np.zeros(1, np.int32)  # its learned value, or -1
        # For each learned value:
        self.attribute = np.zeros(1, np.int32)  # its place in `columns`
        self.least = np.full(1, np.nan)  # of its exact values' magnitudes
        self.most = np.full(1, np.nan)
        # For each column:
        self.distinct = np.zeros(len(self.columns), np.int64)  # how many exact values it has
        self.measurable = np.zeros(len(self.columns), np.int64)  # how many of those have a magnitude

    def add(self, tokens: pa.Array) -> np.ndarray:
        """The exact number of each token. New ones are numbered in turn, however the rows are cut up."""
        encoded = tokens.dictionary_encode()
        first = self.exact.count
        numbers = _add_folded(self.exact, encoded.dictionary.to_pylist())
        if self.exact.count > first:
            self._describe(first)
        return numbers[encoded.indices.to_numpy()]

    def _describe(self, first: int) -> None:
        """Fill the rows of the new exact values, from `first` on, and give them their learned values."""
        count = self.exact.count
        new = slice(first, count)
        texts = self.exact.texts(range(first, count))
        places = {name: place for place, name in enumerate(self.columns)}
        self.column = grown(self.column, count)
        self.magnitude = grown(self.magnitude, count)
        self.learned_as = grown(self.learned_as, count)
        self.column[new] = [places[text.partition(SEPARATOR)[0]] for text in texts]
        self.magnitude[new] = [magnitude(text.partition(SEPARATOR)[2]) for text in texts]
        self.learned_as[new] = -1
        of_attributes = np.flatnonzero(self.column[new] < self.attributes)
        bands = [banded(texts[row], self._amounts) for row in of_attributes]
        self.learned_as[first + of_attributes] = _add_folded(self.learned, bands)
        self._summarise(new)

    def _summarise(self, new: slice) -> None:
        """Count new exact values into what is kept for each column and each learned value."""
        columns, amounts, learned = self.column[new], self.magnitude[new], self.learned_as[new]
        np.add.at(self.distinct, columns, 1)
        np.add.at(self.measurable, columns[~np.isnan(amounts)], 1)
        self.attribute = grown(self.attribute, self.learned.count)
        self.least = grown(self.least, self.learned.count, np.nan)
        self.most = grown(self.most, self.learned.count, np.nan)
        rows = learned >= 0
        self.attribute[learned[rows]] = columns[rows]
        np.fmin.at(self.least, learned[rows], amounts[rows])
        np.fmax.at(self.most, learned[rows], amounts[rows])

    def keep_only(self, held: np.ndarray) -> np.ndarray | None:
        """Drop the exact values that are not among these. Returns the new number of each, if any went.

        The first of each learned value stays, since it gives that its column and its spelling.
        """
        count = self.exact.count
        stays = np.zeros(count, bool)
        stays[held] = True
        of_attributes = np.flatnonzero(self.learned_as[:count] >= 0)
        stays[of_attributes[np.unique(self.learned_as[of_attributes], return_index=True)[1]]] = True
        if stays.all():
            return None
        kept = np.flatnonzero(stays)
        self.exact = subset(self.exact, kept)
        for name in _SAVED:
            setattr(self, name, getattr(self, name)[kept])
        self.distinct[:] = self.measurable[:] = 0
        self.least[:] = self.most[:] = np.nan
        self._summarise(slice(len(kept)))
        return (stays.cumsum() - 1).astype(np.int32)

    def find(self, column: str, values: Iterable[str]) -> np.ndarray:
        """The exact number of each folded value of a column, or -1."""
        return self.exact.find_texts(token(column, value) for value in values)

    def state(self) -> dict[str, np.ndarray]:
        arrays = {f"value_{name}": getattr(self, name)[: self.exact.count] for name in _SAVED}
        for name, registry in (("exact", self.exact), ("learned", self.learned)):
            arrays |= registry.state(name) | {f"{name}_hashes": registry.hashes[: registry.count]}
        return arrays

    def restore(self, arrays: Mapping[str, np.ndarray]) -> None:
        for name, registry in (("exact", self.exact), ("learned", self.learned)):
            registry.restore(name, arrays, arrays[f"{name}_hashes"])
        for name in _SAVED:
            setattr(self, name, arrays[f"value_{name}"])
        self._summarise(slice(self.exact.count))


def subset(registry: Registry, numbers: np.ndarray) -> Registry:
    """A new registry, with some of another's texts."""
    chosen = Registry()
    chosen.restore("chosen", registry.state("chosen", numbers), registry.hashes[numbers])
    return chosen


def _add_folded(registry: Registry, tokens: list[str]) -> np.ndarray:
    parts = (text.partition(SEPARATOR) for text in tokens)
    keys = pa.array((token(column, folded(value)) for column, _, value in parts), pa.string())
    return registry.add(pa.array(tokens, pa.string()), hash_texts(keys))
