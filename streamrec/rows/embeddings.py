"""Telling a column of embeddings from one that lists values."""

import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from streamrec.rows.columns import Subject
from streamrec.rows.values import lengths

_NUMBER = r"[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?"
VECTOR = rf'^[\[({{]?[\s"]*{_NUMBER}(?:[\s",;|]+{_NUMBER}){{3,}}[\s"]*[\])}}]?$'  # four numbers or more
_JUDGED_CELLS = 20


def holds_embeddings(texts: pa.Array) -> bool:
    """Whether most of a column's first cells are vectors: numbers in no order, and fractions or negative.

    Lists of sizes or prices rise, and lists of ids are whole numbers.
    """
    first = texts.drop_null()[:_JUDGED_CELLS]
    if lengths(first).max(initial=0) < len("0,1,2,3"):
        return False
    vectors = 0
    for text in first.filter(pc.match_substring_regex(first, VECTOR)).to_pylist():
        numbers = np.array(re.findall(_NUMBER, text), float).clip(-1e300, 1e300)
        steps = np.diff(numbers)
        unordered = steps.min() < 0 < steps.max()
        if numbers.min() < 0 or (unordered and np.mean(numbers % 0.5 != 0) > 0.5):
            vectors += 1
    return 2 * vectors > len(first)


def embeddings_problem(name: str, subject: Subject) -> str:
    """Why such a column cannot be an attribute."""
    return (
        f"{name!r} holds embeddings, whose numbers would each be learned as a label. Take it out of "
        f"{subject}.attributes, and name the columns that they were made from"
    )
