"""Whole columns of the catalogue, as rules read them: as numbers, as text to search, and as cells to show."""

import threading
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from streamrec.conditions import folded
from streamrec.features.catalogue import Catalogue
from streamrec.features.tables.registry import Registry
from streamrec.records import SEPARATOR

Kept = TypeVar("Kept")

_MOST_KEPT = 64
# Numbers as a profile spells them. A code with leading zeros, or too many digits for a float, is text.
_WHOLE = r"^-?(0|[1-9]\d{0,14})$"
_NUMBER = r"^-?(0|[1-9]\d{0,14})(\.\d+)?(e-\d+)?$"


class _FoldedTexts:
    """The texts of a registry, in the form in which conditions compare them. Each is folded once."""

    def __init__(self) -> None:
        self._registry: Registry | None = None
        self._folded = pa.array([], pa.large_string())

    def of(self, registry: Registry) -> pa.Array:
        if registry is not self._registry:  # the catalogue has swept, and numbered the texts anew
            self._registry, self._folded = registry, self._folded[:0]
        new = registry.array()[len(self._folded) :]
        if len(new):
            texts = pa.array(map(folded, new.to_pylist()), pa.large_string())
            self._folded = pa.concat_arrays([self._folded, texts])
        return self._folded


class ItemColumns:
    """Works each answer out when it is first needed, and again once items have come. Threads may share it."""

    def __init__(self, catalogue: Catalogue) -> None:
        self.catalogue = catalogue
        self._values = _FoldedTexts()
        self._wordings = _FoldedTexts()
        self._kept: dict[tuple, Any] = {}
        self._kept_for = (-1, -1)
        self._updating = threading.RLock()

    def _keep(self, find: Callable[..., Kept], *arguments: Any) -> Kept:
        with self._updating:
            state = len(self.catalogue), self.catalogue.revision
            if state != self._kept_for or len(self._kept) >= _MOST_KEPT:
                self._kept = {}
                self._kept_for = state
            key = find.__name__, *arguments
            if key not in self._kept:
                self._kept[key] = find(*arguments)
            return self._kept[key]

    def logs(self, column: int) -> np.ndarray:
        """The float64 logarithm of each item's highest number: NaN for none, and -inf for 0 or less."""
        return self._keep(self._logs, column)

    def containing(self, name: str, parts: tuple[str, ...]) -> np.ndarray:
        """The exact values, or a text column's items, that hold any of some folded texts; ascending."""
        return self._keep(self._containing, name, parts)

    def cells(self, name: str) -> pa.Array:
        """Each item's value, or null. All are numbers if each is one, and lists if any item has several."""
        return self._keep(self._cells, name)

    def values_in(self, column: int) -> np.ndarray:
        """The exact values of a column, ascending."""
        values = self.catalogue.columns
        return np.flatnonzero(values.column[: values.exact.count] == column).astype(np.int32)

    def entries(self, column: int, items: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The exact values that some items have in a column, each with its item's row among those."""
        counts, values = self.catalogue.exact_values_of(items)
        is_own = self.catalogue.columns.column[values] == column
        return np.arange(len(items)).repeat(counts)[is_own], values[is_own]

    def _logs(self, column: int) -> np.ndarray:
        items, values = self.entries(column, np.arange(len(self.catalogue)))
        highest = np.full(len(self.catalogue), np.nan)
        np.fmax.at(highest, items, self.catalogue.columns.magnitude[values])
        with np.errstate(divide="ignore"):
            return np.log(np.maximum(highest, 0))

    def _containing(self, name: str, parts: tuple[str, ...]) -> np.ndarray:
        columns = self.catalogue.columns.columns
        if name in columns:
            own = self.values_in(columns.index(name))
            tokens = self._values.of(self.catalogue.columns.exact).take(own)
            return own[_holding(_without_column(tokens), parts)]
        texts = self.catalogue.text_column(name, self._wordings.of(self.catalogue.wordings))
        return _holding(texts, parts).astype(np.int32)

    def _cells(self, name: str) -> pa.Array:
        catalogue, count = self.catalogue, len(self.catalogue)
        if name not in catalogue.columns.columns:
            return catalogue.text_column(name, catalogue.wordings.array()).cast(pa.string())
        items, values = self.entries(catalogue.columns.columns.index(name), np.arange(count))
        cells = _typed(_without_column(catalogue.spelled_values(items, values)))
        counts = np.bincount(items, minlength=count)
        starts = np.append(0, counts.cumsum())
        if counts.max(initial=0) > 1:
            return pa.ListArray.from_arrays(starts, cells, mask=pa.array(counts == 0))
        return cells.take(pa.array(starts[:-1], mask=counts == 0))


def _without_column(tokens: pa.Array) -> pa.Array:
    return pc.list_element(pc.split_pattern(tokens, SEPARATOR, max_splits=1), 1)


def _holding(texts: pa.Array, parts: Sequence[str]) -> np.ndarray:
    """The rows of the texts that hold any of the parts."""
    found = np.zeros(len(texts), bool)
    for part in parts:
        found |= pc.match_substring(texts, part).fill_null(False).to_numpy(zero_copy_only=False)
    return np.flatnonzero(found)


def _typed(texts: pa.Array) -> pa.Array:
    distinct = texts.unique()
    for pattern, kind in ((_WHOLE, pa.int64()), (_NUMBER, pa.float64())):
        if pc.all(pc.match_substring_regex(distinct, pattern)).as_py():
            return texts.cast(kind)
    return texts.cast(pa.string())
