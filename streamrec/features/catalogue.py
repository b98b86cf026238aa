"""The items: their ids, names, availability and attribute values."""

from collections import deque
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from streamrec.features.arena import LENGTH, START, Arena, Tables
from streamrec.features.bands import banded
from streamrec.features.hashing import hash_texts
from streamrec.features.registry import Registry, grown
from streamrec.jit.intrinsics import inline
from streamrec.records import SEPARATOR


class Items(NamedTuple):
    """The catalogue as kernels read it. Arrays may be longer than the catalogue."""

    hashes: np.ndarray  # uint64 an item
    available: np.ndarray  # bool an item
    values: Tables  # table `item` holds the numbers of its exact attribute values
    learned_as: np.ndarray  # int32 a value: the value that the ranker sees, which is its band or itself
    attribute: np.ndarray  # int32 a value: its attribute's place in the settings
    value_hashes: np.ndarray  # uint64 a value


@inline
def value_words(items: Items, item: int) -> range:
    """Where an item's attribute values lie."""
    heads, number = items.values.heads, np.uint32(item)
    return range(heads[number, START], heads[number, START] + heads[number, LENGTH])


@inline
def value_at(items: Items, word: int) -> np.uint32:
    """The value that the ranker learns for one of those words."""
    return np.uint32(items.learned_as[np.uint32(items.values.words[np.uint64(word)])])


def latest_given(numbers: np.ndarray, column: pa.ChunkedArray) -> tuple[np.ndarray, pa.Array]:
    """The distinct numbers for which a profile column gives a value, and the last value of each."""
    rows = np.flatnonzero(column.is_valid().to_numpy())[::-1]
    rows = np.sort(rows[np.unique(numbers[rows], return_index=True)[1]])
    return numbers[rows], column.take(rows).combine_chunks()


class Catalogue:
    """Every item that a catalogue row or an event has named. An item's number never changes."""

    def __init__(self, attributes: Sequence[str], amounts: Sequence[str]) -> None:
        self.attribute_names, self._amounts = tuple(attributes), tuple(amounts)
        self.registry, self.values, self._names = Registry(), Registry(), Registry()
        self.revision = 0  # rises when item rows arrive
        self.changes: deque[np.ndarray] = deque(maxlen=1024)  # the items of the latest revisions
        self._arena = Arena()
        self._available = np.ones(1, bool)
        self._name = np.full(1, -1, np.int32)
        self._learned_as, self._attribute = np.zeros(1, np.int32), np.zeros(1, np.int32)

    def __len__(self) -> int:
        return self.registry.count

    @property
    def items(self) -> Items:
        hashes, tables = self.registry.hashes, self._arena.tables
        return Items(hashes, self._available, tables, self._learned_as, self._attribute, self.values.hashes)

    def add(self, ids: pa.Array | pa.ChunkedArray, hashes: np.ndarray | None = None) -> np.ndarray:
        """The items' numbers. A new item is available and has no attributes."""
        numbers = self.registry.add(ids, hashes)
        self._available = grown(self._available, len(self), fill=True)
        self._name = grown(self._name, len(self), fill=-1)
        self._arena.extend(len(self))
        return numbers

    def learn(self, profiles: pa.Table) -> None:
        """Take item rows, in the form of `records.PROFILES`."""
        numbers = self.add(profiles["id"])
        items, available = latest_given(numbers, profiles["available"])
        self._available[items] = available.to_numpy(zero_copy_only=False)
        items, names = latest_given(numbers, profiles["name"])
        self._name[items] = self._names.add(names)
        self._add_values(pc.list_flatten(profiles["attributes"]))
        items, tokens = latest_given(numbers, profiles["attributes"])
        self._arena.write(items, pc.list_value_length(tokens).to_numpy(), self.values.add(tokens.flatten()))
        self.revision += 1
        self.changes.append(numbers)

    def _add_values(self, tokens: pa.ChunkedArray) -> None:
        """Number each new value and then its band, so that it does not matter how the rows are cut up."""
        distinct, first = pc.unique(tokens), self.values.count
        exact = distinct.filter(self.values.find(hash_texts(distinct)) < 0).to_pylist()
        texts = [one for text in exact for one in (text, banded(text, self._amounts))]
        numbers = self.values.add(pa.array(texts, pa.string()))
        count, places = self.values.count, {name: place for place, name in enumerate(self.attribute_names)}
        self._learned_as, self._attribute = grown(self._learned_as, count), grown(self._attribute, count)
        self._learned_as[first:count] = np.arange(first, count)
        self._learned_as[numbers[::2]] = numbers[1::2]
        self._attribute[numbers] = [places[text.partition(SEPARATOR)[0]] for text in texts]

    def values_of(self, items: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """How many exact attribute values each item has, and their numbers end to end."""
        return self._arena.read(items)

    def ids(self, numbers: Iterable[int]) -> list[str]:
        return self.registry.texts(numbers)

    def numbers(self, item_hashes: np.ndarray) -> np.ndarray:
        """The number of each item, or -1."""
        return self.registry.find(item_hashes)

    def names(self, numbers: Iterable[int]) -> list[str | None]:
        """The items' display names; None where there is none."""
        return [
            self._names.texts([name])[0] if name >= 0 else None for name in self._name[list(numbers)].tolist()
        ]

    def name_array(self) -> pa.Array:
        """Every item's display name by number; null where there is none."""
        names = self._name[: len(self)]
        return self._names.array().take(pa.array(names, mask=names < 0))

    def levels(self) -> np.ndarray:
        """int32 (items, attributes): each item's first value of each attribute as it is learned, or -1."""
        counts, values = self.values_of(np.arange(len(self)))
        items, values = np.repeat(np.arange(len(self)), counts)[::-1], values[::-1]
        levels = np.full((len(self), len(self.attribute_names)), -1, np.int32)
        levels[items, self._attribute[values]] = self._learned_as[values]
        return levels

    def attributes(self, number: int) -> dict[str, str | list[str]]:
        """An item's attributes. One with several values gives a list."""
        found: dict[str, list[str]] = {}
        for text in self.values.texts(self.values_of(np.array([number]))[1]):
            attribute, _, value = text.partition(SEPARATOR)
            found.setdefault(attribute, []).append(value)
        return {attribute: values[0] if len(values) == 1 else values for attribute, values in found.items()}

    def state(self) -> dict[str, np.ndarray]:
        return {
            **self.registry.state("item"),
            **self.values.state("value"),
            **self._names.state("name"),
            **self._arena.state("item_values", np.arange(len(self))),
            "item_available": self._available[: len(self)],
            "item_name": self._name[: len(self)],
            "value_learned_as": self._learned_as[: self.values.count],
            "value_attribute": self._attribute[: self.values.count],
        }

    def restore(self, arrays: Mapping[str, np.ndarray]) -> None:
        self.registry.restore("item", arrays)
        self.values.restore("value", arrays)
        self._names.restore("name", arrays)
        self._arena.restore("item_values", arrays)
        self._available, self._name = arrays["item_available"].copy(), arrays["item_name"].copy()
        self._learned_as, self._attribute = (
            arrays["value_learned_as"].copy(),
            arrays["value_attribute"].copy(),
        )
