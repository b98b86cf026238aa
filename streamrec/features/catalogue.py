"""The items: their ids, names, texts, values and availability, and when each first appeared."""

from collections import deque
from collections.abc import Iterable, Mapping
from itertools import islice
from operator import is_

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from streamrec.conditions import folded
from streamrec.features.items import UNDATED, Items, Stock
from streamrec.features.names import NameSales
from streamrec.features.tables.arena import USED, Arena
from streamrec.features.tables.registry import Registry, grown
from streamrec.features.values import Values, subset
from streamrec.features.variants import NO_PARENT, Variants
from streamrec.records import (
    COMPLETE,
    DROPPED,
    NAME_SALES,
    SEPARATOR,
    latest_given,
    latest_rows,
    of_columns,
    token,
)
from streamrec.settings.inputs import ItemSettings

# An item's wordings. _SPELLINGS has those tokens of its fields that were first given in another case.
_NAME, _TEXT, _SPELLINGS = range(3)
_BETWEEN = "\x1e"  # parts the text columns in a wording, and the tokens

# Values and wordings that no item has any more are swept out after so many rows, or after rows for half the
# items if that is more. A sweep takes time for each item, and renumbers what stays.
_FEWEST_SWEPT_ROWS = 1024
_SLICE_ITEMS = 1 << 14


class Catalogue:
    """Every id that a catalogue row or an event has named, parents included. Its number never changes."""

    TABLES = "item_values"  # the key in `state` of each item's values

    def __init__(self, settings: ItemSettings) -> None:
        self.attribute_names, self._settings = settings.attributes, settings
        self.registry, self.variants = Registry(), Variants()
        self.columns = Values(settings.attributes, settings.fields, settings.numbers)
        self.values = self.columns.learned
        self.revision = 0  # rises when item rows arrive, or a dismissal hides an item
        self.changes: deque[np.ndarray] = deque(maxlen=1024)  # the items and products of the latest revisions
        self.appeared = np.zeros(0, np.int64)  # a product: its first event's time, or an earlier row's
        self.arrivals = 0  # rises when that changes
        self.wordings, self._wording = Registry(), np.zeros((0, 3), np.int32)
        self._name_sales = NameSales()
        # Exact values as the rows give them; the same with what variants inherit; and learned values.
        self._given, self._learned = Arena(), Arena()
        self._exact = Arena() if settings.parent else self._given
        self._stock: Stock | None = None
        self._rows_to_sweep = _FEWEST_SWEPT_ROWS

    def __len__(self) -> int:
        return self.registry.count

    @property
    def items(self) -> Items:
        tables, attribute = self._learned.tables, self.columns.attribute
        return Items(self.registry.hashes, self.variants.available, tables, attribute, self.values.hashes)

    @property
    def stock(self) -> Stock:
        variants, columns = self.variants, self.columns
        parts = variants.listed, variants.product, self._exact.tables, columns.column, columns.magnitude
        if self._stock is None or not all(map(is_, self._stock, parts)):
            self._stock = Stock(*parts)
        return self._stock

    def add(self, ids: pa.Array | pa.ChunkedArray, hashes: np.ndarray | None = None) -> np.ndarray:
        """The items' numbers. A new one has no attributes. It is listed unless the catalogue is complete."""
        numbers = self.registry.add(ids, hashes)
        self._extend()
        return numbers

    def _extend(self) -> None:
        if (count := len(self)) > len(self.appeared):
            self.appeared = grown(self.appeared, count, UNDATED)
            self._wording = grown(self._wording, count, -1)
            for part in (self.variants, self._given, self._exact, self._learned):
                part.extend(len(self.appeared))

    def count_events(self, items: np.ndarray, times: np.ndarray) -> np.ndarray:
        """Note the items and times of some events, and give their products."""
        products = self.variants.product[items]
        if self._settings.parent:
            np.add.at(self.variants.sales, items, 1)
        if len(earlier := np.flatnonzero(times < self.appeared[products])):
            np.minimum.at(self.appeared, products[earlier], times[earlier])
            self.arrivals += 1
        return products

    def note_dismissals(self, first_new: int, chosen: np.ndarray) -> None:
        """Hide the new items, from `first_new` on, that only a dismissal named. Show the `chosen` ones."""
        only_dismissed = self.variants.only_dismissed
        if first_new == len(self) and not only_dismissed[chosen].any():
            return
        hidden = np.setdiff1d(np.arange(first_new, len(self), dtype=np.int32), chosen)
        changed = np.union1d(hidden, chosen[only_dismissed[chosen]])
        if len(changed):
            only_dismissed[changed] = ~only_dismissed[changed]
            self.changes.append(self._derive(changed))
            self.revision += 1

    def learn(self, profiles: pa.Table, time: int = UNDATED) -> None:
        """Take item rows, in the form of `records.PROFILES`. Their new products appear at `time`."""
        cells, known, variants = profiles["attributes"].combine_chunks(), len(self), self.variants
        tokens, owners = cells.flatten(), pc.list_parent_indices(cells).to_numpy()
        numbers, parents = self._number_rows(profiles["id"], *_column(tokens, owners, self._settings.parent))
        if len(self) > known:
            self.appeared[known : len(self)] = time
            self.arrivals += 1
        variants.implied[known : len(self)] = True
        variants.implied[numbers] = False
        variants.only_dismissed[numbers] = variants.only_dismissed[parents[parents != NO_PARENT]] = False
        items, in_stock = latest_given(numbers, profiles["available"])
        variants.in_stock[items] = in_stock.to_numpy(zero_copy_only=False)
        variants.catalogued[numbers] = True
        if DROPPED in profiles.column_names:
            items, dropped = latest_given(numbers, profiles[DROPPED].fill_null(False))
            variants.catalogued[items] = ~dropped.to_numpy(zero_copy_only=False)
        rows = latest_rows(numbers, profiles["attributes"])
        variants.parent[numbers[rows]] = parents[rows]
        start = 0
        while start < len(numbers):  # a sweep falls after the same row, however the rows are cut into tables
            stop = min(start + self._rows_to_sweep, len(numbers))
            self._learn_names(numbers[start:stop], profiles[start:stop])
            self._learn_values(numbers[start:stop], profiles["attributes"][start:stop])
            self._rows_to_sweep -= stop - start
            if not self._rows_to_sweep:
                self._sweep()
            start = stop
        changed = np.union1d(numbers, np.arange(known, len(self), dtype=np.int32))
        if COMPLETE in profiles.column_names and len(said := profiles[COMPLETE].drop_null()):
            changed = np.union1d(changed, variants.set_complete(said[-1].as_py(), len(self)))
        self.changes.append(self._derive(changed))
        self.revision += 1

    def _learn_values(self, numbers: np.ndarray, attributes: pa.ChunkedArray) -> None:
        cells, rows = attributes.combine_chunks(), latest_rows(numbers, attributes)
        tokens, owners = cells.flatten(), pc.list_parent_indices(cells).to_numpy()
        if self._settings.text:
            self._learn_texts(numbers[rows], cells.take(rows))
        if self._settings.token_columns != self.columns.columns:
            valued = of_columns(tokens, self.columns.columns)
            tokens, owners = tokens.filter(valued), owners[valued]
        values, counts = self.columns.add(tokens), np.bincount(owners, minlength=len(numbers))
        self._given.write(numbers[rows], counts[rows], values[np.isin(owners, rows)])
        if self._settings.fields:
            self._learn_spellings(numbers, rows, tokens, owners, values)

    def _sweep(self) -> None:
        """Drop the exact values and the wordings that no row gives any more, and renumber the others."""
        counts, given = self._given.read(np.arange(len(self)))
        if (renumbered := self.columns.keep_only(given)) is not None:
            for arena in {self._given, self._exact}:
                words = arena.tables.words[: arena.tables.space[USED]]
                words[:] = renumbered.take(words, mode="clip")  # the gaps hold any number
        is_worded = self._wording >= 0
        is_used = np.bincount(self._wording[is_worded], minlength=self.wordings.count) > 0
        if not is_used.all():
            self.wordings = subset(self.wordings, np.flatnonzero(is_used))
            self._wording[is_worded] = (is_used.cumsum() - 1)[self._wording[is_worded]]
        described = np.count_nonzero((counts > 0) | is_worded[: len(self)].any(axis=1))
        self._rows_to_sweep = max(_FEWEST_SWEPT_ROWS, int(described) // 2)

    def _learn_names(self, numbers: np.ndarray, profiles: pa.Table) -> None:
        """Names from events count by their sales. Any other replaces the item's name at once."""
        names = profiles["name"]
        if NAME_SALES in profiles.column_names and profiles[NAME_SALES].null_count < len(profiles):
            items, leading = self._name_sales.count(numbers, profiles[NAME_SALES].combine_chunks())
            self._wording[items, _NAME] = self.wordings.add(leading)
            names = pc.if_else(profiles[NAME_SALES].is_null(), names, None)
        items, names = latest_given(numbers, names)
        named = pc.not_equal(names, "").to_numpy(zero_copy_only=False)  # the empty text clears a name
        self._wording[items, _NAME] = np.where(named, self.wordings.add(names), -1)

    def _number_rows(
        self, ids: pa.ChunkedArray, parents: pa.Array, rows: np.ndarray
    ) -> tuple[np.ndarray, ...]:
        """The numbers of the rows' ids and of their parents. New ones are numbered row by row."""
        order = np.argsort(np.append(np.arange(len(ids)), rows), kind="stable")
        numbers, above = np.empty(len(order), np.int32), np.full(len(ids), NO_PARENT, np.int32)
        numbers[order] = self.add(pa.chunked_array([*ids.chunks, parents]).take(order))
        above[rows] = numbers[len(ids) :]
        return numbers[: len(ids)], above

    def _learn_texts(self, items: np.ndarray, cells: pa.Array) -> None:
        tokens, owners = cells.flatten(), pc.list_parent_indices(cells).to_numpy()
        texts = []
        for name in self._settings.text:
            parts, rows = _column(tokens, owners, name)
            starts = rows.searchsorted(np.arange(len(items) + 1))
            parts = pc.replace_substring(parts, _BETWEEN, " ")
            texts.append(pc.binary_join(pa.ListArray.from_arrays(starts, parts), " "))
        has_text = np.isin(np.arange(len(items)), owners[of_columns(tokens, self._settings.text)])
        joined = pc.binary_join_element_wise(*texts, _BETWEEN).filter(has_text)
        self._wording[items, _TEXT] = -1
        self._wording[items[has_text], _TEXT] = self.wordings.add(joined)

    def _learn_spellings(
        self, numbers: np.ndarray, rows: np.ndarray, tokens: pa.Array, owners: np.ndarray, values: np.ndarray
    ) -> None:
        """Values that differ in case are one to conditions, but two links that do so may be two pages."""
        differs = pc.not_equal(self.columns.exact.array().take(values), tokens).to_numpy(zero_copy_only=False)
        differs &= (self.columns.column[values] >= self.columns.attributes) & np.isin(owners, rows)
        respelled, starts = np.unique(owners[differs], return_index=True)
        lists = pa.ListArray.from_arrays(np.append(starts, differs.sum()), tokens.filter(differs))
        self._wording[numbers[rows], _SPELLINGS] = -1
        if len(respelled):
            self._wording[numbers[respelled], _SPELLINGS] = self.wordings.add(pc.binary_join(lists, _BETWEEN))

    def _derive(self, changed: np.ndarray) -> np.ndarray:
        """Work out all that follows from the rows of items. Returns them with their relatives."""
        family = self.variants.regroup(changed)
        for items in in_slices(family):
            if self._exact is not self._given:
                self._exact.write(items, *self._inherited(*self.variants.item_sources(items)))
            counts, values = self._inherited(*self.variants.product_sources(items))
            learned = self.columns.learned_as.take(values)
            is_learned = learned >= 0
            ends = np.flatnonzero(is_learned).searchsorted(counts.cumsum())
            self._learned.write(items, np.diff(ends, prepend=0), learned[is_learned])
        return family

    def _inherited(self, own: np.ndarray, others: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The values that rows give, and the other rows' in the columns that they leave empty."""
        if np.array_equal(own, others):
            return self._given.read(own)
        width, sides = len(self.columns.columns), [self._given.read(items) for items in (own, others)]
        mine, theirs = (width * np.arange(len(own)).repeat(n) + self.columns.column[of] for n, of in sides)
        missing = ~np.isin(theirs, mine)
        cells, values = np.append(mine, theirs[missing]), np.append(sides[0][1], sides[1][1][missing])
        counts = np.bincount(cells // max(width, 1), minlength=len(own))
        return counts, values[np.argsort(cells, kind="stable")]

    def changed_since(self, revision: int) -> np.ndarray | None:
        """The items, ascending, that rows have changed since a revision; None if that is too long ago."""
        if self.revision - revision > len(self.changes):
            return None
        latest = islice(reversed(self.changes), self.revision - revision)
        return np.unique(np.concatenate([np.zeros(0, np.int32), *latest]))

    def values_of(self, products: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """How many learned values each product has, and their numbers end to end."""
        return self._learned.read(products)

    def exact_values_of(self, items: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The same for the exact values of items."""
        return self._exact.read(items)

    def ids(self, numbers: Iterable[int]) -> list[str]:
        return self.registry.texts(numbers)

    def names(self, numbers: Iterable[int]) -> list[str | None]:
        """The items' display names; None where there is none."""
        if not self.wordings.count:
            return [None for _ in numbers]
        names = self._names(np.fromiter(numbers, np.int32)).tolist()
        texts = iter(self.wordings.texts([name for name in names if name >= 0]))
        return [next(texts) if name >= 0 else None for name in names]

    def name_array(self, items: np.ndarray | None = None) -> pa.Array:
        """The display names of some items, or of all by number; null where there is none."""
        return self._spelled(self._names(np.arange(len(self)) if items is None else items))

    def _names(self, items: np.ndarray) -> np.ndarray:
        names = self._wording[items, _NAME]
        if self.variants.any:
            for others in (self.variants.item_sources(items)[1], self.variants.product_sources(items)[1]):
                names = np.where(names >= 0, names, self._wording[others, _NAME])
        return names

    def texts(self, products: np.ndarray) -> pa.Array:
        """Each product's name and `items.text` columns, joined by spaces; empty where it has none."""
        own, others = (self._wording[each, :_SPELLINGS] for each in self.variants.product_sources(products))
        parts = (self._spelled(each).fill_null("") for each in np.where(own >= 0, own, others).T)
        joined = pc.binary_join_element_wise(*parts, pa.scalar(_BETWEEN, pa.large_string()))
        return pc.utf8_trim(pc.replace_substring_regex(joined, f"{_BETWEEN}+", " "), " ")

    @property
    def text_columns(self) -> tuple[str, ...]:
        """The name column and the text columns, unless they are attributes or fields too."""
        return tuple(name for name in self._settings.rule_columns if name not in self.columns.columns)

    def text_column(self, name: str, wordings: pa.Array) -> pa.Array:
        """Every item's text in one of those, or null. `wordings` are `self.wordings`, in any form."""
        items = np.arange(len(self))
        if name == self._settings.name:
            names = self._names(items)
            return wordings.take(pa.array(names, mask=names < 0))
        place, found = self._settings.text.index(name), []
        for source in self.variants.item_sources(items):
            numbers = self._wording[source, _TEXT]
            cells = pc.split_pattern(wordings.take(pa.array(numbers, mask=numbers < 0)), _BETWEEN)
            texts = pc.list_element(cells, place)
            found.append(pc.if_else(pc.equal(texts, ""), None, texts))
        return pc.coalesce(*found)

    def spelled_values(self, items: np.ndarray, values: np.ndarray) -> pa.Array:
        """The tokens of some items' exact values. A field's is in the case that its own item gives it."""
        tokens = self.columns.exact.array().take(values)
        own, parents = (self._wording[source, _SPELLINGS] for source in self.variants.item_sources(items))
        is_respelled = (own >= 0) | (parents >= 0)
        respelled = tokens.filter(is_respelled).to_pylist()
        for place, row in enumerate(np.flatnonzero(is_respelled).tolist()):
            wordings = self.wordings.texts(number for number in (parents[row], own[row]) if number >= 0)
            spellings = {folded(text): text for text in _BETWEEN.join(wordings).split(_BETWEEN)}
            respelled[place] = spellings.get(folded(respelled[place]), respelled[place])
        return pc.replace_with_mask(tokens, pa.array(is_respelled), pa.array(respelled, tokens.type))

    def _spelled(self, wordings: np.ndarray) -> pa.Array:
        return self.wordings.array().take(pa.array(wordings, mask=wordings < 0))

    def levels(self) -> np.ndarray:
        """int32 (products, attributes): the first learned value of each attribute, or -1."""
        counts, values = self.values_of(np.arange(len(self)))
        products, values = np.repeat(np.arange(len(self)), counts)[::-1], values[::-1]
        levels = np.full((len(self), len(self.attribute_names)), -1, np.int32)
        levels[products, self.columns.attribute[values]] = values
        return levels

    def attributes(self, number: int) -> dict[str, str | list[str]]:
        """An item's attributes, without its fields. One with several values gives a list."""
        found: dict[str, list[str]] = {}
        values = self.exact_values_of(np.array([number]))[1]
        for text in self.columns.exact.texts(values[self.columns.learned_as[values] >= 0]):
            attribute, _, value = text.partition(SEPARATOR)
            found.setdefault(attribute, []).append(value)
        return {attribute: values[0] if len(values) == 1 else values for attribute, values in found.items()}

    def state(self) -> dict[str, np.ndarray]:
        return {
            **self.registry.state("item"),
            **self.variants.state(len(self)),
            **self.columns.state(),
            **self.wordings.state("wording"),
            **self._name_sales.state(),
            **self._given.state(self.TABLES, np.arange(len(self))),
            "item_wording": self._wording[: len(self)],
            "item_appeared": self.appeared[: len(self)],
            "rows_to_sweep": np.array([self._rows_to_sweep]),
        }

    def restore(self, arrays: Mapping[str, np.ndarray]) -> None:
        self.registry.restore("item", arrays)
        self._extend()
        self.variants.restore(arrays)
        self.columns.restore(arrays)
        self.wordings.restore("wording", arrays)
        self._name_sales.restore(arrays)
        self._given.restore(self.TABLES, arrays)
        self._wording[: len(self), : arrays["item_wording"].shape[1]] = arrays["item_wording"]
        self.appeared[: len(self)] = arrays["item_appeared"]
        self._rows_to_sweep = int(arrays.get("rows_to_sweep", [_FEWEST_SWEPT_ROWS])[0])
        self._learned.reserve(len(arrays[self.TABLES]))
        self._derive(np.arange(len(self), dtype=np.int32))


def in_slices(items: np.ndarray) -> list[np.ndarray]:
    """Items in runs that are short enough for the work on their values to stay in the processor's cache."""
    return np.split(items, range(_SLICE_ITEMS, len(items), _SLICE_ITEMS))


def _column(tokens: pa.Array, owners: np.ndarray, name: str | None) -> tuple[pa.Array, np.ndarray]:
    """The values of one column, if it is named, and the row of each."""
    found = of_columns(tokens, [name] if name else [])
    return pc.utf8_slice_codeunits(tokens.filter(found), len(token(name or "", ""))), owners[found]
