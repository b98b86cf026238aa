"""A block of the log turned into numbers for the kernels."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from streamrec.features.catalogue import Catalogue
from streamrec.features.event_types import EventTypes
from streamrec.features.hashing import hash_texts
from streamrec.features.histories import Histories
from streamrec.features.logins import NOBODY
from streamrec.features.users import GUEST
from streamrec.ranking.learning.baskets import Baskets
from streamrec.records import CORRECTION, DISMISSED, EVENT, kinds_of
from streamrec.rows.keys import has

_NO_TEXTS = pa.chunked_array([], pa.string())


def _runs(lists: pa.ChunkedArray) -> tuple[np.ndarray, pa.ChunkedArray]:
    """Where each list starts among the texts of them all, then their count; and those texts."""
    bounds = np.zeros(len(lists) + 1, np.int64)
    if lists.null_count == len(lists):
        return bounds, _NO_TEXTS
    np.cumsum(pc.list_value_length(lists).fill_null(0).to_numpy(), out=bounds[1:])
    return bounds, pc.list_flatten(lists)


def _item_numbers(
    block: pa.Table, catalogue: Catalogue, runs: np.ndarray, passed: pa.ChunkedArray
) -> tuple[np.ndarray, np.ndarray]:
    """The items taken, and those passed over. New ones are numbered event by event, whatever the block."""
    hashes = block["item_hash"].to_numpy()
    if not len(passed):
        return catalogue.add(block["item"], hashes), np.zeros(0, np.int32)
    events = np.arange(len(block))
    order = np.argsort(np.append(events, np.repeat(events, np.diff(runs))), kind="stable")
    ids = pa.chunked_array(block["item"].chunks + passed.chunks).take(order)
    numbers = np.empty(len(order), np.int32)
    numbers[order] = catalogue.add(ids, np.append(hashes, hash_texts(passed))[order])
    return numbers[: len(block)], numbers[len(block) :]


def names_items(kinds: np.ndarray) -> np.ndarray:
    """Which rows say that their item was taken."""
    return (kinds == EVENT) | (kinds == CORRECTION)


def adds_items(kinds: np.ndarray) -> np.ndarray:
    """Which rows add their item to the catalogue. A dismissal does, so that it holds later too."""
    return names_items(kinds) | (kinds == DISMISSED)


def number_items(block: pa.Table, catalogue: Catalogue) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each row's item, and the runs of those passed over or shown. One that the catalogue lacks is -1."""
    kinds = kinds_of(block)
    adding, taken = adds_items(kinds), names_items(kinds)
    runs, listed = _runs(block["passed_over"])
    first_new, of_adding = len(catalogue), adding.repeat(np.diff(runs))
    if adding.all():
        items, passed = _item_numbers(block, catalogue, runs, listed)
    else:
        items, passed = np.empty(len(block), np.int32), np.empty(len(listed), np.int32)
        if adding.any():
            rows = block.select(["item", "item_hash", "passed_over"]).filter(adding)
            items[adding], passed[of_adding] = _item_numbers(rows, catalogue, *_runs(rows["passed_over"]))
        items[~adding] = catalogue.registry.find(block["item_hash"].to_numpy()[~adding])
        passed[~of_adding] = catalogue.registry.find(hash_texts(listed.filter(~of_adding)))
    catalogue.note_dismissals(first_new, np.append(items[taken], passed[of_adding]))
    catalogue.count_events(items[taken], block["time"].to_numpy()[taken])
    return items, runs, passed


def _user_numbers(ids: pa.ChunkedArray, hashes: np.ndarray, histories: Histories) -> np.ndarray:
    named, numbers = hashes != NOBODY, np.full(len(hashes), GUEST, np.int64)
    numbers[named] = histories.add(ids if named.all() else ids.filter(named), hashes[named])
    return numbers


def baskets_of(block: pa.Table, catalogue: Catalogue, histories: Histories, types: EventTypes) -> Baskets:
    """Number a block's users and items, adding the new ones. The block is not empty.

    A basket of the log is cut where its events' grade changes.
    """
    codes = types.codes(block["type"])
    grades = types.grades[codes]
    first = block["first"].to_numpy().copy()
    first[0] = True
    first[1:] |= grades[1:] != grades[:-1]
    starts = np.flatnonzero(first)
    bounds = np.append(starts, len(block))
    firsts = block if len(starts) == len(block) else block.select(["user", "occasion"]).take(starts)
    occasion_bounds, occasion = _runs(firsts["occasion"])
    items, runs, passed = number_items(block, catalogue)
    products = catalogue.variants.product if len(catalogue) else np.zeros(1, np.int32)
    return Baskets(
        bounds=bounds,
        sequence=block["sequence"].to_numpy()[starts],
        row=starts,
        kind=kinds_of(block)[starts],
        user=_user_numbers(firsts["user"], block["user_hash"].to_numpy()[starts], histories),
        visitor=np.full(len(starts), GUEST, np.int64),
        grade=grades[starts],
        time=np.minimum.reduceat(block["time"].to_numpy(), starts),
        is_served=has(block, "served")[starts],
        occasion_bounds=occasion_bounds,
        occasion=hash_texts(occasion) if len(occasion) else np.zeros(0, np.uint64),
        passed_bounds=runs[bounds],
        passed=np.where(passed >= 0, products[passed], passed),
        item=np.where(items >= 0, products[items], items),
        variant=items,
        type=codes,
        weight=types.weights[codes],
    )


def visitors_of(block: pa.Table, histories: Histories) -> np.ndarray:
    """The number of the visitor that each row names beside its account, or GUEST."""
    visitors = np.full(len(block), GUEST, np.int64)
    if block["visitor"].null_count < len(block):
        rows = np.flatnonzero(block["visitor"].is_valid().to_numpy())
        ids = block["visitor"].take(rows)
        visitors[rows] = _user_numbers(ids, hash_texts(ids), histories)
    return visitors
