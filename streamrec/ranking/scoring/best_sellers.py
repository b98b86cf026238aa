"""The head's items in bands, by the logarithm of their sales plus their likeness to a request's context."""

from weakref import WeakKeyDictionary

import numpy as np

from streamrec.features.families.likeness import (
    DIMENSIONS,
    OF_CART,
    OF_CONTEXT,
    OF_PAST,
    OF_RECENT,
    add_scaled,
    fetch_vector,
    product,
)
from streamrec.features.families.popularity import BEST_SELLERS, DAYS, TOUCHED_WEEKS, WEEKS, sales
from streamrec.jit.compiler import no_alloc_kernel
from streamrec.jit.intrinsics import f32, log2
from streamrec.jit.simd import load, store
from streamrec.jit.structs import Struct
from streamrec.ranking.model import Model
from streamrec.ranking.workspace import Workspace

BANDS, _BANDS_A_DOUBLING = 256, 8


class _Head(Struct):
    """What a request reads of the head, side by side: in place, that is strewn over the whole catalogue."""

    vectors: np.ndarray  # float32 (BEST_SELLERS, DIMENSIONS)
    sales: np.ndarray  # float32 a place: their logarithm
    hidden: np.ndarray  # int32 a place: -1 if the item is unavailable, and else 0


# For each model, its head and the state that it was gathered in.
_heads: WeakKeyDictionary[Model, tuple[bytes, _Head]] = WeakKeyDictionary()


def state_of(model: Model) -> bytes:
    """Differs once the model has learned more events. New item rows make a new model."""
    counts = (
        model.trends.scalars,
        model.trends.total,
        model.weights.steps,
        model.progress.scalars,
        model.covisits.whole,
    )
    return b"".join([each.tobytes() for each in counts])


def band_best_sellers(model: Model, workspace: Workspace, bands: np.ndarray) -> None:
    """Set `bands`: a band for each place of the head, or -1 if its item is unavailable."""
    state = state_of(model)
    known, head = _heads.get(model, (b"", None))
    if head is None:
        head = _Head(
            np.empty((BEST_SELLERS, DIMENSIONS), f32),
            np.empty(BEST_SELLERS, f32),
            np.empty(BEST_SELLERS, np.int32),
        )
    if known != state:
        _gather(model, head)
        _heads[model] = state, head
    _band(head, workspace, bands, model.trends.best_seller_count)


@no_alloc_kernel
def _gather(model: Model, head: _Head) -> None:
    trends, vectors, size = model.trends, model.weights.vectors, model.trends.best_seller_count
    for place in range(size):
        item = trends.best_sellers[place]
        fetch_vector(vectors, trends.best_sellers[min(place + 8, size - 1)])
        sold = sales(trends, item, WEEKS) + f32(4) * sales(trends, item, DAYS)
        head.sales[place] = log2(f32(0.3) + sold + f32(0.1) * sales(trends, item, TOUCHED_WEEKS))
        head.hidden[place] = 0 if model.items.available[item] else -1
        store(head.vectors, place * DIMENSIONS, load(vectors, item * DIMENSIONS))


@no_alloc_kernel
def _band(head: _Head, workspace: Workspace, bands: np.ndarray, size: int) -> None:
    blends = workspace.vectors.blends
    for part in (OF_PAST, OF_RECENT, OF_CART):
        add_scaled(blends, OF_CONTEXT, part != OF_PAST, 1, blends, part)
    for place in range(size):
        key = head.sales[place] + product(head.vectors, place * DIMENSIONS, blends, OF_CONTEXT)
        band = min(max(int(key * _BANDS_A_DOUBLING) + BANDS // 8, 0), BANDS - 1)
        bands[place] = band | head.hidden[place]
