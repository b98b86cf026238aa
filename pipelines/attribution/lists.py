"""Reading shown lists: those that were recorded, and those that the shop's log gives as `events.shown`."""

from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from streamrec.features.hashing import hash_texts
from streamrec.jit.compiler import kernel
from streamrec.pipelines.aliases import Products
from streamrec.pipelines.attribution.people import People
from streamrec.records import conformed, with_columns
from streamrec.rows.keys import mixed
from streamrec.storage import Ref, Store, exposures

# These stand in the place of a shelf's name.
LOGGED = "(logged)"  # the log does not say on which shelf a list stood
UNNAMED = "(earlier experiment)"  # release 0.2.0 recorded only the experiment


class Lists(NamedTuple):
    """What one task read. Its rows name items and shelves by their places in its own two arrays."""

    rows: pa.Table  # person, time, shelf, arm, identity, is_logged, items
    items: pa.Array
    shelves: pa.Array


class Vocabulary(NamedTuple):
    """The items and shelves of all lists. From here on, shelves and products go by their places in these."""

    items: pa.Array
    shelves: pa.Array
    products: pa.Array  # the ids of the items' products, since any variant counts as the one that was shown
    product_of_item: np.ndarray


def read_recorded(
    store: Store,
    files: Sequence[exposures.File],
    shelves_by_key: Mapping[str, str],
    people: People,
) -> Lists:
    """The lists in some files of exposures, all of one key."""
    rows = pa.concat_tables([exposures.EXPOSURES.empty_table(), *exposures.read_all(store, files)])
    shelves = rows["shelf"].fill_null(shelves_by_key.get(files[0].key, UNNAMED))
    numbers = mixed(hash_texts(rows["series"].fill_null("")), rows["number"].fill_null(0).to_numpy())
    return _encoded(with_columns(rows, shelf=shelves), people.of_records(rows), numbers, is_logged=False)


def read_logged(store: Store, ref: Ref, recorded_sources: Collection[int], people: People) -> Lists:
    """The lists in a table of the log, less those that it took from the records."""
    rows = store.read_table(ref, ["user", "time", "passed_over", "source"])
    rows = rows.filter(~np.isin(rows["source"].to_numpy(), list(recorded_sources)))
    rows = conformed(rows, exposures.EXPOSURES, items=rows["passed_over"], shelf=pa.repeat(LOGGED, len(rows)))
    return _encoded(rows, people.of_rows(rows), np.arange(len(rows)), is_logged=True)


def _encoded(rows: pa.Table, persons: np.ndarray, numbers: np.ndarray, is_logged: bool) -> Lists:
    """`numbers` tell apart two lists that are otherwise alike."""
    items, shelves = (_dictionary(texts) for texts in (pc.list_flatten(rows["items"]), rows["shelf"]))
    bounds = np.append(0, pc.list_value_length(rows["items"]).to_numpy().cumsum()).astype(np.int32)
    times, shelf_hashes = rows["time"].to_numpy(), hash_texts(shelves.dictionary)[shelves.indices.to_numpy()]
    columns = {
        "person": persons,
        "time": times,
        "shelf": shelves.indices,
        "arm": rows["arm"].fill_null(0),
        "identity": mixed(persons, times, shelf_hashes, numbers),  # a record may stand in two files
        "is_logged": np.full(len(rows), is_logged),
        "items": pa.ListArray.from_arrays(bounds, items.indices),
    }
    return Lists(pa.table(columns).combine_chunks(), items.dictionary, shelves.dictionary)


def _dictionary(texts: pa.ChunkedArray) -> pa.DictionaryArray:
    return texts.dictionary_encode().combine_chunks()


def span_of(lists: Lists) -> tuple[int, ...]:
    """The times of the first and the last list, or nothing."""
    times = lists.rows["time"].to_numpy()
    return (int(times.min()), int(times.max())) if len(times) else ()


def names_in(lists: Lists) -> tuple[pa.Array, pa.Array]:
    """All that `vocabulary_of` needs, so that the lists themselves stay on their workers."""
    return lists.items, lists.shelves


def vocabulary_of(names: Sequence[tuple[pa.Array, pa.Array]], products: Products | None) -> Vocabulary:
    items, shelves = (pa.chunked_array(arrays, pa.string()).unique() for arrays in zip(*names))
    encoded = (products(pa.chunked_array([items])) if products else items).dictionary_encode()
    return Vocabulary(items, shelves, encoded.dictionary, encoded.indices.to_numpy())


def deal_lists(lists: Lists, vocabulary: Vocabulary, since: int, people: People) -> list[pa.Table]:
    """The lists since a time for each part, with each item as the number of its product."""
    shelves = pc.index_in(lists.shelves, vocabulary.shelves).take(lists.rows["shelf"])
    rows = with_columns(lists.rows.drop_columns("items"), shelf=shelves)
    parts = people.deal(rows["person"].to_numpy(), rows["time"].to_numpy() >= since)

    own = lists.rows["items"].combine_chunks()
    order, lengths = np.concatenate(parts), own.value_lengths().to_numpy()
    starts = np.full(len(rows), -1)
    starts[order] = lengths[order].cumsum() - lengths[order]
    numbers = vocabulary.product_of_item[pc.index_in(lists.items, vocabulary.items).to_numpy()]
    items, dealt = _moved(own.values.to_numpy(), lengths, starts, numbers), []
    for places in parts:
        bounds = np.append(0, lengths[places].cumsum()).astype(np.int32)
        first, items = np.split(items, bounds[-1:])
        dealt.append(rows.take(places).append_column("items", pa.ListArray.from_arrays(bounds, first)))
    return dealt


@kernel
def _moved(items: np.ndarray, lengths: np.ndarray, starts: np.ndarray, numbers: np.ndarray) -> np.ndarray:
    """Items under new numbers, with each list at a new start, or left out if that is negative.

    This reads in order. Arrow's `take` jumps about, and is several times slower.
    """
    moved, slot = np.empty_like(items), 0
    for place, start in enumerate(starts):
        if start >= 0:
            for rank in range(lengths[place]):
                moved[start + rank] = numbers[items[slot + rank]]
        slot += lengths[place]
    return moved
