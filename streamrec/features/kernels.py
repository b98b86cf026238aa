"""The transaction kernels of Tavakol, Joppen, Brefeld and Fürnkranz, and their explicit feature maps.

A transaction is a user and any number of sources, such as the last item's attributes, the occasion and,
last, the item's attributes. Its features are the tensor product of the sources (eq. 1): shared by
everyone ("collective"), keyed by the user ("personal"), or both ("combined").

>>> red = Transaction("u1", [["red", "shoes"], ["white", "shoes"]])
>>> blue = Transaction("u2", [["blue", "shoes"], ["white", "shoes"]])
>>> gram([red, blue], kernel="combined")
array([[8., 2.],
       [2., 8.]])
"""

from collections.abc import Collection, Mapping, Sequence
from functools import lru_cache
from typing import TYPE_CHECKING, Literal, NamedTuple

import numpy as np

from streamrec.errors import InputError
from streamrec.features.hashing import combine, hash_text
from streamrec.jit.compiler import kernel as compiled

if TYPE_CHECKING:
    from scipy import sparse

Kernel = Literal["collective", "personal", "combined"]
Source = Collection[str] | Mapping[str, float]  # tokens that count 1 each, or tokens with their values

_hash = lru_cache(1 << 16)(hash_text)


class Transaction(NamedTuple):
    """A user meets an item.

    Parameters
    ----------
    user
        An id. None is a guest, who has no personal features.
    sources
        Each is a list of tokens, or a dict of their values. The item's comes last.

    Examples
    --------
    >>> Transaction("u1", [["phone"], {"shoes": 1, "price": 0.3}]).sources[0]
    ['phone']
    """

    user: str | None
    sources: Sequence[Source]


Preference = tuple[Transaction, Transaction]  # the first was preferred to the second


def tokens_of(source: Source) -> tuple[np.ndarray, np.ndarray]:
    """A source's uint64 token hashes, and their values."""
    if isinstance(source, str):
        raise InputError(f"A source is a list of tokens or a dict of their values, not the text {source!r}.")
    values = list(source.values()) if isinstance(source, Mapping) else np.ones(len(source))
    return np.array([_hash(str(token)) for token in source], np.uint64), np.array(values, float)


@compiled
def _products(firsts: np.ndarray, seconds: np.ndarray) -> np.ndarray:
    products = np.empty(len(firsts) * len(seconds), np.uint64)
    for place in range(len(products)):
        products[place] = combine(firsts[place // len(seconds)], seconds[place % len(seconds)])
    return products


def context_tokens(transaction: Transaction, kernel: Kernel = "combined") -> tuple[np.ndarray, np.ndarray]:
    """The tokens that multiply the last source's, and their values: the product of all the other sources."""
    slices = [np.uint64(0)] if kernel != "personal" else []
    if kernel != "collective" and transaction.user is not None:
        slices.append(_hash(str(transaction.user)))
    tokens, values = np.array(slices, np.uint64), np.ones(len(slices))
    for hashes, amounts in map(tokens_of, transaction.sources[:-1]):
        tokens, values = _products(tokens, hashes), np.outer(values, amounts).ravel()
    return tokens | np.uint64(1), values


def _check(transactions: Sequence[Transaction], kernel: str, bits: int | None) -> None:
    if kernel not in ("collective", "personal", "combined"):
        raise InputError(f"kernel is 'collective', 'personal' or 'combined', not {kernel!r}.")
    if bits is not None and not 1 <= bits <= 30:
        raise InputError(f"bits is 1 to 30, or None for no hashing, not {bits}.")
    counts = {len(transaction.sources) for transaction in transactions}
    if len(counts) != 1 or 0 in counts:
        raise InputError(f"Give transactions with one number of sources, at least 1, not {sorted(counts)}.")


def _matrix(rows: Sequence[tuple[np.ndarray, np.ndarray]], bits: int | None) -> "sparse.csr_matrix":
    from scipy import sparse  # slow to import

    tokens, values = (np.concatenate(parts) for parts in zip(*rows))
    if bits is None:
        distinct, columns = np.unique(tokens, return_inverse=True)
    else:
        columns = (tokens >> np.uint64(64 - bits)).astype(np.int64)
        values = np.where(tokens >> np.uint64(32) & np.uint64(1), -values, values)
    bounds = np.cumsum([0] + [len(row[0]) for row in rows])
    matrix = sparse.csr_matrix((values, columns, bounds), (len(rows), 1 << bits if bits else len(distinct)))
    matrix.sum_duplicates()
    return matrix


def feature_map(
    transactions: Sequence[Transaction], kernel: Kernel = "combined", bits: int | None = 17
) -> "sparse.csr_matrix":
    """ψ for each transaction, a row each: the tensor product under a signed hash into 2 ** bits (eq. 3, 6).

    Parameters
    ----------
    transactions
        They all have the same number of sources.
    kernel
        "collective", "personal" or "combined".
    bits
        With None, each product that occurs in this call has a column of its own.

    Examples
    --------
    >>> red, blue = Transaction("u1", [["red", "shoes"]]), Transaction("u1", [["blue", "shoes"]])
    >>> feature_map([red, blue], bits=10).shape
    (2, 1024)
    """
    _check(transactions, kernel, bits)
    rows = []
    for transaction in transactions:
        contexts, values = context_tokens(transaction, kernel)
        hashes, amounts = tokens_of(transaction.sources[-1])
        rows.append((np.outer(contexts, hashes).ravel(), np.outer(values, amounts).ravel()))
    return _matrix(rows, bits)


def gram(
    transactions: Sequence[Transaction],
    others: Sequence[Transaction] | None = None,
    kernel: Kernel = "combined",
    bits: int | None = None,
) -> np.ndarray:
    """The kernel k(x, z) between transactions, as a matrix.

    Parameters
    ----------
    transactions, others
        Those of the rows, and those of the columns; by default the same ones.
    kernel
        "collective", "personal" or "combined".
    bits
        If given, it is the hashed kernel (eq. 4, 5, 7). If not, it is their limit for a large table: the
        product of the sources' inner products (eq. 2), counted once for everyone and once for the same
        user.

    Examples
    --------
    >>> red, blue = Transaction("u1", [["red", "shoes"]]), Transaction("u1", [["blue", "shoes"]])
    >>> gram([red], [red, blue], kernel="collective").tolist()
    [[2.0, 1.0]]
    """
    count = len(transactions)
    both = [*transactions, *(others or ())]
    second = slice(0 if others is None else count, None)
    _check(both, kernel, bits)

    def inner_products(matrix: "sparse.csr_matrix") -> np.ndarray:
        return (matrix[:count] @ matrix[second].T).toarray()

    if bits is not None:
        return inner_products(feature_map(both, kernel, bits))
    users = [[] if kernel == "collective" or one.user is None else [one.user] for one in both]
    product = inner_products(_matrix([tokens_of(user) for user in users], None))
    if kernel != "personal":
        product += 1
    for sources in zip(*(one.sources for one in both)):
        product *= inner_products(_matrix([tokens_of(source) for source in sources], None))
    return product


def preference_gram(
    preferences: Sequence[Preference],
    others: Sequence[Preference] | None = None,
    kernel: Kernel = "combined",
    bits: int | None = None,
) -> np.ndarray:
    """The preference kernel: k(x ≻ x', z ≻ z') = k(x, z) - k(x, z') - k(x', z) + k(x', z').

    Parameters
    ----------
    preferences, others
        Pairs of transactions, the preferred one first: for the rows, and for the columns.
    kernel, bits
        As for `gram`.

    Examples
    --------
    >>> red, blue = Transaction("u1", [["red", "shoes"]]), Transaction("u1", [["blue", "shoes"]])
    >>> preference_gram([(red, blue), (blue, red)], kernel="collective").tolist()
    [[2.0, -2.0], [-2.0, 2.0]]
    """
    rows = [one for pair in preferences for one in pair]
    columns = rows if others is None else [one for pair in others for one in pair]
    matrix = gram(rows, columns, kernel, bits)
    return matrix[::2, ::2] - matrix[::2, 1::2] - matrix[1::2, ::2] + matrix[1::2, 1::2]
