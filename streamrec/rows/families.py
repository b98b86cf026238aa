"""A catalogue's rows as products and their variants, which shops' exports describe in two ways.

Either a product has a row of its own, or its fields stand on the row of its first variant only.
"""

from collections.abc import Mapping

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from streamrec.rows.values import NULLS, as_texts, plain_ids, present, without

# A column is taken for a product's if at most this share of the later variants repeat it. A merchant may have
# edited a few of them by hand.
_STRAY_SHARE = 0.1
# A product numbered 0 has at most this many times the variants of the largest other one.
_MOST_VARIANTS_RATIO = 2


def without_zero(parents: pa.Array) -> pa.Array:
    """A column of parents, with null for 0, by which shops' databases say that an item has none."""
    is_zero = _are_zero(parents)
    return parents.take(pa.array(np.arange(len(parents)), mask=is_zero)) if is_zero.any() else parents


def zero_means_none(ids: pa.Array, parents: pa.Array) -> bool:
    """Whether a table's parent 0 says "no parent". Products may instead be numbered from 0."""
    is_zero = _are_zero(parents)
    if not is_zero.any() or _are_zero(ids).any():
        return False
    others = plain_ids(without(as_texts(parents), NULLS)).filter(~is_zero).drop_null()
    if pc.is_in(plain_ids(as_texts(ids)).filter(is_zero), others).true_count:
        return True  # a product's own row has it
    if not pc.equal(others, "1").true_count:
        return True
    return bool(is_zero.sum() > _MOST_VARIANTS_RATIO * others.value_counts().field("counts").to_numpy().max())


def _are_zero(ids: pa.Array) -> np.ndarray:
    return pc.equal(plain_ids(as_texts(ids)), "0").fill_null(False).to_numpy(zero_copy_only=False)


def filled_down(columns: Mapping[str, pa.Array], key: str, parent: str) -> dict[str, pa.Array]:
    """The columns, with the fields that stand on a product's first row only also on its later rows.

    That layout shows in a column that nearly all first rows fill, and hardly any later ones. Without such a
    column nothing is filled, since a sale price may happen to stand on first variants only.
    """
    parents = without(as_texts(columns[parent]), NULLS).dictionary_encode()
    products = parents.indices.fill_null(-1).to_numpy()
    _, firsts, places = np.unique(products, return_index=True, return_inverse=True)
    first = np.where(products < 0, np.arange(len(products)), firsts[places])
    later = first != np.arange(len(products))

    filled, has_layout = {}, False
    for name in columns.keys() - {key, parent}:
        given = present(as_texts(columns[name]))
        on_first, on_later = given[first][later], given[later]
        if on_first.any() and not on_later[~on_first].any() and on_later[on_first].mean() <= _STRAY_SHARE:
            filled[name] = columns[name].take(np.where(given, np.arange(len(first)), first))
            has_layout |= on_first.mean() >= 1 - _STRAY_SHARE
    return {**columns, **filled} if has_layout else dict(columns)


def only_name_a_parent(columns: Mapping[str, pa.Array], parent: str) -> np.ndarray:
    """Whether each row holds its parent's id and nothing else, as those for a product's further images do."""
    others = [present(as_texts(column)) for name, column in columns.items() if name != parent]
    return present(as_texts(columns[parent])) & ~np.any(others, axis=0)


def left_to_relatives(ids: pa.Array, parents: pa.Array, cells: pa.Array) -> np.ndarray:
    """Whether each cell is empty because it is a parent's own, or because its parent's row has the value."""
    parents = plain_ids(without(as_texts(parents), NULLS))
    given = present(as_texts(cells))
    is_parent = pc.and_(pc.is_in(ids, parents.drop_null()), pc.not_equal(ids, parents).fill_null(True))
    inherits = pc.is_in(parents, ids.filter(given).drop_null())
    return ~given & pc.or_(is_parent, inherits).to_numpy(zero_copy_only=False)
