"""A block of the log turned into numbers for the fold."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from streamrec.features.catalogue import Catalogue
from streamrec.features.hashing import hash_texts
from streamrec.features.histories import Histories
from streamrec.records import basket_bounds


class Baskets(NamedTuple):
    """A block in numbers. Basket `k` has the events `bounds[k]:bounds[k + 1]`."""

    bounds: np.ndarray  # int64
    sequence: np.ndarray  # int64 a basket
    user: np.ndarray  # int64 a basket
    time: np.ndarray  # int64 a basket
    occasion_bounds: np.ndarray  # int64: each basket's run of `occasion`
    occasion: np.ndarray  # uint64 tokens
    passed_bounds: np.ndarray  # int64: each basket's run of `passed`
    passed: np.ndarray  # int32 products
    item: np.ndarray  # int32 an event: its product
    weight: np.ndarray  # float32 an event


def _runs(lists: pa.ChunkedArray) -> tuple[np.ndarray, pa.ChunkedArray]:
    """Where each list starts among the texts of them all, then their count; and those texts."""
    texts, bounds = pc.list_flatten(lists), np.zeros(len(lists) + 1, np.int64)
    if len(texts):
        np.cumsum(pc.list_value_length(lists).fill_null(0).to_numpy(), out=bounds[1:])
    return bounds, texts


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


def _event_weights(block: pa.Table, weights: Mapping[str, float]) -> np.ndarray:
    """Each event's weight by its type, scaled so that the types' geometric mean is 1."""
    if not weights:
        return np.ones(len(block), np.float32)
    logs = np.log(list(weights.values()))
    scaled = np.append(np.exp(logs - logs.mean()).clip(1e-4, 1e4), 1).astype(np.float32)
    return scaled[pc.index_in(block["type"], pa.array(list(weights))).fill_null(-1).to_numpy()]


def baskets_of(
    block: pa.Table, catalogue: Catalogue, histories: Histories, weights: Mapping[str, float]
) -> Baskets:
    """Number a block's users and items, adding the new ones. The block is not empty."""
    bounds = basket_bounds(block)
    starts = bounds[:-1]
    firsts = block.select(["user", "occasion"]).take(starts)
    occasion_bounds, occasion = _runs(firsts["occasion"])
    runs, shown = _runs(block["passed_over"])
    item, passed = _item_numbers(block, catalogue, runs, shown)
    return Baskets(
        bounds=bounds,
        sequence=block["sequence"].to_numpy()[starts],
        user=histories.add(firsts["user"], block["user_hash"].to_numpy()[starts]),
        time=np.minimum.reduceat(block["time"].to_numpy(), starts),
        occasion_bounds=occasion_bounds,
        occasion=hash_texts(occasion),
        passed_bounds=runs[bounds],
        passed=catalogue.variants.product[passed],
        item=catalogue.count_events(item, block["time"].to_numpy()),
        weight=_event_weights(block, weights),
    )
