"""Which rows of a table meet conditions."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import pyarrow as pa

from streamrec.conditions import Condition, folded, magnitude
from streamrec.rows.values import as_texts, attribute_text, attribute_values


def comparable(value: Any) -> str:
    """A value as conditions compare it: "PAID" is "paid", and 3.50 is "3.5". No value at all is ""."""
    return folded(attribute_text(value))


def matching_rows(
    columns: pa.Table | Mapping[str, pa.Array], conditions: Iterable[Condition], rows: int
) -> np.ndarray:
    """Whether each of so many rows meets all the conditions. `columns` holds every column that they name.

    >>> from streamrec.conditions import read_conditions
    >>> table = pa.table({"status": ["Paid", "refunded", None], "rating": ["4", "5", "5"]})
    >>> matching_rows(table, read_conditions("keep", {"status": "paid", "rating": {"gte": 3}}), 3).tolist()
    [True, False, False]
    """
    passing = np.ones(rows, bool)
    for condition in conditions:
        cells = columns[condition.column]
        texts = as_texts(cells.combine_chunks() if isinstance(cells, pa.ChunkedArray) else cells)
        encoded = texts.fill_null("").dictionary_encode()
        passing &= _passing(condition, encoded.dictionary.to_pylist())[encoded.indices.to_numpy()]
    return passing


def _holds_any(texts: Iterable[str], parts: tuple[str, ...]) -> bool:
    return any(part in text for text in texts for part in parts)


def _passing(condition: Condition, cells: list[str]) -> np.ndarray:
    wanted = None if condition.wanted is None else set(map(comparable, condition.wanted))
    barred, span = set(map(comparable, condition.barred)), condition.span

    def passes(cell: str) -> bool:
        values = attribute_values(cell) or [""]
        forms = set(map(folded, values))
        if span and not any(span[0] <= magnitude(value) <= span[1] for value in values):
            return False
        if condition.contains is not None and not _holds_any(forms, condition.contains):
            return False
        if _holds_any(forms, condition.lacks):
            return False
        return forms.isdisjoint(barred) and (wanted is None or not forms.isdisjoint(wanted))

    return np.fromiter(map(passes, cells), bool, len(cells))
