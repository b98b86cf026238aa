import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from streamrec.features.tables.arena import Arena
from streamrec.features.tables.hash_table import entry, find, grow
from streamrec.jit.compiler import no_alloc_kernel


@no_alloc_kernel
def count(tables, numbers, counts):
    for number in numbers:
        if grow(tables, 0, 2, 1):
            tables.words[entry(tables, 0, 2, number) + 1] += 1
    for number in range(len(counts)):
        at = find(tables, 0, 2, number)
        counts[number] = tables.words[at + 1] if at >= 0 else -1


@given(st.lists(st.integers(0, 19), max_size=120))
def test_a_hash_table_holds_what_a_dict_would(numbers):
    counts = np.zeros(20, int)
    count(Arena().tables, np.array(numbers, np.int64), counts)
    assert counts.tolist() == [numbers.count(number) or -1 for number in range(20)]
